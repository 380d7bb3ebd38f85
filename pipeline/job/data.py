"""Data from memory or a user's transform. It is written beside the work folders, where all workers can read it."""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from malmoi.transforms import storage
from malmoi.transforms.core.columns import TEXT, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.formats.arrow import HUGGING_FACE

from ..config.model import Config
from ..runners.runner import Runner
from ..versions.folder import scratch_folder
from ..versions.identity import deciding_libraries
from .collecting import collect
from .workspace import occupy


@contextmanager
def as_input(config: Config, data: Any, runner: Runner) -> Iterator[Config]:
    """The config with `data` in place of its files. The copy is removed at the end."""
    splits = data if isinstance(data, Mapping) else {TRAIN: data}
    if not splits or (not {TRAIN, *config.vocabulary.fit_on} & set(splits) and config.counts_tokens):
        raise UserError(f"data: a mapping's keys are splits, and {list(splits)} has no train; give columns as a table")
    folder = scratch_folder(config.output.path, "work", uuid.uuid4().hex)
    paths = {
        str(split): storage.join(folder, f"{split}.{'records' if isinstance(each, beam.PTransform) else 'parquet'}")
        for split, each in splits.items()
    }
    config = config.with_data(paths)
    text = config.chosen_task.text_fields[TEXT]
    with occupy(folder):
        for path, each in zip(paths.values(), splits.values(), strict=True):
            if isinstance(each, beam.PTransform):
                collect(each, path, text if isinstance(text, str) else text[0], runner, deciding_libraries(config))
                continue
            with storage.create(path) as stream:
                try:
                    pq.write_table(
                        _as_table(each, text if isinstance(text, str) else text[0]), pa.PythonFile(stream, "w")
                    )
                except (pa.ArrowException, ValueError, OverflowError) as error:
                    raise UserError(f"data cannot be made into a table: {error}") from None
        try:
            yield config
        except UserError as error:
            error.args = (
                re.sub(rf"{re.escape(folder)}/(\w+)\.(parquet|records(/\d+\.jsonl)?)", r"the data for \1", str(error)),
            )
            raise


def _as_table(data: Any, text: str) -> pa.Table:
    """`text` names the column of a plain list."""
    if hasattr(data, "iloc") and data.ndim == 2:  # Arrow would refuse a whole DataFrame for one mixed column
        return pa.table([_as_array(column) for _, column in data.items()], list(map(str, data.columns)))
    if hasattr(data, "with_format"):  # Hugging Face's
        data = data.with_format("arrow")[:]
    if hasattr(data, "schema") and hasattr(data, "__arrow_c_stream__"):
        table = data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data)
        features = {key: value for key, value in (table.schema.metadata or {}).items() if key == HUGGING_FACE}
        return table.replace_schema_metadata(features or None)
    if isinstance(data, str | bytes | Mapping) or not isinstance(data, Iterable):
        raise UserError(
            "data is a list of strings, a pandas, Polars or Arrow table, a Beam transform, or a mapping of splits to "
            f"these, and not a {type(data).__name__}; files go in input.paths"
        )
    values = _as_array(data if hasattr(data, "iloc") else list(data))
    return pa.Table.from_struct_array(values) if pa.types.is_struct(values.type) else pa.table({text: values})


def _as_array(values: Any) -> pa.Array:
    """Single values of mixed types become text, as they would in a CSV file."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        if any(isinstance(value, list | dict) for value in values):
            raise
        missing = values.isna() if hasattr(values, "isna") else [value is None or value != value for value in values]
        return pa.array(list(map(str, values)), pa.string(), mask=np.asarray(missing))
