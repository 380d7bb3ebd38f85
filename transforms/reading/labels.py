"""Label cells: checked as they are read, given a type once all are known, and then turned into numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from ..batches.arrays import Array, rows_of, to_numpy, unnest
from ..batches.columns import LABEL
from ..errors import UserError
from .corpus import CorpusSettings, LabelType
from .parsed import Parsed

MAX_CLASSES, MAX_SEVERAL_LABELS = 100_000, 1_000
_NUMBERS_REMEMBERED = 2_000
_DIGITS = r"^[+-]?[0-9]+$"
_WHOLE = r"^[+-]?[0-9]+(\.0*)?$"  # pandas writes whole numbers as 1.0 once a cell is empty
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_LARGEST_EXACT_FLOAT32 = 2**24
_WIDEST_FIRST: tuple[LabelType, ...] = ("class", "float", "int")


class LabelCensus(BaseModel):
    """The labels of some batches."""

    model_config = ConfigDict(defer_build=True)

    narrowest: LabelType | None = None
    """The narrowest type that fits every cell; None if there is none."""
    are_whole: bool = True
    values: list[str] = []
    """The distinct cells; only some, unless `is_complete`."""
    is_complete: bool = True

    @classmethod
    def merge(cls, parts: Sequence["LabelCensus"]) -> "LabelCensus":
        types = {part.narrowest for part in parts}
        narrowest = next((each for each in _WIDEST_FIRST if each in types), None)
        values = list(dict.fromkeys(value for part in parts for value in part.values))
        return cls(
            narrowest=narrowest,
            are_whole=all(part.are_whole for part in parts),
            values=_remembered(values, narrowest, MAX_CLASSES),
            is_complete=len(values) <= MAX_CLASSES and all(part.is_complete for part in parts),
        )


class Labels(BaseModel):
    """How label cells become numbers. All splits share it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    type: LabelType
    names: list[str] | None = None

    def misfits(self, cells: pa.StringArray) -> Array:
        """Whether each cell is a number that the type cannot hold, as 1e39 is for a float32."""
        return ~_fits(cells, self.type)

    def encode(self, cells: pa.Array) -> pa.Array:
        """Several labels become a vector, which is NaN where they are missing. Tags stay a list, by their ids."""
        if pa.types.is_list(cells.type):
            names, (bounds, values) = pa.array(self.names, pa.string()), unnest(cells)
            ids = pc.index_in(values, names)
            if self.type == "class":
                tags = pa.DictionaryArray.from_arrays(ids, names)
                return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), tags, mask=cells.is_null())
            vectors = np.zeros((len(cells), len(names)), np.float32)
            vectors[rows_of(np.diff(bounds)), to_numpy(ids)] = 1
            vectors[to_numpy(cells.is_null())] = np.nan
            return pa.FixedSizeListArray.from_arrays(vectors.ravel(), len(names))
        if self.type == "class":
            return pc.index_in(cells, pa.array(self.names, pa.string())).cast(pa.int64())
        if self.type == "int":
            return pc.replace_substring_regex(cells, r"^\+|\.0*$", "").cast(pa.int64())
        return pc.utf8_ltrim(cells, "+").cast(pa.float32())


def check_labels(parsed: Parsed, settings: CorpusSettings) -> None:
    """Trim the cells, take an empty one as missing, and reject those that the settings rule out."""
    if LABEL not in parsed.columns:
        return
    cells = pc.utf8_trim_whitespace(parsed.columns[LABEL])
    cells = parsed.columns[LABEL] = pc.if_else(pc.equal(cells, ""), None, cells)
    if settings.label_names is not None:
        fits, rule = pc.is_in(cells, pa.array(settings.label_names, pa.string())), "is not in input.label_names"
        bad = to_numpy(cells.is_valid()) & ~to_numpy(fits)
    else:
        bad, rule = ~_fits(cells, settings.label_type), f"does not fit input.label_type: {settings.label_type}"
    parsed.reject(bad, (f"its label {cell.as_py()!r} {rule}" for cell in cells.filter(pa.array(bad))))


