"""`clean.mask`: personal data becomes a placeholder, in the texts and in all else that is stored of a record."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator

from ...batches import Ledger, rewrite_rejects, with_columns
from ...batches.arrays import Array, to_numpy
from ...batches.columns import KEPT, LABEL, MESSAGES, SPELLING
from ...batches.strings import rewrite
from ...settings import Settings
from ..personal_data import MAY_HOLD, Kind, mask_text, pattern_of, placeholder, replacement, scrub
from ..step import CleaningStep
from ..substituting import substitute


def _as_set(value: Any) -> Any:
    listed = [value] if isinstance(value, str) else value or ()
    return sorted({str(each).lower() for each in listed}) if isinstance(listed, list | tuple) else listed


class MaskSettings(Settings):
    mask: Annotated[tuple[Kind, ...], BeforeValidator(_as_set)] = ()

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The texts that must stay whole, through cleaning and as one token."""
        return tuple(map(placeholder, self.mask))

    def masked(self, message: str) -> str:
        """A message that may quote the input, fit to be shown or stored."""
        return mask_text(message, self.mask)


class Mask(CleaningStep[MaskSettings]):
    name = "mask"
    settings = MaskSettings
    changes_ids = respells_tokens = True

    def apply(self, batch: pa.RecordBatch, settings: MaskSettings, offsets: bool) -> pa.RecordBatch:
        batch = substitute(batch, pattern_of(settings.mask), replacement, offsets, _may_hold)
        names = [name for name in batch.schema.names if name.startswith((KEPT, SPELLING)) or name == LABEL]
        batch = with_columns(batch, {name: _mask_column(batch[name], settings.masked) for name in names})
        if MESSAGES in batch.schema.names:
            batch = with_columns(batch, {MESSAGES: _mask_column(batch[MESSAGES], partial(_mask_json, settings.masked))})
        ledger, hide = Ledger.of(batch), partial(scrub, kinds=settings.mask)
        ledger.warnings = [each._replace(message=hide(each.message)) for each in ledger.warnings]
        return rewrite_rejects(ledger.attach(batch), hide)


def _may_hold(texts: pa.StringArray) -> Array:
    return to_numpy(pc.match_substring_regex(texts, MAY_HOLD).fill_null(False))


def _mask_column(column: pa.Array, mask: Callable[[str], str]) -> pa.Array:
    def within(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: within(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(within, value))
        if isinstance(value, int) and mask(str(value)) != str(value):
            return None  # a column of numbers cannot hold a placeholder
        return mask(value) if isinstance(value, str) else value

    if pa.types.is_string(column.type):
        return rewrite(column, np.flatnonzero(_may_hold(column)), mask)
    return pa.array(within(column.to_pylist()), column.type) if re.search("string|int64", str(column.type)) else column


def _mask_json(mask: Callable[[str], str], text: str) -> str:
    """Mask the values of JSON text, and not their spelling, in which a match could take an escape apart."""

    def within(value: Any) -> Any:
        if isinstance(value, dict):
            return {mask(key): within(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(within, value))
        return value if (masked := mask(str(value))) == str(value) else masked

    return json.dumps(within(json.loads(text)), ensure_ascii=False)
