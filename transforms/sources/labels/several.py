"""Several labels for a record: from a list, from names between commas, or from columns of 0 and 1."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress

import pyarrow as pa

from ...core.columns import LABEL, LINE
from ...tasks.cells import parse_list, to_class_names
from ..columns import label_cells
from ..source import Source
from .cells import NEVER_A_CLASS, SELDOM_A_CLASS

_ANSWERS = dict.fromkeys(("1", "1.0", "true"), True) | dict.fromkeys(("0", "0.0", "false", ""), False)

_FLAG = re.compile(r"(?P<set>1|1\.0|True)|0|0\.0|False")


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
