"""manifest.json: how a version was built, and what it holds."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from malmoi.transforms import storage
from malmoi.transforms.core import schema_from_hex
from malmoi.transforms.core.columns import SEQ_LENGTHS, Column, TextField
from malmoi.transforms.errors import UserError
from malmoi.transforms.storage import StoredFile
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.tasks.task import Labels, LabelType

from .migrations import migrate_manifest

if TYPE_CHECKING:
    from ..config.model import Config

FORMAT_VERSION = 2
"""The newest that can be read. Only a version whose shards lie outside its folder needs it, and others state 1."""
SHARED = "shared"
"""In an object store, which has no links, the folder beside the versions that holds the segments' files."""
_SEGMENT = re.compile(r"\d{6}-[0-9a-f]{16}")
MANIFEST, VOCABULARY, STATISTICS = "manifest.json", "vocabulary.parquet", "statistics.json"
REJECTS, FILTERED = "rejects", "filtered"
"""The folders of the records that are in no shard."""
IN_TRAIN = "records_in_train"


class DamagedError(UserError):
    """A dataset's own file is missing or cannot be read. The message says how to repair it."""

    code = "damaged"


class Stored(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Input(Stored):
    path: str
    bytes: int
    sha256: str
    split: str
    source: str = Field(default="", exclude_if=lambda name: not name)
    snapshot: str = Field(default="", exclude_if=lambda name: not name)
    segment: int | None = Field(default=None, exclude_if=lambda number: number is None)
    modified: float | None = Field(default=None, exclude_if=lambda time: time is None)
    """With `bytes`, it lets a run that appends take the file as unchanged without reading it."""


class Segment(Stored):
    """With `output.append`: an input file or several small ones, whose shards later versions keep as they are."""

    number: int
    """Its place among the segments, by when its files first came."""
    version: str
    """The version that wrote it."""
    content: str
    """A hash of its files."""
    verdicts: str
    """A hash of what comparing with all other records found out about its own."""
    vocabulary_sizes: dict[str, int]
    """As they were when it was written, for `text` and each feature."""

    @property
    def name(self) -> str:
        """It is part of the name of each of its files."""
        return segment_name(self.number, self.version)


def segment_name(number: int, version: str) -> str:
    return f"{number:06}-{version}"


def segment_of(path: str) -> str | None:
    """The name of the segment that a version's file belongs to, if it belongs to one."""
    return found[0] if (found := _SEGMENT.search(posixpath.basename(path))) else None


class SplitCounts(Stored):
    """`tokens` and `oov_tokens` count all of the kept records' tokens, cut off or not, and no special ones."""

    model_config = ConfigDict(extra="allow")  # a task's audit stands under its own name, as `answers` does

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
    records_near_train: int = 0
    empty_records: int = 0
    unlabelled_records: int = 0
    tokens_unknown_to_parent: int = 0
    filtered: dict[str, int] = {}
    """How many records each cleaning step left out."""
    quality: dict[str, int] = {}
    """How many of those each rule of `clean.quality` left out."""
    sources: dict[str, int] = {}
    """The tokens of each source, or of each pattern of `input.weights`, with their copies."""
    source_records: dict[str, int] = {}
    """The kept records of each of those, without their copies."""
    answers: dict[str, int] | None = None

    @property
    def oov_rate(self) -> float:
        return self.oov_tokens / (self.tokens or 1)

    @property
    def truncated_rate(self) -> float:
        return self.truncated_rows / (self.rows or 1)

    @property
    def unknown_to_parent_rate(self) -> float:
        return self.tokens_unknown_to_parent / (self.tokens or 1)

    @classmethod
    def total(cls, splits: Iterable["SplitCounts"]) -> "SplitCounts":
        """The sum of these splits' counts, without any audit."""
        splits = list(splits)
        numbers = [name for name, field in cls.model_fields.items() if field.annotation is int]
        filtered = sum((Counter(split.filtered) for split in splits), Counter[str]())
        return cls.model_validate(
            {name: sum(getattr(each, name) for each in splits) for name in numbers} | {"filtered": filtered}
        )


class Manifest(Stored):
    """All about one version. `request` is a hash of the input and settings without the parent, which tells a rerun."""

    model_config = ConfigDict(extra="allow")  # each feature has two sizes, named as the target's are

    format_version: int = 1
    name: str
    version: str
    request: str
    parent: str | None
    created: str
    date: str | None = None
    """The day that it was built for, if the run had one."""
    config: dict[str, Any]
    preprocessor: Preprocessor
    """What the config was compiled into, with its lengths as numbers. It is all that the encoder needs."""
    libraries: dict[str, str]
    inputs: list[Input]
    vocabulary_size: int
    embedding_size: int
    pad_value: int
    max_length: int | None
    label_type: LabelType | None
    label_names: list[str] | None
    columns: dict[str, str]
    arrow_schema: str
    splits: dict[str, SplitCounts]
    warnings: list[str]
    files: list[StoredFile]
    requested: dict[str, Any]
    """The settings that the user gave."""
    inherited_labels: Labels | None = None
    """The parent's labels, so that even a version without labels can hand them on."""
    needs_parent_for_labels: bool = Field(default=False, exclude=True)
    """Whether it has no labels and was stored without its parent's, so that only an ancestor can tell the classes."""
    parent_vocabulary_size: int | None = None
    target_vocabulary_size: int | None = None
    parent_target_vocabulary_size: int | None = None
    tokenizer_notes: list[str] = []
    """Why a tokenizer.json is not written, or does not give the rows' ids by itself."""
    missing_values: dict[str, int] = {}
    """The number that stands for a missing value in an integer column, where -1 is a real one."""
    files_read: dict[str, str] = {}
    """The hash of each file that the user's functions read, by its path."""
    working_folders: list[str] = []
    """The folders in which they looked for those."""
    is_accepted: bool = False
    """Whether a person published it in spite of the default gates."""
    forgets: bool = False
    """Whether it was built with `vocabulary.forget`, whose names are stored nowhere."""
    segments: list[Segment] = []
    settings_id: str | None = None
    """With `output.append`: a hash of all but the input that decides a segment's files."""

    @classmethod
    def read(cls, folder: str, checks_config: bool = True) -> "Manifest":
        """Serving does without `checks_config`, which imports every part of the job."""
        path = storage.join(folder, MANIFEST)
        data = storage.read(path)
        if (stated := re.search(rb'"format_version":\s*(\d+)', data)) and int(stated[1]) > FORMAT_VERSION:
            raise UserError(f"{folder} has format version {int(stated[1])}, newer than this malmoi; upgrade malmoi")
        with _explaining_damage(path):
            manifest = cls.model_validate(migrate_manifest(json.loads(data), storage.join(folder, STATISTICS)))
            # Any part that would raise an error when it is first used raises it now.
            if not (
                manifest.arrow.names and manifest.file(VOCABULARY) and manifest.splits and manifest.config["input"]
            ):
                raise ValueError("it lists no split or column")
        if checks_config:
            _ = manifest.settings
        return manifest

    @property
    def labels(self) -> Labels | None:
        """The labels that a child takes over: this version's own, or else those that it inherited."""
        if self.label_type:
            return Labels(type=self.label_type, names=self.label_names)
        return self.inherited_labels

    @cached_property
    def settings(self) -> "Config":
        """`config` as a model."""
        from ..config.model import Config

        with _explaining_damage(f"the {MANIFEST} of {self.version}"):
            return Config.from_stored(self.config)

    @property
    def arrow(self) -> pa.Schema:
        """The shards' columns."""
        return schema_from_hex(self.arrow_schema)

    @property
    def row_columns(self) -> list[Column]:
        """The columns that its rows can have. Packed rows without `seq_lengths` have a mask instead."""
        columns = self.preprocessor.task.shard_columns
        return [each for each in columns if each != SEQ_LENGTHS or each.name in self.columns]

    def vocabulary_size_of(self, name: str, in_parent: bool = False) -> int | None:
        """The number of ids that `text` or a feature can have; None if there is no such feature, or parent."""
        return getattr(self, vocabulary_size_key(name, in_parent), None)

    def describe(self) -> str:
        """A few lines on the version, for a notebook or a prompt."""
        length = f"length {self.max_length:,}" if self.max_length else "any length"
        kind = self.preprocessor.encoder.tokenizer.kind
        ids = f"{kind}, {self.vocabulary_size:,} ids, {length}" if self.vocabulary_size else "cleaned text"
        lines = [f"{self.name}@{self.version}: {ids}"]
        for split, each in self.splits.items():
            lost = {"filtered": each.records_filtered, "rejected": each.records_rejected}
            notes = "".join(f", {count:,} records {how}" for how, count in lost.items() if count)
            tokens = f", {each.tokens:,} tokens ({each.oov_rate:.1%} unknown)" * bool(self.vocabulary_size)
            lines.append(f"{split}: {each.rows:,} rows{tokens}{notes}")
        lines.append(f"columns: {', '.join(self.columns)}")
        if names := self.label_names:
            lines.append(f"classes: {', '.join(names[:10])}{', ...' * (len(names) > 10)}")
        return "\n  ".join(lines)

    @property
    def has_shared_files(self) -> bool:
        return self.format_version > 1

    def relative_path(self, path: str) -> str:
        """Where one of its files lies, seen from its folder."""
        return f"../{SHARED}/{path}" if self.has_shared_files and segment_of(path) else path

    def locate(self, folder: str, path: str) -> str:
        """Where one of its files lies, given its folder."""
        return storage.join(shared_folder(folder) if self.has_shared_files and segment_of(path) else folder, path)

    def absent_files(self, folder: str) -> list[str]:
        """The paths of those of its files that are missing, or have another size."""
        sizes = self.sizes_found(folder)
        return [file.path for file in self.files if sizes.get(self.locate(folder, file.path)) != file.bytes]

    def sizes_found(self, folder: str) -> dict[str, int]:
        """The size of each file in its folder, and in any shared one."""
        folders = [folder, shared_folder(folder)] if self.has_shared_files else [folder]
        return {file.path: file.size for each in folders for file in storage.list_files(each)}

    def file(self, path: str) -> StoredFile:
        return {file.path: file for file in self.files}[path]

    def shards(self, split: str, kind: str = "parquet") -> list[StoredFile]:
        return [file for file in self.files if file.path.startswith(f"{kind}/{split}-")]


def shared_folder(version_folder: str) -> str:
    return storage.join(posixpath.dirname(version_folder), SHARED)


@contextmanager
def _explaining_damage(file: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OSError, pa.ArrowException) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else f"{error!r}"[:100]
        if unknown := re.search(r"unknown setting (\w+)", cause):
            raise DamagedError(
                f"{file} has the setting {unknown[1]}, which this malmoi lacks; upgrade malmoi"
            ) from None
        raise DamagedError(f"{file} is damaged ({cause}); run its config on its input to build it again") from None


def vocabulary_size_key(name: str, in_parent: bool = False) -> str:
    return "parent_" * in_parent + TextField(name).column("vocabulary_size")
