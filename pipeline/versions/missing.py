"""The number that stands for a missing integer, where a reader has no null."""

from collections.abc import Collection

import pyarrow as pa

USUAL_NUMBERS = (-1, -100)


def first_free_number(taken: Collection[int], kind: pa.DataType) -> int:
    """The first of the usual numbers that is no real value of a column; failing these, the least of its type."""
    return next((number for number in USUAL_NUMBERS if number not in taken), -(1 << (int(kind.bit_width) - 1)))
