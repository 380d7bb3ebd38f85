"""Turning label cells into the numbers of the column `labels`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict

from ...core.arrays import Array, rows_of, to_numpy, unnest
from ..corpus import LabelType
from .cells import class_ids, fits, without_missing


class Labels(BaseModel):
    """How label cells become numbers. All splits share it."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    type: LabelType
    names: list[str] | None = None

    def misfits(self, cells: pa.Array) -> Array:
        """Whether each cell is a number that the type cannot hold, as 1e39 is for a float32."""
        return ~fits(without_missing(cells) if self.names is None else cells, self.type)

    def encode(self, cells: pa.Array) -> pa.Array:
        """Several labels become a vector, which is NaN where they are missing. Tags stay a list, by their ids."""
        if self.names is None:
            numbers = pc.utf8_ltrim(without_missing(cells), "+")
            if self.type == "int":
                return pc.replace_substring_regex(numbers, r"\.0*$", "").cast(pa.int64())
            return numbers.cast(pa.float32())
        if not pa.types.is_list(cells.type):
            return class_ids(cells, self.names).cast(pa.int64())
        bounds, values = unnest(cells)
        ids = class_ids(values, self.names)
        if self.type == "class":
            tags = pa.DictionaryArray.from_arrays(ids, pa.array(self.names, pa.string()))
            return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), tags, mask=cells.is_null())
        vectors = np.zeros((len(cells), len(self.names)), np.float32)
        vectors[rows_of(np.diff(bounds)), to_numpy(ids)] = 1
        vectors[to_numpy(cells.is_null())] = np.nan
        return pa.FixedSizeListArray.from_arrays(vectors.ravel(), len(self.names))
