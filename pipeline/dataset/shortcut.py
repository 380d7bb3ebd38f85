"""A quick way to one plain text's row. A batch's fixed costs would be most of the time of such a call."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from malmoi.transforms.cleaning.normalizing import normalize_text
from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import nest
from malmoi.transforms.core.columns import INPUT_IDS, TEXT
from malmoi.transforms.tokenizers.encode import encode_text
from malmoi.transforms.tokenizers.settings import TokenizerSettings
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ..config.model import Config

_FIRST_PLACE = -(1 << 30)
"""Tokens' places count up from here, where they stand in for ids."""


class Shortcut:
    """All of a row but its tokens' ids follows from their number, so the usual way makes it once for each number."""

    @staticmethod
    def applies(config: Config) -> bool:
        output, steps = config.output, {step.name for step in config.clean.for_serving().steps}
        return (
            (config.chosen_task.name, config.sequence.overflow) == ("text", "truncate")
            and len(config.input.text_fields) == 1
            and steps <= {"normalize"}
            and not (output.tokens or output.offsets or output.one_hot)
        )

    def __init__(
        self,
        config: Config,
        tokenizer: TokenizerSettings,
        vocabulary: Vocabulary,
        finish: Callable[[Batch], dict[str, list[Any]]],
    ) -> None:
        """`finish` turns encoded records into the columns of their rows."""
        self._clean, self._tokenizer, self._vocabulary, self._finish = config.clean, tokenizer, vocabulary, finish
        self._layout = lru_cache(maxsize=1000)(self._make_layout)

    def encode(self, text: str) -> dict[str, Any] | None:
        """The text's row; None if it has to go the usual way."""
        ids = encode_text(normalize_text(text, self._clean), self._tokenizer, self._vocabulary)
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
