"""A quick way to one plain text's row. A batch's fixed costs would be most of the time of such a call."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from malmoi.transforms.cleaning.normalizing import Normalize
from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import nest
from malmoi.transforms.core.columns import INPUT_IDS, TEXT
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.tasks.task import Task
from malmoi.transforms.tokenizers.encode import encode_text
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

_FIRST_PLACE = -(1 << 30)
"""Tokens' places count up from here, where they stand in for ids."""


class Shortcut:
    """All of a row but its tokens' ids follows from their number, so the usual way makes it once for each number."""

    @staticmethod
    def applies(preprocessor: Preprocessor) -> bool:
        task, output = preprocessor.task, preprocessor.output
        return (
            (type(task), preprocessor.sequence.overflow, len(task.text_fields)) == (Task, "truncate", 1)
            and all(isinstance(step, Normalize) for step in preprocessor.encoder.cleaner.steps)
            and not (output.tokens or output.offsets or output.one_hot)
        )

    def __init__(
        self, preprocessor: Preprocessor, vocabulary: Vocabulary, finish: Callable[[Batch], dict[str, list[Any]]]
    ) -> None:
        """`finish` turns encoded records into the columns of their rows."""
        self._normalize, self._tokenizer = (
            preprocessor.encoder.cleaner.normalization.normalize_text,
            preprocessor.encoder.tokenizer,
        )
        self._vocabulary, self._finish = vocabulary, finish
        self._layout = lru_cache(maxsize=1000)(self._make_layout)

    def encode(self, text: str) -> dict[str, Any] | None:
        """The text's row; None if it has to go the usual way."""
        ids = encode_text(self._normalize(text), self._tokenizer, self._vocabulary)
        if ids is None:
            return None
        row = {name: values.copy() for name, values in self._layout(len(ids)).items()}
        end = _FIRST_PLACE + len(ids)
        row[INPUT_IDS.name] = [
            ids[each - _FIRST_PLACE] if _FIRST_PLACE <= each < end else each for each in row[INPUT_IDS.name]
        ]
        return row

    def _make_layout(self, count: int) -> dict[str, list[int]]:
        places = nest(np.array([0, count]), _FIRST_PLACE + np.arange(count, dtype=np.int32))
        batch = Batch(pa.record_batch({TEXT.input_ids: places}))
        return {name: rows[0] for name, rows in self._finish(batch).items()}
