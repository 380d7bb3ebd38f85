"""The vocabulary: tokens by id, what the reserved ids mean, and looking tokens up."""

import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field

from ..core.arrays import Array, to_numpy

_SPECIAL_TOKENS, _STATS = b"malmoi.scheme", b"malmoi.census"
_FEW = 500


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


class Template(_Stored):
    """Where a row's special tokens go, as in `[CLS] text [SEP] pair [SEP]`.

    `special_tokens` lists those before, between and after the texts, each as (id, type id). `type_ids` has the type id
    of each text.
    """

    special_tokens: list[list[tuple[int, int]]] = Field(validation_alias="gaps", serialization_alias="gaps")
    type_ids: list[int]

    @classmethod
    def bare(cls, texts: int) -> "Template":
        """A template for this number of texts, with no special tokens."""
        return cls(special_tokens=[[]] * (texts + 1), type_ids=list(range(texts)))

    @classmethod
    def around(cls, prefix: list[tuple[int, int]], suffix: list[tuple[int, int]]) -> "Template":
        """A template for one text."""
        return cls(special_tokens=[prefix, suffix], type_ids=[0])

    @property
    def prefix(self) -> list[tuple[int, int]]:
        return self.special_tokens[0]

    @property
    def suffix(self) -> list[tuple[int, int]]:
        return self.special_tokens[-1]

    @property
    def ids(self) -> list[int]:
        """The special tokens of a row, in order."""
        return [index for group in self.special_tokens for index, _ in group]

    @property
    def size(self) -> int:
        """The number of special tokens in a row."""
        return sum(map(len, self.special_tokens))


class ModelInputs(_Stored):
    """What a pretrained tokenizer says of the rows that its model takes."""

    max_length: int | None = None
    pads_in_front: bool = False
    cuts_in_front: bool = False
    has_type_ids: bool = True
    target_template: Template | None = None
    """Set where a target has other special tokens than a text, such as its language's code."""


class SpecialTokens(_Stored):
    """Which ids are reserved, and for what. Text never gets a reserved id, apart from `unknown_id` and the buckets."""

    pad_id: int = 0
    unknown_id: int | None = None
    first_bucket: int = 0
    buckets: int = 0
    drops_unknown: bool = False
    reserved: list[int] = []
    separator_id: int | None = None
    templates: list[Template] = []
    """The templates for one text and for a pair. Empty in a vocabulary without special tokens."""
    wordpiece_prefix: str | None = None
    """The prefix of a piece inside a word. Set only if whole words must be cut into pieces before lookup."""
    model: str | None = Field(default=None, exclude_if=lambda name: name is None)
    """The kind of tokenizer whose pieces these are, if it needs their `details`."""
    pretrained: ModelInputs | None = Field(default=None, exclude_if=lambda inputs: inputs is None)

    @property
    def trained_by(self) -> str | None:
        """The kind of tokenizer that must cut words into pieces before they are looked up, if any must."""
        return "wordpiece" if self.wordpiece_prefix else self.model

    @property
    def model_inputs(self) -> ModelInputs:
        return self.pretrained or ModelInputs()


