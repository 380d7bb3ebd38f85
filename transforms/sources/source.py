"""What a source is, and the registry of sources."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Discriminator, Field, SerializeAsAny, Tag, model_validator

from ..cleaning.cleaner import Cleaner
from ..core.columns import BENCHMARK, LABELS, TRAIN
from ..settings import Integer, IsDerived, IsVerbatim, Names, Part, Registry, Settings, one_of
from ..tasks.task import Task
from .fields.parsing import SqlCondition, condition_of, is_template, template_of
from .files.file_ranges import Scan, Scanner
from .files.input_file import InputFile
from .formats import FORMATS

if TYPE_CHECKING:
    from .format import Format

# The first that has a key of its own in the `input` section is chosen, or else the last.
SOURCES = Registry["Source"](
    __package__,
    sql="sql:Sql",
    files="files.scanning:Files",
)
Share = Annotated[float, Field(strict=True)]
Weight = Annotated[float, Field(ge=0, le=100)]
FOLD = "fold"


class Cut(Settings):
    """A split that is cut from train: a fraction of each class, or the records for which a condition holds."""

    share: float | None = None
    stratify: str | None = None
    where: SqlCondition | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.share is None) == (self.where is None) or (self.where and self.stratify):
            raise ValueError("a split is either {share: 0.1, stratify: COLUMN} or {where: CONDITION}")
        return self


_Split = Annotated[
    Annotated[Cut, Tag("cut")] | Annotated[Share | Names, Tag("plain")],
    Discriminator(lambda split: "cut" if isinstance(split, dict | Cut) else "plain"),
]


class Source(Part):
    """A member of `SOURCES`: where records come from, how they are parsed, and the task that they are read for.

    One worker scans each of its parts, and then all parse them.
    """

    paths: Names = ()
    splits: dict[str, _Split] = {}
    split_by: str | None = None
    split_seed: Annotated[Integer, Field(ge=0, lt=2**64)] | None = None
    folds: Annotated[Integer, Field(ge=2, le=1000)] | None = None
    weights: dict[str, Weight] = {}
    where: Annotated[SqlCondition | None, IsVerbatim()] = None
    format: Annotated[str | None, one_of(FORMATS)] = None
    keep: Names = Field(default=(), description="copied to the output")
    task: Annotated[SerializeAsAny[Task], IsDerived()]
    format_keys: Annotated[dict[str, Any], IsDerived()] = {}
    """Those keys of the formats that are not at their defaults."""

    title: Annotated[str, IsDerived()] = ""
    """Its name in `input.sources`, which also gives it the next three."""
    split: Annotated[str, IsDerived()] = TRAIN
    weight: Annotated[float, IsDerived()] = 1.0
    cleaner: Annotated[Cleaner, IsDerived()] = Cleaner.model_construct()
    folder_columns: Annotated[tuple[str, ...], IsDerived()] = ()
    """The named columns that the file at hand may lack, as its partition folders have them."""

    reads_files: ClassVar[bool] = False

    @property
    def members(self) -> dict[str, "Source"]:
        """The sources that it is made of, by their titles."""
        return {self.title: self}

    @property
    def libraries(self) -> tuple[str, ...]:
        """The packages whose versions can change its records."""
        return ("duckdb",) * bool(self.where or self.conditions) + ("jinja2",) * bool(self.templates)

    def replaced(self, **changes: Any) -> Self:
        """A copy with some new values, which are not validated."""
        return self.model_construct(**{key: getattr(self, key) for key in type(self).model_fields} | changes)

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
        splits = {self.split: self.paths, **self.splits} if self.paths else self.splits
        return {name: patterns for name, patterns in splits.items() if isinstance(patterns, tuple)}

    @property
    def shares(self) -> dict[str, float]:
        """The fraction of train's records that each split without files gets."""
        shares = {name: each.share if isinstance(each, Cut) else each for name, each in self.splits.items()}
        return {name: share for name, share in shares.items() if isinstance(share, float)}

    @property
    def conditions(self) -> dict[str, str]:
        """The condition of each split that takes train's records by one."""
        return {name: each.where for name, each in self.splits.items() if isinstance(each, Cut) and each.where}

    @property
    def cuts(self) -> dict[str, float | Cut]:
        """The splits that are cut from train, in either way."""
        return {name: each for name, each in self.splits.items() if not isinstance(each, tuple)}

    @property
    def stratify(self) -> str | None:
        """The column in each of whose values the fractions are cut."""
        return next((each.stratify for each in self.splits.values() if isinstance(each, Cut) and each.stratify), None)

    @property
    def stratifies_by_label(self) -> bool:
        return isinstance(self.task.label, str) and self.stratify in (self.task.label, LABELS.name)

    @property
    def templates(self) -> list[str]:
        """Those of its texts that are templates, and no columns."""
        texts = [*self.task.text_fields.values(), *self.task.label_columns, *self.task.optional_cells.values()]
        names = [name for each in [*texts, self.split_by or ""] for name in ([each] if isinstance(each, str) else each)]
        return list(filter(is_template, names))

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that its templates, conditions and stratified splits read."""
        conditions = filter(None, [self.where, *self.conditions.values()])
        parsed = [
            *(template_of(each).fields for each in self.templates),
            *(condition_of(each).fields for each in conditions),
        ]
        strata = [self.stratify] if self.stratify and not self.stratifies_by_label else []
        return tuple(dict.fromkeys([*(name for each in parsed for name in each), *strata]))

    @property
    def is_weighted(self) -> bool:
        return any(each.weights or each.weight != 1 for each in self.members.values())

    @property
    def split_names(self) -> list[str]:
        names = {*(self.files if self.reads_files else [self.split]), *self.cuts}
        return sorted(names, key=lambda name: (name != TRAIN, name))

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in {*self.splits, self.split} - {BENCHMARK}:
            if not re.fullmatch(r"\w+", name) or name == "all":  # as Hugging Face datasets demands
                raise ValueError(f"splits: {name!r} cannot name a split; use letters, digits and _, and not 'all'")
        if self.paths and TRAIN in self.splits:
            raise ValueError("paths and splits.train both name the training files; keep one")
        if self.cuts and self.files and TRAIN not in self.files:
            raise ValueError("splits: fractions and conditions are cut from train, so train needs paths")
        if self.shares and (min(self.shares.values()) <= 0 or sum(self.shares.values()) >= 1):
            raise ValueError("splits: each fraction must be above 0, and together below 1; the rest stays in train")
        if self.split_by and not (self.shares or self.folds):
            raise ValueError("split_by applies to fractions, and splits has none; add one, such as validation: 0.1")
        if self.split_seed is not None and not (self.shares or self.folds):
            raise ValueError("split_seed applies to fractions and folds, and there are none; remove it")
        if len({each.stratify for each in self.splits.values() if isinstance(each, Cut)} - {None}) > 1:
            raise ValueError("splits: all fractions are cut together, so they are stratified by the same column")
        if self.stratify and self.split_by:
            raise ValueError("a group of split_by may hold several classes, so it cannot be stratified; keep one")
        if self.folds and FOLD in self.keep:
            raise ValueError(f"folds adds the column {FOLD}, so the input's cannot be kept")
        if any(map(is_template, self.keep)):
            raise ValueError("keep names columns, and takes no template")
        _ = self.fields  # parses the templates
        if len(set(self.keep)) < len(self.keep):
            raise ValueError("keep holds a name twice")
        return self
