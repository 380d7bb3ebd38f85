"""The first records, read with the very settings that were suggested."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from malmoi.transforms.batches import Ledger, list_rejects
from malmoi.transforms.batches.columns import KEPT, LABEL, TOKEN_SEPARATOR, TRAIN
from malmoi.transforms.reading import InputSettings, find_files, read_start

_RECORDS, _CHARACTERS = 3, 80


def preview(section: dict[str, Any]) -> Iterator[str]:
    """Lines that show the first records of train, and any warning or reject that comes with them."""
    settings, batches = InputSettings(**section), []

    def wants_more(batch: pa.RecordBatch) -> bool:
        batches.append(batch)
        return sum(map(len, batches)) < _RECORDS and len(batches) < 100

    for file in (file for file in find_files(settings) if file.split == TRAIN):
        if batches and not wants_more(batches.pop()):
            break
        read_start(file, settings, wants_more)
    names = [*(field.text for field in settings.text_fields), LABEL, *(KEPT + name for name in settings.keep)]
    records = [record for batch in batches for record in batch[:_RECORDS].to_pylist()][:_RECORDS]
    yield "The first records, as they will be read:" if records else "No record is read from the start of the input."
    for number, record in enumerate(records, 1):
        shown = (f"{name.removeprefix(KEPT)}: {_shorten(record[name])}" for name in names if name in record)
        yield f"  {number}. " + "\n     ".join(shown)
    for batch in batches[:1]:
        ledger = Ledger.of(batch)
        yield from (f"warning: {each.message}" for each in ledger.warnings)
        if rejects := list(list_rejects(batch)):
            line, reason = rejects[0]["line"], rejects[0]["reason"]
            yield f"warning: {len(rejects):,} of the first records are rejected, as that of line {line}: {reason}"


def _shorten(value: Any) -> str:
    shown = repr(value.split(TOKEN_SEPARATOR) if isinstance(value, str) and TOKEN_SEPARATOR in value else value)
    return shown if len(shown) <= _CHARACTERS else shown[:_CHARACTERS] + "…"
