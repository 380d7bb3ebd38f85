"""Finding the records with the same texts, among all batches, by a 128-bit hash of the texts."""

from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import Batch
from ...core.arrays import Array, partition_of, run_starts, to_numpy
from ...core.columns import (
    CLEANED_FINGERPRINT,
    FINGERPRINT,
    MESSAGES,
    PARTITION,
    PROMPT_FINGERPRINT,
    SPLIT,
    TEXT,
    TOKEN_SEPARATOR,
    TRAIN,
)
from ...errors import UserError
from .texts import ChatParts, chat_details, text_columns

FINGERPRINTS = (FINGERPRINT, CLEANED_FINGERPRINT, PROMPT_FINGERPRINT)
_OTHER_SPACES = r"\t-\r\x1c-\x1f\x85\p{Zl}\p{Zp}\xa0\x{1680}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}"
_IRREGULAR_SPACING = f"[ {_OTHER_SPACES}]{{2,}}|[{_OTHER_SPACES}]"
"""Any run of white space but one plain space."""


def add_fingerprints(batch: Batch) -> Batch:
    """Add a hash of each record's texts, or of its tokens if the texts are gone."""
    columns = text_columns(batch) or [
        pc.binary_join(batch[field.tokens].cast(pa.list_(pa.string())), TOKEN_SEPARATOR).fill_null("")
        for field in batch.text_fields("tokens")
    ]
    if not columns:
        raise UserError("duplicates are found by their text or tokens, and the batch has neither")
    details = [chat_details(batch[MESSAGES])] if MESSAGES in batch else []
    return batch.with_columns({FINGERPRINT: _hash(columns + details)})


def add_cleaned_fingerprints(batch: Batch) -> Batch:
    """Add the hashes by which splits are compared: of the texts after all cleaning, whatever their case and spacing."""
    if MESSAGES not in batch:
        return batch.with_columns({CLEANED_FINGERPRINT: _hash(list(map(loosely, text_columns(batch))))})
    chats = ChatParts.of(batch[MESSAGES], batch[TEXT.text])
    prompts = _halves(_hash([loosely(chats.prompts)]))[:, 0] << np.uint64(1) | chats.prompt_varies
    return batch.with_columns(
        {CLEANED_FINGERPRINT: _hash([loosely(chats.turns)]), PROMPT_FINGERPRINT: pa.array(prompts)}
    )


def loosely(texts: pa.StringArray) -> pa.StringArray:
    """The texts in lowercase, with single spaces."""
    return pc.replace_substring_regex(pc.utf8_trim_whitespace(pc.utf8_lower(texts)), _IRREGULAR_SPACING, " ")


def _hash(columns: list[pa.StringArray]) -> pa.Array:
    texts = (column.cast(pa.binary()).to_pylist() for column in columns)
    hashes = [blake2b(b"\xff".join(record), digest_size=16).digest() for record in zip(*texts, strict=True)]
    return pa.array(hashes, pa.binary(16))


def list_fingerprints(batch: Batch, partitions: int) -> pa.RecordBatch:
    """Each record's fingerprints, `split`, and place as `chunk` and `row`, ready to be grouped.

    Texts that are equal stay equal through cleaning, so grouping by the cleaned fingerprint serves both.
    """
    splits = batch.get(SPLIT)
    hashes = {name: batch[name] for name in FINGERPRINTS if name in batch}
    place = {
        "split": pa.repeat(TRAIN, len(batch)) if splits is None else splits,
        "chunk": np.full(len(batch), batch.order, np.int32),
        "row": np.arange(len(batch), dtype=np.int32),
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
    is_leak: Array
    """It is of train, and a record of another split has them once both are cleaned."""


def match_fingerprints(listed: Iterable[pa.RecordBatch], place: tuple[str, ...] = ("chunk", "row")) -> Matches:
    """Compare one partition's fingerprints. The columns of `place` decide which of equal records is the first."""
    records = pa.concat_batches(list(listed))
    exact, cleaned = _halves(records[FINGERPRINT]), Batch(records).get(CLEANED_FINGERPRINT)
    text_keys = list((exact if cleaned is None else _halves(cleaned)).T)
    copy_keys = [to_numpy(records["split"].dictionary_encode().indices), *(() if cleaned is None else exact.T)]
    order = np.lexsort([*text_keys, *copy_keys, *(to_numpy(records[name]) for name in place)][::-1])
    starts_text, starts_copies = (
        np.any([run_starts(key[order]) for key in keys], axis=0) for keys in (text_keys, copy_keys)
    )

    records = records.take(order)
    text, is_train = np.cumsum(starts_text) - 1, to_numpy(pc.equal(records["split"], TRAIN))
    groupings = [text]
    if (prompts := Batch(records).get(PROMPT_FINGERPRINT)) is not None:
        # Chats match under the same system prompt, or under two that do not vary by record.
        own = to_numpy(prompts)
        keys = (own >> 1, own * (own & 1))
        groupings = [np.unique(np.c_[text.astype(np.uint64), key], axis=0, return_inverse=True)[1] for key in keys]
    has_train, has_other = (
        np.any([(np.bincount(groups, each) > 0)[groups] for groups in groupings], axis=0)
        for each in (is_train, ~is_train)
    )
    return Matches(records, ~(starts_text | starts_copies), has_train & ~is_train, has_other & is_train)


def _halves(fingerprints: pa.Array) -> Array:
    """Each fingerprint as two 64-bit numbers, which NumPy can sort."""
    data = np.frombuffer(fingerprints.buffers()[1] or b"", "<u8", 2 * len(fingerprints), 16 * fingerprints.offset)
    return data.reshape(-1, 2)
