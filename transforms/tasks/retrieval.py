"""`task: retrieval`: a query, a text that answers it, and perhaps one that does not."""

import re
from collections.abc import Iterator
from math import prod
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ..cleaning.matching.fingerprints import loosely
from ..core import Batch
from ..core.arrays import rows_of, to_numpy, unnest
from ..core.columns import ATTENTION_MASK, INPUT_IDS, TEXT, TOKEN_SEPARATOR, TOKEN_TYPE_IDS, Column, TextField
from ..sequences.settings import SequenceSettings
from ..vocabulary.vocabulary import Vocabulary
from .feature import Audit, Feature, mask_of
from .items import NOT_FOR_ITEMS, put_items, take_items
from .task import Task

MAX_ROWS_A_QUERY = 4096
_POSITIVE, _NEGATIVE = TextField("positive"), TextField("negative")
_UNREAD_LIST = re.compile(r"""\[\{['"]\w+['"]: |\[['"].*\s\.\.\.\s+['"].*\]$""", re.DOTALL)
"""A list of objects that have no text, or one that NumPy has cut short with `...`. Neither may pass for a passage."""
_IS_SAME = "_is_same"
_QUERY_IDS = Column("query_input_ids", "The query's ids", feature=TEXT.name, holds_text=True)
_QUERY_MASK = Column("query_attention_mask", ATTENTION_MASK.meaning, pad_value=0, feature=TEXT.name)
_AUDIT = Audit(
    "triplets",
    "A negative that equals its positive, whatever their case and spacing, teaches nothing or the opposite.",
    {"negative_is_positive": "negatives equal their positive"},
)
_Columns = str | Annotated[tuple[str, ...], Field(min_length=1)] | None


class Retrieval(Task):
    positive: _Columns = Field(default=None, description="a text that answers the query, or a list of them")
    negative: _Columns = Field(default=None, description="a text that does not, or a list of them")

    implied_by = ("positive", "negative")
    ignored = {"input": ("text_pair", "target", "messages", "token_labels", "spans"), **NOT_FOR_ITEMS}
    overflows = ("truncate",)
    all_features = (Feature(_POSITIVE.name, "positives"), Feature(_NEGATIVE.name, "negatives", is_required=False))
    item_fields = (_POSITIVE, _NEGATIVE)
    columns = (_QUERY_IDS, _QUERY_MASK)
    audit = _AUDIT

    def read_batch(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        lists = {
            each.field: [
                list(filter(str.strip, items)) for items in take_items(columns, each.field, getattr(self, each.name))
            ]
            for each in self.features
            if each.field.text in columns
        }
        for field, items in lists.items():
            put_items(columns, field, items)
        reasons = {}
        for row, own in enumerate(zip(*lists.values(), strict=True)):
            if not all(own):
                reasons[row] = f"has no {list(lists)[own.index([])].name}"
            elif any(len(items) == 1 and _UNREAD_LIST.match(items[0]) for items in own):
                reasons[row] = "has a list that is not of texts, or of objects with a `text`"
            elif (rows := prod(map(len, own))) > MAX_ROWS_A_QUERY:
                reasons[row] = f"would make {rows:,} rows, and the limit is {MAX_ROWS_A_QUERY:,}; list fewer texts"
        return reasons

    def prepare(self, columns: dict[str, pa.Array], needs_split_key: bool = False) -> None:
        """Make a record of each positive with each negative."""
        for field in (each.field for each in self.features if each.field.text in columns):
            row_splits, texts = unnest(pc.split_pattern(columns.pop(field.text), TOKEN_SEPARATOR))
            if len(texts) >= len(row_splits):
                records = rows_of(np.diff(row_splits))
                columns |= {name: column.take(records) for name, column in columns.items()}
            columns[field.text] = texts
        super().prepare(columns, needs_split_key)

    def review(self, batch: Batch) -> Batch:
        if _NEGATIVE.text not in batch or _POSITIVE.text not in batch:
            return batch
        return batch.with_columns({_IS_SAME: pc.equal(*(loosely(batch[each.text]) for each in (_POSITIVE, _NEGATIVE)))})

    def finish_records(self, batch: Batch) -> Batch:
        is_same = to_numpy(batch[_IS_SAME]) if _IS_SAME in batch else 0
        return batch.count(_AUDIT.key("negative_is_positive"), is_same).with_columns({_IS_SAME: None})

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        for rows in super().make_rows(batch, settings, vocabulary):
            own = {_QUERY_IDS.name: rows[INPUT_IDS.name], _QUERY_MASK.name: mask_of(rows[INPUT_IDS.name])}
            yield rows.with_columns(own | dict.fromkeys([INPUT_IDS.name, TOKEN_TYPE_IDS.name]))
