"""An answer's characters -> its tokens' positions in each window."""

import numpy as np
import pyarrow as pa

from ..arrays import Array, rows_of, spans_to_numpy, to_numpy, unnest
from ..batches import Ledger
from ..vocabulary.vocabulary import Template
from .fitting import Fit


def label_answers(batch: pa.RecordBatch, fitted: Fit, template: Template, ledger: Ledger) -> dict[str, pa.Array]:
    """`start_positions` and `end_positions`, both 0 in a window that lacks the answer. The ledger gets the audit."""
    has_answer = to_numpy(batch["_answer_start"]) >= 0
    first, last, is_exact = _answer_tokens(batch)
    is_found = has_answer & (first <= last)
    records, skipped = fitted.records, fitted.starts[1]
    holds = is_found[records] & (first[records] >= skipped) & (last[records] < skipped + fitted.lengths[1])
    shift = len(template.gaps[0]) + fitted.lengths[0] + len(template.gaps[1]) - skipped

    is_held = np.bincount(records, holds, len(batch)) > 0
    is_cut = fitted.lengths[0] < np.diff(unnest(batch["input_ids"])[0])[records]
    ledger.tally(batch, "answers_exact", is_held & is_exact)
    ledger.tally(batch, "answers_inside_token", is_held & ~is_exact)
    ledger.tally(batch, "answers_in_no_window", has_answer & ~is_held & ~fitted.unfit)
    ledger.tally(batch, "questions_without_answer", ~has_answer & ~fitted.unfit)
    ledger.tally(batch, "questions_cut", np.bincount(records, is_cut, len(batch)) > 0)
    return {
        "start_positions": pa.array(np.where(holds, first[records] + shift, 0)),
        "end_positions": pa.array(np.where(holds, last[records] + shift, 0)),
    }


def _answer_tokens(batch: pa.RecordBatch) -> tuple[Array, Array, Array]:
    """The first and last token of each context that its answer touches, and whether they spell it exactly.

    The first is past the last where cleaning has left no such token.
    """
    bounds, values = unnest(batch["pair_offsets"])
    spans, contexts = spans_to_numpy(values), rows_of(np.diff(bounds)) << 32
    # Each context's offsets are lifted above those before it, so that one search serves all.
    starts, ends = (np.maximum.accumulate(contexts + spans[:, side]) for side in (0, 1))
    start, end = ((np.arange(len(batch)) << 32) + to_numpy(batch[name]) for name in ("_answer_start", "_answer_end"))
    first, last = np.searchsorted(ends, start, "right"), np.searchsorted(starts, end) - 1
    is_exact = (np.append(starts, -1)[first] == start) & (np.append(ends, -1)[last] == end)
    return first - bounds[:-1], last - bounds[:-1], is_exact
