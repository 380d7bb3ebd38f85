"""Finding the records with the same texts, among all batches, by a 128-bit hash of the texts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..batches import Ledger, filter_out, optional_column, text_fields, with_columns
from ..batches.arrays import Array, partition_of, run_starts, to_numpy
from ..batches.columns import FINGERPRINT, PARTITION, SPLIT, TRAIN
from ..errors import UserError

DEDUPLICATE = "deduplicate"
"""The name under which duplicates are counted."""


def add_fingerprints(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add a hash of each record's texts."""
    if not (fields := text_fields(batch, "text")):
        raise UserError("duplicates are found by their text, and the batch has none; deduplicate before Tokenize")
    texts = (batch[field.text].cast(pa.string()).fill_null("").cast(pa.binary()).to_pylist() for field in fields)
    hashes = [blake2b(b"\xff".join(record), digest_size=16).digest() for record in zip(*texts, strict=True)]
    return with_columns(batch, {FINGERPRINT: pa.array(hashes, pa.binary(16))})


def list_fingerprints(batch: pa.RecordBatch, partitions: int) -> pa.RecordBatch:
    """Each record's `fingerprint`, `split`, and place as `chunk` and `row`, ready to be grouped by fingerprint."""
    splits = optional_column(batch, SPLIT)
    return pa.record_batch(
        {
            "fingerprint": batch[FINGERPRINT],
            "split": pa.repeat(TRAIN, len(batch)) if splits is None else splits,
            "chunk": np.full(len(batch), Ledger.of(batch).order, np.int32),
            "row": np.arange(len(batch), dtype=np.int32),
            PARTITION: partition_of(_halves(batch[FINGERPRINT])[:, 0], partitions),
        }
    )


@dataclass(frozen=True)
class Matches:
    """The listed records, sorted, and for each whether it has the same texts as another."""

    records: pa.RecordBatch
    is_duplicate: Array
    """An earlier record of its own split has them."""
    is_in_train: Array
    """It is not of train, and a record of train has them."""

    def count_in_train(self, with_duplicates: bool) -> Counter[str]:
        counted = self.is_in_train if with_duplicates else self.is_in_train & ~self.is_duplicate
        return Counter(self.records["split"].filter(pa.array(counted)).to_pylist())


def match_fingerprints(listed: Iterable[pa.RecordBatch], place: tuple[str, ...] = ("chunk", "row")) -> Matches:
    """Compare one partition's fingerprints. The columns of `place` decide which of equal records is the first."""
    records = pa.concat_batches(list(listed))
    halves, splits = _halves(records["fingerprint"]), to_numpy(records["split"].dictionary_encode().indices)
    order = np.lexsort((*(to_numpy(records[name]) for name in reversed(place)), splits, halves[:, 1], halves[:, 0]))
    records, halves, splits = records.take(order), halves[order], splits[order]

    starts_text = run_starts(halves[:, 0]) | run_starts(halves[:, 1])
    text, is_train = np.cumsum(starts_text) - 1, to_numpy(pc.equal(records["split"], TRAIN))
    return Matches(records, ~(starts_text | run_starts(splits)), (np.bincount(text, is_train) > 0)[text] & ~is_train)


def drop_duplicates(batch: pa.RecordBatch, is_duplicate: Array) -> pa.RecordBatch:
    return filter_out(with_columns(batch, {FINGERPRINT: None}), is_duplicate, DEDUPLICATE)


def _halves(fingerprints: pa.Array) -> Array:
    """Each fingerprint as two 64-bit numbers, which NumPy can sort."""
    data = np.frombuffer(fingerprints.buffers()[1] or b"", "<u8", 2 * len(fingerprints), 16 * fingerprints.offset)
    return data.reshape(-1, 2)