class VocabularyStats(_Stored):
    """Totals over all counted tokens, including those that got no id.

    `spectrum` maps a count to the number of distinct tokens that had it.
    """

    spectrum: dict[int, int] = {}
    left_out: int = 0
    """Distinct tokens that were frequent enough, but got no id as the vocabulary was full."""

    @property
    def tokens(self) -> int:
        return sum(count * distinct for count, distinct in self.spectrum.items())


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The tokens and their counts, both indexed by id, with the meaning of the reserved ids."""

    tokens: pa.StringArray
    counts: Array
    special_tokens: SpecialTokens
    stats: VocabularyStats = field(default_factory=VocabularyStats)
    details: Array | None = None
    """A number for each id: for BPE the length of the first of the two pieces that it merges, for Unigram its score."""
    old_ids: pa.ListArray | None = None
    """If a pretrained vocabulary was expanded: how its tokenizer spelt each new token, and null for its own."""

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def is_pretrained(self) -> bool:
        return self.special_tokens.pretrained is not None

    @property
    def new_tokens(self) -> int:
        """How many tokens were added to a pretrained tokenizer's own."""
        return 0 if self.old_ids is None else len(self) - self.old_ids.null_count

    @cached_property
    def ids(self) -> dict[str, int]:
        """Each token's id, for looking up a few at a time."""
        return {token: index for index, token in enumerate(self.tokens.to_pylist())}

    def first(self, size: int | None) -> "Vocabulary":
        """The vocabulary as it was with only so many ids."""
        details = None if self.details is None else self.details[:size]
        return replace(self, tokens=self.tokens[:size], counts=self.counts[:size], details=details)

    def spell(self, ids: list[int]) -> list[str]:
        """The tokens that have these ids."""
        return list(self.tokens.take(pa.array(ids, pa.int64())).to_pylist())

    def to_parquet(self) -> bytes:
        """Serialize as Parquet: the columns id, token and count, with the special tokens and stats as metadata."""
        columns = {"id": pa.array(range(len(self)), pa.int32()), "token": self.tokens, "count": self.counts}
        columns |= {} if self.details is None else {"detail": self.details}
        columns |= {} if self.old_ids is None else {"old_ids": self.old_ids}
        metadata = {_SPECIAL_TOKENS: self.special_tokens.model_dump_json(), _STATS: self.stats.model_dump_json()}
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(columns, metadata=metadata), sink, compression="zstd", use_dictionary=False)
        return bytes(sink.getvalue())

    @classmethod
    def from_parquet(cls, data: bytes) -> "Vocabulary":
        table = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False)
        return cls(
            table["token"].combine_chunks(),
            to_numpy(table["count"].combine_chunks()),
            SpecialTokens.model_validate_json(table.schema.metadata[_SPECIAL_TOKENS]),
            VocabularyStats.model_validate_json(table.schema.metadata[_STATS]),
            to_numpy(table["detail"].combine_chunks()) if "detail" in table.column_names else None,
            table["old_ids"].combine_chunks() if "old_ids" in table.column_names else None,
        )


def look_up(tokens: pa.StringArray, vocabulary: Vocabulary, with_special: bool = False) -> tuple[Array, Array]:
    """Return each token's id, and whether it is known. An unknown token gets the unknown id, or its bucket's.

    A token that spells a reserved one is unknown, unless they come `with_special` ones.
    """
    special_tokens = vocabulary.special_tokens
    ids = _find(tokens, vocabulary)
    is_bucket = (ids >= special_tokens.first_bucket) & (ids < special_tokens.first_bucket + special_tokens.buckets)
    reserved = [
        each
        for each in special_tokens.reserved
        if not with_special or special_tokens.separator_id != each == special_tokens.unknown_id
    ]
    is_reserved = np.zeros(len(vocabulary) + 1, bool)
    is_reserved[[*reserved, -1]] = True  # the last stands for no id
    is_known = ~(is_bucket | is_reserved[ids])
    ids = np.where(is_known, ids, special_tokens.unknown_id or 0).astype(np.int32)
    if special_tokens.buckets:
        unknown = tokens.filter(pa.array(~is_known)).cast(pa.binary()).to_pylist()
        ids[~is_known] = (
            special_tokens.first_bucket + np.fromiter(map(zlib.crc32, unknown), np.int64) % special_tokens.buckets
        )
    return ids, is_known


def _find(tokens: pa.StringArray, vocabulary: Vocabulary) -> Array:
    """Return each token's id, or -1.

    Arrow builds a hash table of one argument at every call, so it is given the smaller array where possible.
    """
    if len(tokens) <= max(_FEW, len(vocabulary) // 32):
        return np.array([vocabulary.ids.get(token, -1) for token in tokens.to_pylist()], np.int64)
    known = vocabulary.tokens
    if len(tokens) < len(known) and len(pc.unique(tokens)) == len(tokens):
        places = to_numpy(pc.index_in(known, tokens).fill_null(-1))
        ids = np.full(len(tokens) + 1, -1)
        ids[places] = np.arange(len(known))
        return ids[:-1]
    return to_numpy(pc.index_in(tokens, known).fill_null(-1))
