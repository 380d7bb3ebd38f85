"""A quick way to the rows of one text or pair. A batch's fixed costs would be most of the time of such a call."""

from collections.abc import Callable
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import nest
from malmoi.transforms.core.columns import INPUT_IDS
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.tasks.task import Task
from malmoi.transforms.tokenizers.encode import ids_of_texts
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

_MOST_LAYOUTS, _MOST_TOKENS_OF_ROWS = 4096, 1024
_FIRST_PLACE = -(1 << 30)
"""Tokens' places count up from here, where they stand in for ids."""


class Shortcut:
    """All of a row but its tokens' ids follows from their numbers, so the usual way makes it once for those."""

    @staticmethod
    def applies(preprocessor: Preprocessor) -> bool:
        task, output = preprocessor.task, preprocessor.output
        return (
            type(task) is Task
            and not any(step.multiplies_records for step in preprocessor.encoder.cleaner.steps)
            and not (output.tokens or output.offsets or output.one_hot)
        )

    def __init__(
        self, preprocessor: Preprocessor, vocabulary: Vocabulary, finish: Callable[[Batch], dict[str, list[Any]]]
    ) -> None:
        """`finish` turns encoded records into the columns of their rows."""
        self._cleaner, self._tokenizer = preprocessor.encoder.cleaner, preprocessor.encoder.tokenizer
        self._vocabulary, self._finish, self._fields = vocabulary, finish, preprocessor.task.main_fields
        self._has_one_row = preprocessor.sequence.overflow == "truncate"
        self._layout = lru_cache(maxsize=_MOST_LAYOUTS)(self._make_layout)

    def encode(self, texts: list[str]) -> dict[str, Any] | None:
        """What `Encoder.encode` gives for a text or a pair; None if it has to go the usual way."""
        cleaned = pa.array(map(self._clean, texts), pa.string())
        if cleaned.null_count or len(texts) != len(self._fields):
            return None
        if not (found := ids_of_texts(cleaned, self._tokenizer, self._cleaner, self._vocabulary)):
            return None
        row_splits, ids = tuple(found[0].tolist()), found[1].tolist()
        is_kept = self._has_one_row or len(ids) <= _MOST_TOKENS_OF_ROWS
        layout = (self._layout if is_kept else self._make_layout)(row_splits)
        rows, end = {name: list(map(copy, values)) for name, values in layout.items()}, _FIRST_PLACE + len(ids)
        rows[INPUT_IDS.name] = [
            [ids[each - _FIRST_PLACE] if _FIRST_PLACE <= each < end else each for each in places]
            for places in rows[INPUT_IDS.name]
        ]
        return {name: own[0] for name, own in rows.items()} if self._has_one_row else rows

    def _clean(self, text: str | None) -> str | None:
        for step in self._cleaner.steps:
            text = None if text is None else step.serve_text(text)
        return text

    def _make_layout(self, row_splits: tuple[int, ...]) -> dict[str, list[Any]]:
        places = nest(np.array(row_splits), _FIRST_PLACE + np.arange(row_splits[-1], dtype=np.int32))
        columns = {field.input_ids: places[index : index + 1] for index, field in enumerate(self._fields)}
        return self._finish(Batch(pa.record_batch(columns)))