def take_census(cells: pa.Array, settings: CorpusSettings) -> LabelCensus:
    are_lists = pa.types.is_list(cells.type)
    values = pc.unique(cells.flatten() if are_lists else cells).drop_null()
    if not len(values):
        return LabelCensus()
    if are_lists:
        return LabelCensus(
            narrowest="class", values=values[:MAX_CLASSES].to_pylist(), is_complete=len(values) <= MAX_CLASSES
        )
    are_digits, are_whole = _matches(values, _DIGITS), _fits(values, "int")
    narrowest: LabelType
    if not _matches(values, _NUMBER).all() or (are_digits & ~are_whole).any():  # so many digits are a code
        narrowest = "class"
    else:
        narrowest = "int" if are_digits.all() else "float"
    limit = MAX_CLASSES if "class" in (narrowest, settings.label_type) else _NUMBERS_REMEMBERED
    return LabelCensus(
        narrowest=narrowest,
        are_whole=bool(are_whole.all()),
        values=_remembered(values.to_pylist(), narrowest, limit),
        is_complete=len(values) <= limit,
    )


def _remembered(values: list[str], narrowest: LabelType | None, limit: int) -> list[str]:
    """At most `limit` of these distinct cells, among them those that draw a warning."""
    if narrowest != "class" and len(values) > limit:
        values = list(dict.fromkeys([*_same_number(values), *_rounded(values)[:1], *values]))
    return values[:limit]


def decide_labels(census: LabelCensus, settings: CorpusSettings, inherited: Labels | None = None) -> Labels:
    """The type and the classes. Classes that are `inherited` keep their ids, and new ones follow."""
    if not census.narrowest and not inherited and settings.label_names is None:
        key = "input.label" if settings.label else "the task's labels"
        raise UserError(f"no record has a value in {settings.label_columns[0]!r}, for {key}; check that name")
    if settings.has_several_labels or settings.task.labels_words:
        return _decide_listed(census, settings, inherited)
    if (kind := _decide_type(census, settings, inherited)) != "class":
        return Labels(type=kind)
    values = set(census.values)
    if not census.is_complete:
        word = next((value for value in sorted(values) if not re.match(_NUMBER, value)), "")
        raise UserError(
            f"input.label has too many distinct values to be classes, and some are not numbers, such as {word!r}; "
            "check the column, or set input.label_type to float or int to reject those rows"
        )
    return Labels(type="class", names=_order_classes(sorted(values), settings, inherited))


def _decide_listed(census: LabelCensus, settings: CorpusSettings, inherited: Labels | None) -> Labels:
    """The classes of several labels, or of tags. Numbers are sorted as numbers, and 0/1 columns stay in their order."""
    kind: LabelType = "multi" if settings.has_several_labels else "class"
    if inherited and inherited.type != kind:
        raise UserError(f"the labels are of type {kind}, but the parent's are {inherited.type}")
    seen = sorted({*census.values, *settings.task.more_labels(census.values)})
    seen = sorted(seen, key=int) if all(map(str.isdecimal, seen)) else seen
    names = _order_classes(list(settings.label) if isinstance(settings.label, tuple) else seen, settings, inherited)
    most = MAX_SEVERAL_LABELS if settings.has_several_labels else MAX_CLASSES
    if len(names) > most or not census.is_complete:
        raise UserError(
            f"{settings.label_columns[0]!r} holds more than {most:,} classes, which is the limit; check the column"
        )
    return Labels(type=kind, names=names)


def _order_classes(seen: list[str], settings: CorpusSettings, inherited: Labels | None) -> list[str]:
    old = (inherited.names or []) if inherited else []
    names = list(settings.label_names or dict.fromkeys([*old, *seen]))
    if names[: len(old)] != old:
        raise UserError(f"input.label_names would move the parent's class ids; start the list with {old}")
    return names


