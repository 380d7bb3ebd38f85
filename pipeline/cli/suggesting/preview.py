"""The first records, read with the very settings that were suggested."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from malmoi.transforms.core import list_rejects
from malmoi.transforms.core.columns import KEPT, LABEL, PAIR, TOKEN_SEPARATOR, TRAIN
from malmoi.transforms.sources.records import MOST_FIRST_BATCHES, first_batches
from malmoi.transforms.sources.settings import InputSettings
from malmoi.transforms.tokenizers.splitting import split_words

_RECORDS, _CHARACTERS = 3, 80
_RECORDS_MEASURED = 10_000


def preview(section: dict[str, Any], task: str | None = None) -> Iterator[str]:
    """Lines that show the first records of train, and any reject that comes with them."""
    source = InputSettings(**section).to_source(task)
    batches = first_batches(source, [file for file in source.list_parts() if file.split == TRAIN], _RECORDS)
    names = [
        *(field.text for field in source.task.text_fields),
        *[LABEL] * (PAIR not in source.task.item_fields),
        *(KEPT + name for name in source.keep),
    ]
    records = [record for batch in batches for record in batch.rows[:_RECORDS].to_pylist()][:_RECORDS]
    yield "The first records, as they will be read:" if records else "No record is read from the start of the input."
    for number, record in enumerate(records, 1):
        shown = (f"{name.removeprefix(KEPT)}: {_shorten(record[name])}" for name in names if name in record)
        yield f"  {number}. " + "\n     ".join(shown)
    for batch in batches[:1]:
        if rejects := list(list_rejects(batch)):
            line, reason = rejects[0]["line"], rejects[0]["reason"]
            yield f"warning: {len(rejects):,} of the first records are rejected, as that of line {line}: {reason}"


def most_words(section: dict[str, Any]) -> tuple[int, bool]:
    """The most words of any of the first records of each source and split, and whether many more may follow."""
    source, most, has_more = InputSettings(**section).to_source(), 0, False
    files = source.list_parts()
    for place in dict.fromkeys((file.source, file.split) for file in files):
        batches = first_batches(
            source, [file for file in files if (file.source, file.split) == place], _RECORDS_MEASURED
        )
        has_more |= sum(map(len, batches)) >= _RECORDS_MEASURED or len(batches) >= MOST_FIRST_BATCHES
        for batch in batches:
            words = sum(
                split_words(batch[field.text].fill_null(""), False).lengths for field in source.task.text_fields
            )
            most = max(most, np.max(words, initial=0))
    return most, has_more


def _shorten(value: Any) -> str:
    shown = repr(value.split(TOKEN_SEPARATOR) if isinstance(value, str) and TOKEN_SEPARATOR in value else value)
    return shown if len(shown) <= _CHARACTERS else shown[:_CHARACTERS] + "…"
