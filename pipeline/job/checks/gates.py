"""Showing why a gate failed: workers pick the records that count towards it, and the driver writes a report."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import NoReturn

import numpy as np
import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import Array, to_numpy, to_row_splits, unnest
from malmoi.transforms.core.columns import FILE, LABELS, LINE
from malmoi.transforms.core.stats import Example
from malmoi.transforms.errors import GateError
from malmoi.transforms.sources.parsed import is_blank
from malmoi.transforms.tokenizers.readable import as_text
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.sections import Gates
from ...versions.drift import Drift
from ...versions.gates import Failure
from ...versions.manifest import SplitCounts
from ..plan import Plan
from ..results import EXAMPLES_A_CHUNK, Totals, without_quotes

_TOKENS_SHOWN = 50
_SAMPLES, _SAMPLES_SHOWN = "samples.jsonl", 5
UNFIT_INPUT = "unfit_input"
"""A night fails this where any other run would be refused, and so it cannot be overruled."""
_SAMPLING = ("min_records", "max_drift")


def count_tokens(batch: Batch) -> Array:
    """Each record's number of tokens, in its text and any pair."""
    return np.asarray(sum(np.diff(unnest(batch[field.tokens])[0]) for field in batch.main_fields("tokens")))


def is_empty(batch: Batch) -> Array:
    """Whether each record has no token; or no text, where nothing is tokenized."""
    if batch.main_fields("tokens"):
        return np.asarray(count_tokens(batch) == 0)
    return np.asarray(np.all([is_blank(batch[field.text]) for field in batch.main_fields("text")], axis=0))


def is_unlabelled(labels: pa.Array) -> Array:
    if pa.types.is_fixed_size_list(labels.type):
        return np.asarray(np.isnan(to_numpy(labels.flatten())[:: labels.type.list_size]))
    return to_numpy(labels.is_null())


def pick_examples(batch: Batch, vocabulary: Vocabulary, gates: Gates) -> dict[str, list[Example]]:
    """For each gate that is set, the records that count most towards it. The batch has both tokens and ids."""
    scores: dict[str, tuple[str, Callable[[], Array]]] = {
        "max_oov_rate": ("has {:,} unknown tokens", lambda: _count_unknown(batch, vocabulary)),
        "max_truncated_rate": ("has {:,} tokens", lambda: count_tokens(batch)),
        "max_empty_rate": ("has no token", lambda: is_empty(batch)),
        "max_unlabelled_rate": ("has no label", lambda: is_unlabelled(batch[LABELS.name])),
        "min_records": ("is a sample of the records", lambda: np.ones(len(batch))),
        "max_drift": ("is a sample of the new records", lambda: np.ones(len(batch))),
    }
    return {
        gate: _highest(batch, score(), reason, vocabulary)
        for gate, (reason, score) in scores.items()
        if getattr(gates, gate) is not None and (gate != "max_unlabelled_rate" or LABELS.name in batch)
    }


def _count_unknown(batch: Batch, vocabulary: Vocabulary) -> Array:
    special_tokens = vocabulary.special_tokens
    known, total = np.zeros((2, len(batch)), np.int64)
    for field in batch.main_fields("input_ids"):
        row_splits, values = unnest(batch[field.input_ids])
        ids = to_numpy(values)
        is_bucket = (ids >= special_tokens.first_bucket) & (ids < special_tokens.first_bucket + special_tokens.buckets)
        known += np.diff(to_row_splits((ids != special_tokens.unknown_id) & ~is_bucket)[row_splits])
        total += np.diff(row_splits)
    return np.asarray((count_tokens(batch) if special_tokens.drops_unknown else total) - known)


def _highest(batch: Batch, scores: Array, reason: str, vocabulary: Vocabulary) -> list[Example]:
    examples = []
    for split, mask in batch.by_split():
        rows = np.flatnonzero(mask & (scores > 0))
        for row in rows[np.argsort(-scores[rows].astype(np.int64), kind="stable")[:EXAMPLES_A_CHUNK]].tolist():
            texts = (
                batch[field.tokens][row].values[:_TOKENS_SHOWN].to_pylist() for field in batch.main_fields("tokens")
            )
            path, line = batch.locate(batch[FILE][row].as_py(), batch[LINE][row].as_py())
            plain = [batch[field.text][row].as_py()[:300] for field in batch.main_fields("text")]
            shown = "\t".join(plain or (as_text(each, vocabulary) for each in texts))
            examples.append(Example(split, path, line, reason.format(scores[row]), shown[:300]))
    return examples


def fail(
    plan: Plan,
    failures: list[Failure],
    splits: Mapping[str, SplitCounts],
    totals: Totals,
    drift: Drift | None = None,
    of_new_files: Mapping[Failure, Totals] | None = None,
) -> NoReturn:
    """Write the report on a version that is not to be published, and raise a GateError that says where it is.

    Only the report quotes records, since a scheduler's log is kept for long and read by many.
    """
    from ...report.page import REPORT, render_failure

    examples = {each[:2]: _examples_of(each, totals, (of_new_files or {}).get(each)) for each in failures}
    lines, settings = [], plan.config.model_dump_json()
    for gate, where, message in failures:
        lines.append(f"{where}: {without_quotes(message, settings)}")
        shown = examples[gate, where][:_SAMPLES_SHOWN] if gate in totals.examples and gate not in _SAMPLING else []
        lines += (f"  {each.file}, line {each.line}: {without_quotes(each.reason, settings)}" for each in shown)
    folder = plan.versions.scratch("failed", plan.config.name, plan.version_id)
    page = storage.join(folder, REPORT)
    samples = [{"gate": gate, **asdict(example)} for (gate, _), each in examples.items() for example in each]
    unknown = {split: totals.histogram(split, "unknown") for split in splits}
    ending = _way_on([failure.gate for failure in failures], plan.config.gates)
    error = GateError()
    try:
        text = "".join(f"{json.dumps(sample, ensure_ascii=False)}\n" for sample in samples)
        storage.write(storage.join(folder, _SAMPLES), text.encode(errors="backslashreplace"))
        storage.write(page, render_failure(plan.config.name, failures, examples, splits, unknown, drift))
        error.report, ending = page, f"{ending} See {page} and {_SAMPLES} beside it."
    except OSError as cause:  # the gate's status matters more
        ending += f" No report could be written: {cause}"
    error.args = ("\n".join([*lines, f"Nothing was published. {ending}"]),)
    error.gates = tuple(dict.fromkeys(failure.gate for failure in failures))
    raise error


def _way_on(failed: list[str], gates: Gates) -> str:
    if UNFIT_INPUT in failed:
        return "Mend the input, or the config if the input has changed for good."
    is_set = any(map(gates.is_given, failed))
    return f"Mend the cause, or {'raise the gate' if is_set else 'run again with --accept if the data is right'}."


def _examples_of(failure: Failure, totals: Totals, of_new_files: Totals | None) -> list[Example]:
    """A gate that no record counts towards has a sample of them."""
    examples = (of_new_files or totals).examples
    chosen = examples.get(failure.gate, examples.get("min_records", []))
    return [each for each in chosen if of_new_files or each.split == failure.where]
