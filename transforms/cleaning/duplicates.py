"""Finding the records with the same texts, among all batches, by a 128-bit hash of the texts."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..batches import Ledger, filter_out, optional_column, text_fields, with_columns
from ..batches.arrays import Array, partition_of, run_starts, to_numpy
from ..batches.columns import (
    CLEANED_FINGERPRINT,
    FINGERPRINT,
    MESSAGES,
    PARTITION,
    ROW,
    SPLIT,
    TARGET,
    TOKEN_SEPARATOR,
    TRAIN,
)
from ..errors import UserError

DEDUPLICATE = "deduplicate"
"""The name under which duplicates are counted."""


def add_fingerprints(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add a hash of each record's texts, or of its tokens if the texts are gone."""
    names = dict.fromkeys(field.text for field in [*text_fields(batch, "text"), TARGET])  # which may be cleaned apart
    columns = [batch[name] for name in (*names, MESSAGES) if name in batch.schema.names] or [
        pc.binary_join(batch[field.tokens].cast(pa.list_(pa.string())), TOKEN_SEPARATOR)
        for field in text_fields(batch, "tokens")
    ]
    if not columns:
        raise UserError("duplicates are found by their text or tokens, and the batch has neither")
    texts = (column.cast(pa.string()).fill_null("").cast(pa.binary()).to_pylist() for column in columns)
    hashes = [blake2b(b"\xff".join(record), digest_size=16).digest() for record in zip(*texts, strict=True)]
    return with_columns(batch, {FINGERPRINT: pa.array(hashes, pa.binary(16))})


def add_cleaned_fingerprints(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Add a second hash, of the texts as later steps have left them. Those leave spaces, so spacing does not count."""
    names = [field.text for field in text_fields(batch, "text")]
    spaced = {
        name: pc.binary_join(pc.utf8_split_whitespace(pc.utf8_trim_whitespace(batch[name])), " ") for name in names
    }
    return with_columns(batch, {CLEANED_FINGERPRINT: add_fingerprints(with_columns(batch, spaced))[FINGERPRINT]})


def list_fingerprints(batch: pa.RecordBatch, partitions: int) -> pa.RecordBatch:
    """Each record's fingerprints, `split`, and place as `chunk` and `row`, ready to be grouped.

    Texts that are equal stay equal through cleaning, so grouping by the cleaned fingerprint serves both.
    """
    splits = optional_column(batch, SPLIT)
    hashes = {name: batch[name] for name in (FINGERPRINT, CLEANED_FINGERPRINT) if name in batch.schema.names}
    place = {
        "split": pa.repeat(TRAIN, len(batch)) if splits is None else splits,
        "chunk": np.full(len(batch), Ledger.of(batch).order, np.int32),
        "row": batch[ROW] if ROW in batch.schema.names else np.arange(len(batch), dtype=np.int32),
        PARTITION: partition_of(_halves(hashes.get(CLEANED_FINGERPRINT, batch[FINGERPRINT]))[:, 0], partitions),
    }
    return pa.record_batch(hashes | place)


@dataclass(frozen=True)
class Matches:
    """The listed records, sorted, and for each whether it has the same texts as another."""

    records: pa.RecordBatch
    is_duplicate: Array
    """An earlier record of its own split has them."""
    is_in_train: Array
    """It is not of train, and a record of train has them once both are cleaned."""

    def in_train(self, with_duplicates: bool) -> pa.RecordBatch:
        """The records of other splits that train has too."""
        return self.records.filter(pa.array(self.is_in_train & (with_duplicates | ~self.is_duplicate)))


def match_fingerprints(listed: Iterable[pa.RecordBatch], place: tuple[str, ...] = ("chunk", "row")) -> Matches:
    """Compare one partition's fingerprints. The columns of `place` decide which of equal records is the first."""
    records = pa.concat_batches(list(listed))
    exact, cleaned = _halves(records[FINGERPRINT]), optional_column(records, CLEANED_FINGERPRINT)
    text_keys = list((exact if cleaned is None else _halves(cleaned)).T)
    copy_keys = [to_numpy(records["split"].dictionary_encode().indices), *(() if cleaned is None else exact.T)]
    order = np.lexsort([*text_keys, *copy_keys, *(to_numpy(records[name]) for name in place)][::-1])
    starts_text, starts_copies = (
        np.any([run_starts(key[order]) for key in keys], axis=0) for keys in (text_keys, copy_keys)
    )

    records = records.take(order)
    text, is_train = np.cumsum(starts_text) - 1, to_numpy(pc.equal(records["split"], TRAIN))
    return Matches(records, ~(starts_text | starts_copies), (np.bincount(text, is_train) > 0)[text] & ~is_train)


def drop_duplicates(batch: pa.RecordBatch, is_duplicate: Array) -> pa.RecordBatch:
    return filter_out(batch, is_duplicate, DEDUPLICATE)


def _halves(fingerprints: pa.Array) -> Array:
    """Each fingerprint as two 64-bit numbers, which NumPy can sort."""
    data = np.frombuffer(fingerprints.buffers()[1] or b"", "<u8", 2 * len(fingerprints), 16 * fingerprints.offset)
    return data.reshape(-1, 2)
