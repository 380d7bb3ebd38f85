"""A batch's rejects: the malformed records that it no longer holds, each with its reason.

They travel in the metadata as a compressed table, apart from the ledger, so that steps need not parse them.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .arrays import to_numpy
from .columns import FILE, LINE
from .ledger import Ledger
from .metadata import read_metadata, with_metadata
from .rows import deserialize, select_rows, serialize, with_columns

REJECTS = pa.schema({"file": pa.int32(), "line": pa.int64(), "reason": pa.string(), "raw": pa.string()})
_log = logging.getLogger(__name__)
_KEY = b"malmoi.rejects"
_ROWS_AT_ONCE = 10_000


class Reject(NamedTuple):
    """`file` and `line` are as in the columns `_file` and `_line`. `raw` is the record as it was written."""

    file: int
    line: int
    reason: str
    raw: str


def rejects_table(rejects: Iterable[Reject]) -> pa.RecordBatch:
    return pa.RecordBatch.from_pylist([reject._asdict() for reject in rejects], REJECTS)


def rejects_of(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch's rejects as a table of the schema `REJECTS`, in the order of their files and lines."""
    data = read_metadata(batch, _KEY)
    return deserialize(data) if data else rejects_table([])


def add_rejects(batch: pa.RecordBatch, rejects: pa.RecordBatch) -> pa.RecordBatch:
    if not len(rejects):
        return batch
    ordered = pa.concat_batches([rejects_of(batch), rejects]).sort_by([("file", "ascending"), ("line", "ascending")])
    return with_metadata(batch, _KEY, bytes(serialize(ordered, "zstd")))


def reject_rows(batch: pa.RecordBatch, reasons: Mapping[int, str], raws: Iterable[str]) -> pa.RecordBatch:
    """Move these rows to the batch's rejects, each with its reason and its raw text, and count them."""
    if not reasons:
        return batch
    rows, ledger = np.array(list(reasons)), Ledger.of(batch)
    bad = np.isin(np.arange(len(batch)), rows)
    ledger.tally(batch, "records_rejected", bad)
    places = [
        to_numpy(batch[name])[rows] if name in batch.schema.names else np.zeros_like(rows) for name in (FILE, LINE)
    ]
    columns = (pa.array(each) for each in (*places, list(reasons.values()), list(raws)))
    return add_rejects(
        ledger.attach(select_rows(batch, ~bad)), pa.record_batch(list(columns), REJECTS.names).cast(REJECTS)
    )


def rewrite_rejects(batch: pa.RecordBatch, change: Callable[[str], str]) -> pa.RecordBatch:
    """The batch with each reject's reason and raw text changed."""
    if not len(rejects := rejects_of(batch)):
        return batch
    texts = {
        name: pa.array((change(each.as_py()) for each in rejects[name]), pa.string()) for name in ("reason", "raw")
    }
    return with_metadata(batch, _KEY, bytes(serialize(with_columns(rejects, texts), "zstd")))


def list_rejects(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    """Each reject as users get it, with the path of its `file` and its `line` in that file."""
    ledger, rejects = Ledger.of(batch), rejects_of(batch)
    for start in range(0, len(rejects), _ROWS_AT_ONCE):
        for reject in rejects[start : start + _ROWS_AT_ONCE].to_pylist():
            reject["file"], reject["line"] = ledger.locate(reject["file"], reject["line"])
            yield reject


def warn_of_rejects(batch: pa.RecordBatch, transform: str, earlier: int = 0) -> None:
    """Log a warning if the batch has more rejects than the `earlier` ones, so that none goes unseen."""
    if (count := len(rejects_of(batch)) - earlier) > 0:
        first = next(list_rejects(batch))
        example = ("{file}, line {line}: {reason}" if first["file"] else "{reason}").format_map(first)
        _log.warning(
            "%s rejected %d records, which ListRejects gives. The batch's first: %r", transform, count, example
        )
