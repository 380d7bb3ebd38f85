"""The vocabulary: tokens by id, and what the reserved ids mean."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict

from ..batches.arrays import Array, to_numpy

_SCHEME, _CENSUS = b"malmoi.scheme", b"malmoi.census"


class Template(BaseModel):
    """A row's special tokens as (id, type id), before, between and after its texts; and the texts' type ids."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    gaps: list[list[tuple[int, int]]]
    type_ids: list[int]

    @classmethod
    def bare(cls, texts: int) -> "Template":
        return cls(gaps=[[]] * (texts + 1), type_ids=list(range(texts)))

    @property
    def size(self) -> int:
        return sum(map(len, self.gaps))


class Scheme(BaseModel):
    """The reserved ids. Text never gets one of `reserved`, apart from `unknown_id` and the buckets."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    pad_id: int = 0
    unknown_id: int | None = None
    first_bucket: int = 0
    buckets: int = 0
    drops_unknown: bool = False
    reserved: list[int] = []
    separator_id: int | None = None
    templates: list[Template] = []
    """For one text and for a pair; none in a vocabulary without special tokens."""
    wordpiece_prefix: str | None = None
    """Set where tokens arrive as words, to be cut into this vocabulary's pieces."""


class Census(BaseModel):
    """The counted tokens, also those that got no id: `spectrum` has how many distinct ones had each count."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    spectrum: dict[int, int] = {}
    left_out: int = 0
    """Distinct tokens that were frequent enough, but found no room."""

    @property
    def tokens(self) -> int:
        return sum(count * distinct for count, distinct in self.spectrum.items())


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """`tokens[id]` and `counts[id]`, for every id that the data can hold."""

    tokens: pa.StringArray
    counts: Array
    scheme: Scheme
    census: Census = field(default_factory=Census)

    def __len__(self) -> int:
        return len(self.tokens)

    def spell(self, ids: list[int]) -> list[str]:
        """The tokens that have these ids."""
        return list(self.tokens.take(pa.array(ids, pa.int64())).to_pylist())

    def to_parquet(self) -> bytes:
        """The columns id, token and count, with the scheme and the census in the file's metadata."""
        columns = {"id": pa.array(range(len(self)), pa.int32()), "token": self.tokens, "count": self.counts}
        metadata = {_SCHEME: self.scheme.model_dump_json(), _CENSUS: self.census.model_dump_json()}
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(columns, metadata=metadata), sink, compression="zstd", use_dictionary=False)
        return bytes(sink.getvalue())

    @classmethod
    def from_parquet(cls, data: bytes) -> "Vocabulary":
        table = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False)
        return cls(
            table["token"].combine_chunks(),
            to_numpy(table["count"].combine_chunks()),
            Scheme.model_validate_json(table.schema.metadata[_SCHEME]),
            Census.model_validate_json(table.schema.metadata[_CENSUS]),
        )
