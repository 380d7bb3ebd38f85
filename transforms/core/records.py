"""Accounting for records: filtering them out, rejecting them with a reason, and telling where they came from."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .arrays import Array, list_by_row, nest, to_numpy, unnest
from .batch import FILTERED, REJECTS, Batch
from .columns import CLEANED, FILE, LINE, MESSAGES, SOURCE_FILE, SOURCE_LINE, SPLIT, TOKEN_SEPARATOR
from .rows import with_columns
from .stats import Excerpt, Stats

EXCERPTS = 3
_CHARACTERS_SHOWN, _TOKENS_SHOWN = 200, 60
_ROWS_AT_ONCE = 10_000


def filter_out(batch: Batch, unwanted: Array, step: str, with_excerpts: bool = True) -> Batch:
    """Leave records out, and count them under the name of the cleaning step that does so."""
    if not unwanted.any():
        return batch
    stats = Stats()
    for split, rows in batch.by_split():
        if count := int(np.count_nonzero(unwanted & rows)):
            stats.add(split, "records_filtered", count)
            stats.add_to_histogram(split, "filtered", [(step, count)])
    if batch.filtered is not None:
        left_out = batch.select(unwanted)
        batch = add_filtered(batch, left_out[FILE], left_out[LINE], left_out[SPLIT], step, left_out.texts())
    return add_excerpts(batch, step, unwanted & with_excerpts).add_stats(stats).select(~unwanted)


def add_filtered(
    batch: Batch, files: pa.Array, lines: pa.Array, splits: pa.Array, step: str, texts: list[pa.StringArray]
) -> Batch:
    """Note records that a step has left out, given a column for each of their texts."""
    columns = [files, lines, splits, pa.repeat(step, len(lines)), list_by_row(texts)]
    own = pa.record_batch(columns, FILTERED.names).cast(FILTERED)
    return replace(batch, filtered=pa.concat_batches([batch.filtered, own]))


def list_filtered(batch: Batch) -> Iterator[dict[str, Any]]:
    """Each filtered record as users get it, in the order of the files. Its texts stand under their keys."""
    assert batch.filtered is not None
    for record in _located(batch, batch.filtered.sort_by([("file", "ascending"), ("line", "ascending")])):
        texts = ((text or "").replace(TOKEN_SEPARATOR, "\n") for text in record.pop("texts"))
        yield record | {field.key: text for field, text in zip(batch.fields, texts, strict=False)}


def add_excerpts(batch: Batch, name: str, chosen: Array) -> Batch:
    """Keep the start of the first few records of this mask, in each split."""
    excerpts = []
    for split, rows in batch.by_split() if FILE in batch else ():
        for row in np.flatnonzero(chosen & rows)[:EXCERPTS].tolist():
            texts = [
                batch[field.text][row].as_py()[:_CHARACTERS_SHOWN].replace(TOKEN_SEPARATOR, " ")
                for field in batch.text_fields("text")
            ] or [batch[field.tokens][row].values[:_TOKENS_SHOWN].to_pylist() for field in batch.text_fields("tokens")]
            excerpts.append(Excerpt(split, batch[FILE][row].as_py(), batch[LINE][row].as_py(), texts))
    return batch.add_stats(Stats(excerpts={name: excerpts})) if excerpts else batch


class Reject(NamedTuple):
    """`file` and `line` are as in the columns `_file` and `_line`. `raw` is the record as it was written."""

    file: int
    line: int
    reason: str
    raw: str


def rejects_table(rejects: Iterable[Reject]) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([reject._asdict() for reject in rejects], REJECTS)


def add_rejects(batch: Batch, rejects: pa.RecordBatch) -> Batch:
    if not len(rejects):
        return batch
    ordered = pa.concat_batches([batch.rejects, rejects]).sort_by([("file", "ascending"), ("line", "ascending")])
    return replace(batch, rejects=ordered)


def reject_rows(batch: Batch, reasons: Mapping[int, str], raws: Iterable[str]) -> Batch:
    """Move these rows to the batch's rejects, each with its reason and its raw text, and count them."""
    if not reasons:
        return batch
    rows = np.array(list(reasons))
    bad = np.isin(np.arange(len(batch)), rows)
    places = [to_numpy(batch[name])[rows] if name in batch else np.zeros_like(rows) for name in (FILE, LINE)]
    columns = [pa.array(each) for each in (*places, list(reasons.values()), list(raws))]
    rejects = pa.record_batch(columns, REJECTS.names).cast(REJECTS)
    return add_rejects(batch.count("records_rejected", bad).select(~bad), rejects)


def rewrite_rejects(batch: Batch, change: Callable[[str], str]) -> Batch:
    """The batch with each reject's reason and raw text changed, and the texts of the records filtered so far."""
    if batch.filtered:
        row_splits, values = unnest(batch.filtered["texts"])
        changed = pa.array((change(each or "") for each in values.to_pylist()), pa.string())
        batch = replace(batch, filtered=with_columns(batch.filtered, {"texts": nest(row_splits, changed)}))
    if not len(rejects := batch.rejects):
        return batch
    texts = {
        name: pa.array((change(each.as_py()) for each in rejects[name]), pa.string()) for name in ("reason", "raw")
    }
    return replace(batch, rejects=with_columns(rejects, texts))


def list_rejects(batch: Batch) -> Iterator[dict[str, Any]]:
    """Each reject as users get it, with the path of its `file` and its `line` in that file."""
    return _located(batch, batch.rejects)


def _located(batch: Batch, records: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    for start in range(0, len(records), _ROWS_AT_ONCE):
        for record in records[start : start + _ROWS_AT_ONCE].to_pylist():
            record["file"], record["line"] = batch.locate(record["file"], record["line"])
            yield record


def keep_texts(batch: Batch) -> Batch:
    """Give the texts, and any conversation's frame, second names under which they outlast tokenizing."""
    names = {field.cleaned: field.text for field in batch.fields}
    names |= {CLEANED + name: name for name in (MESSAGES, *(field.is_split for field in batch.fields))}
    return batch.with_columns({name: batch[own] for name, own in names.items() if own in batch})


def with_provenance(batch: Batch) -> Batch:
    """Add the columns `source` and `line` to a batch that was read from files."""
    names = pa.array([location.short_place for location in batch.locations], pa.string()).take(batch[FILE])
    return batch.with_columns({SOURCE_FILE.name: names, SOURCE_LINE.name: lines_in_files(batch)})


def lines_in_files(batch: Batch) -> Array:
    """Each record's line, counted from the top of its file."""
    first_lines = np.array([location.first_line for location in batch.locations], np.int64)
    return np.asarray(first_lines[to_numpy(batch[FILE])] + to_numpy(batch[LINE]))
