"""`clean.functions`: the user's own functions, each of which rewrites a text or leaves its record out."""

from itertools import chain, islice
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator

from ...core import CHUNK_BYTES, Batch, Stats, filter_out, reject_rows
from ...core.columns import MESSAGES, RESULT, TOKEN_SEPARATOR, TextField
from ...errors import UserError
from ...functions.function import Function, files_read
from ...settings import IsFunction
from ..step import CleaningStep


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else () if value is None else [value]


class Functions(CleaningStep):
    functions: Annotated[tuple[Function, ...], BeforeValidator(_as_list), IsFunction()] = ()

    changes_ids = True
    keeps_offsets = False
    runs_users_code = True
    chunk_bytes = CHUNK_BYTES // 8

    def with_files_loaded(self) -> Self:
        return self.updated(functions=[function.loaded() for function in self.functions])

    def apply(self, batch: Batch, offsets: bool, leaves_out: bool = True) -> Batch:
        for function in self.functions:
            for field in batch.text_fields("text"):
                batch = _call(function, batch, field, offsets)
                if leaves_out:
                    is_unwanted = np.asarray(batch[RESULT].is_null())
                    batch = filter_out(batch, is_unwanted, self.name)
                batch = batch.with_columns({field.text: batch[RESULT].fill_null(""), RESULT: None})
        return batch.add_stats(Stats(files_read=files_read(self.functions)))

    def serve(self, batch: Batch, offsets: bool) -> Batch:
        """A text that a function would leave out becomes an empty one."""
        return self.apply(batch, offsets, leaves_out=False)


def _call(function: Function, batch: Batch, field: TextField, offsets: bool) -> Batch:
    """Add the function's results as a column, and reject the records on which it fails."""
    texts = batch[field.text].to_pylist()
    is_split = batch.get(field.is_split)
    given_tokens = [] if is_split is None else pc.indices_nonzero(is_split.fill_null(False)).to_pylist()
    spaced = list(texts)
    for row in given_tokens:
        spaced[row] = texts[row].replace(TOKEN_SEPARATOR, " ")

    has_items = MESSAGES in batch or field.item_lengths in batch
    results, failures = (_call_by_message if has_items else Function.call)(function, spaced)
    for row in failures:
        results[row] = None
    if offsets and any(result not in (None, text) for result, text in zip(results, spaced, strict=True)):
        raise UserError(
            f"the function {function.name} changes text, so offsets into the original cannot be given, which this "
            "output or task needs; use clean.replace, which keeps them, or turn output.offsets off"
        )
    for row in given_tokens:
        if results[row]:
            results[row] = texts[row] if results[row] == spaced[row] else TOKEN_SEPARATOR.join(results[row].split())
    return reject_rows(
        batch.with_columns({RESULT: pa.array(results, pa.string())}), failures, (texts[row] for row in failures)
    )


def _call_by_message(function: Function, conversations: list[str]) -> tuple[list[Any], dict[int, str]]:
    """As `Function.call`. What befalls one message or choice befalls its record."""
    messages = [each.split(TOKEN_SEPARATOR) for each in conversations]
    rows = [row for row, each in enumerate(messages) for _ in each]
    results, failures = function.call(list(chain.from_iterable(messages)))
    remaining = iter(results)
    grouped = (list(islice(remaining, len(each))) for each in messages)
    joined = [TOKEN_SEPARATOR.join(each) if all(type(part) is str for part in each) else None for each in grouped]
    return joined, {rows[index]: reason for index, reason in failures.items()}
