"""What a source is, and the registry of sources."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from ..core.columns import TRAIN
from ..settings import IsDerived, Names, Part, Registry, one_of
from ..tasks.task import Task
from .files.file_ranges import Scan, Scanner
from .files.input_file import InputFile
from .formats import FORMATS

if TYPE_CHECKING:
    from .format import Format

# The first that has a key of its own in the `input` section is chosen, or else the last.
SOURCES = Registry["Source"](
    __package__,
    files="files.scanning:Files",
)
Share = Annotated[float, Field(strict=True)]


class Source(Part):
    """A member of `SOURCES`: where records come from, how they are parsed, and the task that they are read for.

    One worker scans each of its parts, and then all parse them.
    """

    paths: Names = ()
    splits: dict[str, Share | Names] = {}
    split_by: str | None = None
    weights: dict[str, Annotated[float, Field(ge=0, le=100)]] = {}
    format: Annotated[str | None, one_of(FORMATS)] = None
    keep: Names = Field(default=(), description="copied to the output")
    task: Annotated[Task, IsDerived()]
    format_keys: Annotated[dict[str, Any], IsDerived()] = {}
    """Those keys of the formats that are not at their defaults."""

    reads_files: ClassVar[bool] = False

    def list_parts(self, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        """Its parts, in order. `excluded` are the folders that hold output."""
        raise NotImplementedError

    def bundle(self, parts: list[InputFile], chunk_bytes: int) -> list[list[InputFile]]:
        """Group the parts into the work items of a scan."""
        return [[part] for part in parts]

    def scan(self, scanner: Scanner) -> Scan:
        """Hash the scanner's part, and hand its records to the scanner."""
        raise NotImplementedError

    @classmethod
    def own_keys(cls) -> list[str]:
        return [key for key in cls.model_fields if key not in Source.model_fields]

    @cached_property
    def formats(self) -> dict[str, "Format"]:
        """Each format, set up for this source. The section has validated their keys."""
        return {
            name: each.model_construct(name=name, source=self, **self.format_keys) for name, each in FORMATS.items()
        }

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        """The patterns of each split that has files of its own."""
        splits = {TRAIN: self.paths, **self.splits} if self.paths else self.splits
        return {name: patterns for name, patterns in splits.items() if isinstance(patterns, tuple)}

    @property
    def shares(self) -> dict[str, float]:
        """The fraction of train's records that each split without files gets."""
        return {name: share for name, share in self.splits.items() if isinstance(share, float)}

    @property
    def split_names(self) -> list[str]:
        names = {*(self.files if self.reads_files else [TRAIN]), *self.shares}
        return sorted(names, key=lambda name: (name != TRAIN, name))

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in self.splits:
            if not re.fullmatch(r"\w+", name) or name == "all":  # as Hugging Face datasets demands
                raise ValueError(f"splits: {name!r} cannot name a split; use letters, digits and _, and not 'all'")
        if self.paths and TRAIN in self.splits:
            raise ValueError("paths and splits.train both name the training files; keep one")
        if self.shares and self.files and TRAIN not in self.files:
            raise ValueError("splits: fractions are cut from train, so train needs paths")
        if self.shares and (min(self.shares.values()) <= 0 or sum(self.shares.values()) >= 1):
            raise ValueError("splits: each fraction must be above 0, and together below 1; the rest stays in train")
        if self.split_by and not self.shares:
            raise ValueError("split_by applies to fractions, and splits has none; add one, such as validation: 0.1")
        if len(set(self.keep)) < len(self.keep):
            raise ValueError("keep holds a name twice")
        return self
