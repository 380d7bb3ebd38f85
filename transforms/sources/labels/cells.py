"""What a label's cell holds, be it a number, a class or a missing label, and turning the cells into numbers."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core.arrays import Array, rows_of, to_numpy, unnest
from ...core.columns import LABEL, LINE
from ...tasks.cells import parse_list, to_class_names
from ...tasks.task import Labels, LabelType, Task
from ..columns import label_cells
from ..parsed import Parsed
from ..source import Source

DIGITS = r"^[+-]?[0-9]+$"
WHOLE = r"^[+-]?[0-9]+(\.0*)?$"  # pandas writes whole numbers as 1.0 once a cell is empty
NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,4})?$"

NEVER_A_CLASS = {"nan", "<na>", r"\n", "#n/a", "#value!", "#ref!", "#div/0!", "#name?", "#num!", "#null!"}
"""How pandas, databases and spreadsheets write a missing value, in lowercase."""
SELDOM_A_CLASS = {"na", "n/a", "n.a.", "null"}
PLACEHOLDERS = {"-", "?", "."}
MISSING = NEVER_A_CLASS | SELDOM_A_CLASS | PLACEHOLDERS | {"none"}
"""All that stands for a missing value among numbers."""
_ANSWERS = dict.fromkeys(("1", "1.0", "true"), True) | dict.fromkeys(("0", "0.0", "false", ""), False)

_FLAG = re.compile(r"(?P<set>1|1\.0|True)|0|0\.0|False")


def class_key(name: str) -> str:
    """What the spellings of one class have in common, as `pos` and `Pos` do, or `1` and `1.0`."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0$|(?<=\w)\.$", r"\1", key)


def class_ids(cells: pa.StringArray, names: Sequence[str]) -> pa.Int32Array:
    """Each cell's index in `names`: of its own spelling, or else of another. Null if it has none."""
    ids = {class_key(name): index for index, name in reversed(list(enumerate(names)))}
    exact, distinct = {name: index for index, name in enumerate(names)}, pc.unique(cells).drop_null()
    found = [exact.get(cell, ids.get(class_key(cell))) for cell in distinct.to_pylist()]
    return pa.array(found, pa.int32()).take(pc.index_in(cells, distinct))


def without_missing(cells: pa.StringArray) -> pa.StringArray:
    """The cells of a column of numbers, with null for `NA` and the like."""
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(sorted(MISSING))), None, cells)


def check_labels(parsed: Parsed, task: Task) -> None:
    """Trim the cells, take an empty one as missing, and reject those that the settings rule out."""
    if LABEL not in parsed.columns:
        return
    cells = pc.utf8_trim_whitespace(parsed.columns[LABEL])
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if task.label_names is not None:
        is_known = class_ids(cells, task.label_names).is_valid()
        cells = pc.if_else(is_known, cells, without_missing(cells))
        bad, rule = to_numpy(cells.is_valid()) & ~to_numpy(is_known), "is not in input.label_names"
    else:
        cells = (
            _without_commas(without_missing(cells), kind) if (kind := task.label_type) in ("int", "float") else cells
        )
        bad, rule = ~fits(cells, kind), f"does not fit input.label_type: {kind}"
    parsed.columns[LABEL] = cells
    parsed.reject(bad, (f"its label {cell.as_py()!r} {rule}" for cell in cells.filter(pa.array(bad))))


def matches(cells: pa.StringArray, pattern: str) -> Array:
    return to_numpy(pc.match_substring_regex(cells, pattern).fill_null(False))


def fits(cells: pa.StringArray, kind: LabelType | None) -> Array:
    """Whether each cell is null, or is a value that the type can hold."""
    if kind not in ("int", "float"):
        return np.ones(len(cells), bool)
    fitting = matches(cells, WHOLE if kind == "int" else NUMBER).copy()
    if kind == "float":
        fitting[fitting] = np.isfinite(to_numpy(pc.utf8_ltrim(cells.filter(pa.array(fitting)), "+").cast(pa.float32())))
    else:
        long = fitting & (to_numpy(pc.binary_length(cells).fill_null(0)) > 18)
        fitting[long] = [-(2**63) <= Decimal(cell) < 2**63 for cell in cells.filter(pa.array(long)).to_pylist()]
    return np.asarray(fitting | to_numpy(cells.is_null()))