def label_warnings(labels: Labels, census: LabelCensus, settings: CorpusSettings) -> Iterator[str]:
    """Warnings about labels that are probably not read as they were meant."""
    is_chosen = bool(settings.label_type or settings.label_names)
    if labels.names is not None:
        is_single = labels.type == "class" and not settings.task.labels_words
        yield from _class_warnings(labels.names) if is_single and labels.names and not is_chosen else ()
        if settings.task.labels_words and not is_chosen and labels.names and all(map(str.isdecimal, labels.names)):
            yield "the tags are numbers, so each word counts as an entity; list the tags' names in input.label_names"
        return
    if not is_chosen and (twins := _same_number(census.values)):
        yield (
            f"the labels {twins[0]!r} and {twins[1]!r} are read as one number; set input.label_type to class to keep "
            f"them apart, or to {labels.type} to confirm"
        )
    if labels.type == "float" and (rounded := _rounded(census.values)):
        yield f"the label {rounded[0]!r} loses digits as a float32; set input.label_type to int or class to keep them"


def _decide_type(census: LabelCensus, settings: CorpusSettings, inherited: Labels | None) -> LabelType:
    narrowest = census.narrowest or "int"
    chosen: LabelType | None = "class" if settings.label_names is not None else settings.label_type
    if not inherited or inherited.type == (chosen or narrowest):
        return chosen or narrowest
    holds_them = {"class": True, "float": narrowest == "int", "int": census.are_whole, "multi": False}
    if chosen or not holds_them[inherited.type]:
        raise UserError(
            f"the labels are of type {chosen or narrowest}, but the parent's are {inherited.type}; set input.label_type"
        )
    return inherited.type


def _class_warnings(names: list[str]) -> Iterator[str]:
    words = [name for name in names if not re.match(_NUMBER, name)]
    spellings = Counter(map(_plain_spelling, names))
    if not words and len(longest := max(names, key=len)) > 18:
        yield f"labels are read as classes because {longest!r} is past an int64; set input.label_type to decide"
    elif words and (len(words) < len(names) or all(re.fullmatch(r"[-+\d.,% ]+", word) for word in words)):
        yield f"labels are read as classes because {words[0]!r} is not a number; set input.label_type to decide"
    elif twins := [name for name in names if spellings[_plain_spelling(name)] > 1]:
        yield f"the classes {twins[:6]} differ only in spelling; mend the labels, or list them in input.label_names"


def _same_number(values: list[str]) -> list[str]:
    """The first two of these distinct cells that spell one number, as 1.1 and 1.10 do; or none."""
    first: dict[object, str] = {}
    for value in values:
        number = Decimal(value) if re.match(_WHOLE, value) else float(value)
        if first.setdefault(number, value) != value:
            return [first[number], value]
    return []


def _rounded(values: list[str]) -> list[str]:
    """The whole numbers among these that a float32 does not hold exactly."""
    large = (value for value in values if re.match(_WHOLE, value) and _LARGEST_EXACT_FLOAT32 < abs(float(value)) < 1e38)
    return [value for value in large if Decimal(float(np.float32(value))) != Decimal(value)]


def _plain_spelling(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _matches(cells: pa.StringArray, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(cells, pattern).fill_null(False))


def _fits(cells: pa.StringArray, kind: LabelType | None) -> Array:
    """Whether each cell is missing, or is a value that the type can hold."""
    if kind not in ("int", "float"):
        return np.ones(len(cells), bool)
    fits = _matches(cells, _WHOLE if kind == "int" else _NUMBER).copy()
    if kind == "float":
        fits[fits] = np.isfinite(to_numpy(pc.utf8_ltrim(cells.filter(pa.array(fits)), "+").cast(pa.float32())))
    else:
        long = fits & (to_numpy(pc.binary_length(cells).fill_null(0)) > 18)
        fits[long] = [-(2**63) <= Decimal(cell) < 2**63 for cell in cells.filter(pa.array(long)).to_pylist()]
    return np.asarray(fits | to_numpy(cells.is_null()))
