"""Records with the same text, found by a 128-bit hash of it."""

from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, partition_of, run_starts, to_numpy
from ..batches import TRAIN, Ledger


def fingerprint(texts: list[pa.StringArray]) -> pa.Array:
    """One hash a record, of its text and its pair."""
    rows = zip(*(column.cast(pa.binary()).to_pylist() for column in texts), strict=True)
    return pa.array([blake2b(b"\xff".join(row), digest_size=16).digest() for row in rows], pa.binary(16))


def list_fingerprints(batch: pa.RecordBatch, partitions: int) -> pa.RecordBatch:
    """A batch of records -> each one's fingerprint, split and place, for grouping by fingerprint."""
    return pa.record_batch(
        {
            "fingerprint": batch["_fingerprint"],
            "split": batch["_split"],
            "chunk": np.full(len(batch), Ledger.of(batch).order, np.int32),
            "row": np.arange(len(batch), dtype=np.int32),
            "_partition": partition_of(_halves(batch["_fingerprint"])[:, 0], partitions),
        }
    )


def compare(listed: Iterable[pa.RecordBatch], deduplicate: bool) -> tuple[pa.RecordBatch, Counter[str], int]:
    """Fingerprints -> the places of the records to drop; by split, the remaining records that train has too; a total.

    The first of a split's equal records stays. Evaluation records are never dropped for being in train.
    """
    rows = pa.concat_batches(listed)
    halves, splits = _halves(rows["fingerprint"]), to_numpy(rows["split"].dictionary_encode().indices)
    order = np.lexsort((to_numpy(rows["row"]), to_numpy(rows["chunk"]), splits, halves[:, 1], halves[:, 0]))
    rows, halves, splits = rows.take(order), halves[order], splits[order]

    starts_text = run_starts(halves[:, 0]) | run_starts(halves[:, 1])
    dropped = ~(starts_text | run_starts(splits)) & deduplicate
    text, is_train = np.cumsum(starts_text) - 1, to_numpy(pc.equal(rows["split"], TRAIN))
    leaked = (np.bincount(text, is_train) > 0)[text] & ~is_train & ~dropped
    leaks = Counter(rows["split"].filter(pa.array(leaked)).to_pylist())
    return rows.select(["chunk", "row"]).filter(pa.array(dropped)), leaks, len(rows)


def _halves(fingerprints: pa.Array) -> Array:
    data = np.frombuffer(fingerprints.buffers()[1] or b"", "<u8", 2 * len(fingerprints), 16 * fingerprints.offset)
    return data.reshape(-1, 2)