def _without_commas(cells: pa.StringArray, kind: LabelType | None) -> pa.StringArray:
    """A comma groups an integer's thousands, or is a float's point. A float such as `1,500` could be either."""
    is_grouped = pa.array(matches(cells, r"^[+-]?[1-9][0-9]{0,2}(,[0-9]{3})+$"))
    if kind == "int":
        return pc.if_else(is_grouped, pc.replace_substring(cells, ",", ""), cells)
    return pc.if_else(is_grouped, cells, pc.replace_substring_regex(cells, r"^([+-]?[0-9]+),([0-9]+)$", r"\1.\2"))


def misfits(cells: pa.Array, labels: Labels) -> Array:
    """Whether each cell is a number that the type cannot hold, as 1e39 is for a float32."""
    return ~fits(without_missing(cells) if labels.names is None else cells, labels.type)


def encode_labels(cells: pa.Array, labels: Labels) -> pa.Array:
    """The column `labels`. Several become a vector, which is NaN where they are missing. Tags stay a list, of ids."""
    if labels.names is None:
        numbers = pc.utf8_ltrim(without_missing(cells), "+")
        if labels.type == "int":
            return pc.replace_substring_regex(numbers, r"\.0*$", "").cast(pa.int64())
        return numbers.cast(pa.float32())
    if not pa.types.is_list(cells.type):
        return class_ids(cells, labels.names).cast(pa.int64())
    row_splits, values = unnest(cells)
    ids = class_ids(values, labels.names)
    if labels.type == "class":
        tags = pa.DictionaryArray.from_arrays(ids, pa.array(labels.names, pa.string()))
        return pa.ListArray.from_arrays(pa.array(row_splits, pa.int32()), tags, mask=cells.is_null())
    vectors = np.zeros((len(cells), len(labels.names)), np.float32)
    vectors[rows_of(np.diff(row_splits)), to_numpy(ids)] = 1
    vectors[to_numpy(cells.is_null())] = np.nan
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), len(labels.names))


def read_several_labels(columns: dict[str, pa.Array], source: Source) -> dict[int, str]:
    """Replace the cells by a list of names for each record. Returns the rows to reject, each with the reason."""
    cells = [columns.pop(name, pa.nulls(len(columns[LINE]))).to_pylist() for name in label_cells(source)]
    known = set(source.task.label_names or ())

    @lru_cache(maxsize=10_000)
    def read(row: tuple[str | None, ...]) -> list[str] | None:
        if all(cell is None for cell in row):
            return None
        if isinstance(source.task.label, tuple):
            return [name for name, cell in zip(source.task.label, row, strict=True) if _is_set(name, cell)]
        cell = row[0] or ""
        if cell.strip().lower() in NEVER_A_CLASS | SELDOM_A_CLASS and cell.strip() not in known:
            return None
        if cell.lstrip().startswith("{"):
            raise ValueError("its labels are not a list of names")
        if (items := parse_list(cell)) is None:
            items = re.split("[,;|]", cell.strip().removeprefix("[").removesuffix("]"))
        items = [each for each in items if str(each).strip()]
        if len(flags := [_FLAG.fullmatch(str(each).strip()) for each in items]) > len(set(map(str, items))) and all(
            flags
        ):
            return _read_vector([bool(flag and flag["set"]) for flag in flags], source.task.label_names or ())
        return list(dict.fromkeys(to_class_names(items, source.task.label_names, known)))

    lists, reasons = [], {}
    for index, row in enumerate(zip(*cells, strict=True)):
        try:
            lists.append(read(row))
        except ValueError as error:
            reasons[index] = str(error)
            lists.append(None)
    columns[LABEL] = pa.array(lists, pa.list_(pa.string()))
    return reasons


def _read_vector(flags: list[bool], names: Sequence[str]) -> list[str]:
    """The classes of a list of 0 and 1 with a repeat. Of two classes, [0, 1] could as well be their numbers."""
    if len(flags) < 3:
        raise ValueError("its labels look like a 0 or 1 for each of two classes; give each class a column")
    if len(flags) != len(names):
        raise ValueError(f"its labels are a 0 or 1 for each of {len(flags)} classes; list them in input.label_names")
    return list(compress(names, flags))


def _is_set(name: str, cell: str | None) -> bool:
    if cell is None:
        raise ValueError(f"has no value for {name!r}, which input.label names")
    if (answer := _ANSWERS.get(cell.strip().lower())) is None:
        raise ValueError(f"its {name!r} is {cell!r}, and neither 0 nor 1")
    return answer
