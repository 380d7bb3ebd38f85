"""Label cells: checked as they are read, typed once all are known, then turned into numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from ..batches.arrays import Array, to_numpy
from ..batches.columns import LABEL
from ..errors import UserError
from .corpus import CorpusSettings, LabelType
from .parsed import Parsed

MAX_CLASSES = 100_000
_NUMBERS_REMEMBERED = 2_000
_PATTERNS = {"int": r"^[+-]?\d{1,18}$", "float": r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"}


class LabelCensus(BaseModel):
    """The labels of one batch. `values` is None where they are too many to be classes."""

    model_config = ConfigDict(defer_build=True)

    narrowest: LabelType | None = None
    values: list[str] | None = []


class Labels(BaseModel):
    """How label cells become numbers. All splits share it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    type: LabelType
    names: list[str] | None = None

    def encode(self, cells: pa.StringArray) -> pa.Array:
        if self.type == "class":
            return pc.index_in(cells, pa.array(self.names, pa.string())).cast(pa.int64())
        return pc.utf8_ltrim(cells, "+").cast(pa.int64() if self.type == "int" else pa.float32())


def check_labels(parsed: Parsed, settings: CorpusSettings) -> None:
    """Trim the cells, take an empty one as missing, and reject those that the settings rule out."""
    if LABEL not in parsed.columns:
        return
    cells = pc.utf8_trim_whitespace(parsed.columns[LABEL])
    cells = parsed.columns[LABEL] = pc.if_else(pc.equal(cells, ""), None, cells)
    if settings.label_names is not None:
        fits, rule = pc.is_in(cells, pa.array(settings.label_names, pa.string())), "is not in input.label_names"
        bad = to_numpy(cells.is_valid()) & ~to_numpy(fits)
    elif settings.label_type in _PATTERNS:
        bad, rule = ~_fits(cells, settings.label_type), f"does not fit input.label_type: {settings.label_type}"
    else:
        return
    parsed.reject(bad, [f"its label {cell!r} {rule}" for cell in cells.filter(pa.array(bad)).to_pylist()])


def take_census(cells: pa.StringArray, settings: CorpusSettings) -> LabelCensus:
    values = pc.unique(cells).drop_null()
    if not len(values):
        return LabelCensus()
    narrowest: LabelType = "int" if _fits(values, "int").all() else "float" if _fits(values, "float").all() else "class"
    limit = MAX_CLASSES if "class" in (narrowest, settings.label_type) else _NUMBERS_REMEMBERED
    return LabelCensus(narrowest=narrowest, values=values.to_pylist() if len(values) <= limit else None)


def decide_labels(censuses: Iterable[LabelCensus], settings: CorpusSettings, inherited: Labels | None = None) -> Labels:
    """The type and the classes. Classes that are `inherited` keep their ids, and new ones follow."""
    seen = [census for census in censuses if census.narrowest]
    if not seen and not inherited and settings.label_names is None:
        raise UserError(f"no record has a value for input.label ({settings.label!r}); check the name")
    found = {census.narrowest for census in seen}
    narrowest: LabelType = "class" if "class" in found else "float" if "float" in found else "int"
    kind: LabelType = "class" if settings.label_names is not None else settings.label_type or narrowest
    if inherited and inherited.type != kind:
        if settings.label_type or settings.label_names or inherited.type == "int" or kind == "class":
            raise UserError(
                f"the labels are of type {kind}, but the parent's are {inherited.type}; set input.label_type"
            )
        kind = inherited.type
    if kind != "class":
        return Labels(type=kind)
    values = {value for census in seen for value in census.values or ()}
    if len(values) > MAX_CLASSES or any(census.values is None for census in seen):
        word = next((value for value in sorted(values) if not re.match(_PATTERNS["float"], value)), "")
        raise UserError(
            f"input.label has too many distinct values to be classes, and some are not numbers, such as {word!r}; "
            "check the column, or set input.label_type to float or int to reject those rows"
        )
    old = (inherited.names or []) if inherited else []
    names = list(settings.label_names or [*old, *sorted(values.difference(old))])
    if names[: len(old)] != old:
        raise UserError(f"input.label_names would move the parent's class ids; start the list with {old}")
    return Labels(type="class", names=names)


def label_warnings(labels: Labels, settings: CorpusSettings) -> list[str]:
    """Warnings about classes that are probably not meant as classes."""
    if not labels.names or settings.label_type or settings.label_names:
        return []
    words = [name for name in labels.names if not re.match(_PATTERNS["float"], name)]
    if len(words) < len(labels.names) or all(re.fullmatch(r"[-+\d.,% ]+", word) for word in words):
        return [f"labels are read as classes because {words[0]!r} is not a number; set input.label_type to decide"]
    spellings = Counter(map(_plain_spelling, labels.names))
    if twins := [name for name in labels.names if spellings[_plain_spelling(name)] > 1]:
        return [f"the classes {twins[:6]} differ only in spelling; mend the labels, or list them in input.label_names"]
    return []


def _plain_spelling(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _fits(cells: pa.StringArray, kind: str) -> Array:
    return np.asarray(to_numpy(pc.match_substring_regex(cells, _PATTERNS[kind]).fill_null(True)))
