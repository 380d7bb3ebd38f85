"""manifest.json, and the statistics that are stored beside it."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, ValidationError

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.writing.shards import StoredFile

FORMAT_VERSION = 1
MANIFEST, VOCABULARY, STATISTICS = "manifest.json", "vocabulary.parquet", "statistics.json"


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Input(_Stored):
    path: str
    bytes: int
    sha256: str
    split: str


class SplitCounts(_Stored):
    """`tokens` and `oov_tokens` count all of the kept records' tokens, cut off or not, and no special ones."""

    records_read: int = 0
    records_kept: int = 0
    records_filtered: int = 0
    records_rejected: int = 0
    rows: int = 0
    tokens: int = 0
    oov_tokens: int = 0
    truncated_rows: int = 0
    duplicates: int = 0
    records_in_train: int = 0
    answers: dict[str, int] | None = None

    @property
    def rejected_rate(self) -> float:
        return self.records_rejected / (self.records_read or 1)

    @property
    def oov_rate(self) -> float:
        return self.oov_tokens / (self.tokens or 1)

    @property
    def truncated_rate(self) -> float:
        return self.truncated_rows / (self.rows or 1)

    @classmethod
    def total(cls, splits: Iterable["SplitCounts"]) -> "SplitCounts":
        totals = sum((Counter(split.model_dump(exclude={"answers"})) for split in splits), Counter[str]())
        return cls.model_validate(totals)


class Manifest(_Stored):
    """`request` names the input and settings without the parent, to tell a rerun with nothing new."""

    format_version: int = FORMAT_VERSION
    name: str
    version: str
    request: str
    parent: str | None
    created: str
    config: dict[str, Any]
    libraries: dict[str, str]
    inputs: list[Input]
    vocabulary_size: int
    embedding_size: int
    pad_value: int
    max_length: int | None
    label_type: str | None
    label_names: list[str] | None
    columns: dict[str, str]
    arrow_schema: str
    splits: dict[str, SplitCounts]
    warnings: list[str]
    files: list[StoredFile]

    @classmethod
    def read(cls, folder: str) -> "Manifest":
        path = storage.join(folder, MANIFEST)
        data = storage.read(path)
        if (stated := re.search(rb'"format_version":\s*(\d+)', data)) and int(stated[1]) > FORMAT_VERSION:
            raise UserError(f"{folder} has format version {int(stated[1])}, newer than this malmoi; upgrade malmoi")
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            raise UserError(f"{path} is damaged ({error.errors()[0]['msg']}); build it again with --force") from None

    @property
    def arrow(self) -> pa.Schema:
        """The shards' columns."""
        return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(self.arrow_schema)))

    def file(self, path: str) -> StoredFile:
        return next(file for file in self.files if file.path == path)

    def shards(self, split: str, kind: str = "parquet") -> list[StoredFile]:
        return [file for file in self.files if file.path.startswith(f"{kind}/{split}-")]


class Sample(_Stored):
    """The start of one row."""

    input_ids: list[int]
    label: int | float | None = None


class Statistics(_Stored):
    """`histograms[split]` has `lengths` (of records, with special tokens, before cutting), `labels`, and the commonest
    `known` and `unknown` tokens. Those are summed from each chunk's commonest, so their counts are lower bounds."""

    histograms: dict[str, dict[str, Counter[str]]] = {}
    row_tokens: dict[str, int] = {}
    reject_reasons: Counter[str] = Counter()
    samples: dict[str, list[Sample]] = {}
