"""Counting the label cells of all batches, so that the driver can choose one type and one list of classes."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from ...core.arrays import to_numpy
from ...tasks.task import Task
from .cells import DIGITS, NEVER_A_CLASS, NUMBER, fits, matches, without_missing

MAX_CLASSES = 100_000
_NUMBERS_REMEMBERED = 2_000


class LabelStats(BaseModel):
    """The label cells of some batches."""

    model_config = ConfigDict(defer_build=True)

    cells: Counter[str] = Counter()
    """How often each stands; only of some, unless `is_complete`."""
    is_complete: bool = True
    kinds: Counter[str] = Counter()
    """How many are `empty`, `words` or `numbers`; and of the numbers, `digits` alone, `fractions` or `too_long`."""

    @classmethod
    def merge(cls, parts: Sequence["LabelStats"]) -> "LabelStats":
        cells, kinds = Counter[str](), Counter[str]()
        for part in parts:
            cells.update(part.cells)
            kinds.update(part.kinds)
        is_complete = len(cells) <= MAX_CLASSES and all(part.is_complete for part in parts)
        return cls(cells=Counter(dict(islice(cells.items(), MAX_CLASSES))), is_complete=is_complete, kinds=kinds)


def count_labels(cells: pa.Array, task: Task) -> LabelStats:
    are_lists = pa.types.is_list(cells.type)
    found = pc.value_counts((cells.flatten() if are_lists else cells).drop_null())
    values, counts = found.field("values"), to_numpy(found.field("counts"))
    is_number, is_digits, is_whole = matches(values, NUMBER), matches(values, DIGITS), fits(values, "int")
    is_missing = to_numpy(without_missing(values).is_null())
    masks = {
        "empty": to_numpy(pc.is_in(pc.utf8_lower(values), pa.array(sorted(NEVER_A_CLASS)))),
        "words": ~is_number & ~is_missing,
        "numbers": is_number,
        "digits": is_digits,
        "fractions": is_number & ~is_whole,
        "too_long": is_digits & ~is_whole,
    }
    kinds = Counter({kind: int(counts[mask].sum()) for kind, mask in masks.items()})
    kinds["empty"] += cells.null_count
    may_be_classes = are_lists or task.label_type == "class" or kinds["words"] or kinds["too_long"]
    limit = MAX_CLASSES if may_be_classes else _NUMBERS_REMEMBERED
    # What decides the type comes first: words, and numbers that are also spelt with a zero in front.
    padded = values.filter(pa.array(matches(values, "^0[0-9]+$")))
    has_zero = to_numpy(pc.is_in(pc.ascii_ltrim(values, "0"), pc.ascii_ltrim(padded, "0")))
    first = np.argsort(is_number & ~has_zero, kind="stable")[:limit]
    remembered = Counter(dict(zip(values.take(first).to_pylist(), counts[first].tolist(), strict=True)))
    return LabelStats(cells=remembered, is_complete=len(values) <= limit, kinds=kinds)
