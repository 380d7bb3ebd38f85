"""`task: seq2seq`: a text, and the target that the model is to produce from it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from ..batches import Ledger, Upstream, row_fields, with_columns
from ..batches.arrays import Array, bounds_of, nest, ranges, to_numpy, unnest
from ..batches.columns import IGNORED, TARGET, TOKEN_TYPE_IDS, Column, TextField
from ..errors import UserError
from ..sequences import SequenceSettings, template_of
from ..settings import Settings
from ..tokenizing import TARGET_COUNTS
from ..vocabulary import Vocabulary
from .task import Audit, Task

_LABELS = Column("labels", "The target's ids", filler=IGNORED, is_of_target=True)
_DECODER_INPUT_IDS = Column("decoder_input_ids", "[CLS], and the target's ids", filler=0, is_of_target=True)
_AUDIT = Audit(
    TARGET_COUNTS.removesuffix("."),
    "The other figures of this page are those of the texts alone.",
    {"tokens": "tokens", "oov_tokens": "of them unknown", "truncated": "targets were cut", "empty": "are empty"},
)


class TargetSettings(Settings):
    target: str | None = Field(default=None, description="the text that the model is to produce")


class Seq2Seq(Task):
    name = "seq2seq"
    settings = TargetSettings
    ignored = {"input": ("label",), "clean": ("sentences",)}
    own_keys = {"target": ("max_length", "clean", "tokenizer", "vocabulary")}
    overflows = ("truncate",)
    needs_special_tokens = True
    columns = (_LABELS, _DECODER_INPUT_IDS)
    audit = _AUDIT

    def text_fields(self, input_keys: Mapping[str, Any]) -> dict[TextField, str | tuple[str, ...]]:
        return super().text_fields(input_keys) | {TARGET: input_keys["target"]}

    def make_targets(
        self, batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary, is_pretrained: bool
    ) -> pa.RecordBatch:
        """A pretrained model shifts its labels itself. Any other gets the decoder's input too."""
        template = template_of(settings if is_pretrained else SequenceSettings(add_special_tokens=True), vocabulary, 1)
        before, after = ([index for index, _ in gap] for gap in template.gaps)
        frames = (
            {_LABELS: (before, after)} if is_pretrained else {_LABELS: ([], after), _DECODER_INPUT_IDS: (before, [])}
        )
        specials = sum(map(len, frames[_LABELS]))
        if settings.limit and settings.limit <= specials:
            raise UserError(f"target.max_length is {settings.limit}, and {specials} go to special tokens; raise it")

        bounds, ids = unnest(batch[TARGET.input_ids])
        whole = np.diff(bounds)
        kept = np.minimum(whole, settings.limit - specials) if settings.limit else whole
        ledger = Ledger.of(batch)
        ledger.tally(batch, _AUDIT.key("truncated"), kept < whole)
        ledger.tally(batch, _AUDIT.key("empty"), whole == 0)
        values = to_numpy(ids)[ranges(bounds[:-1], kept)]
        columns = {column.name: _framed(values, kept, *frame) for column, frame in frames.items()}
        batch = with_columns(batch, columns | dict.fromkeys([TARGET.input_ids, TARGET.tokens, TARGET.offsets]))
        return Upstream.note(ledger.attach(batch), target_length=None if settings.padding == "none" else settings.limit)

    def make_rows(
        self, batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary
    ) -> Iterator[pa.RecordBatch]:
        if TARGET.input_ids in batch.schema.names:  # in a user's own pipeline, it shares the text's settings
            is_pretrained = not vocabulary.census.spectrum
            batch = self.make_targets(batch, settings, vocabulary, is_pretrained)
        unused = {} if len(row_fields(batch, "input_ids")) > 1 else {TOKEN_TYPE_IDS.name: None}  # `generate` refuses it
        return (with_columns(rows, unused) for rows in super().make_rows(batch, settings, vocabulary))


def _framed(values: Array, lengths: Array, before: list[int], after: list[int]) -> pa.ListArray:
    """Rows of these lengths, each with some ids before and after it."""
    bounds = bounds_of(lengths + len(before) + len(after))
    rows = np.empty(bounds[-1], np.int32)
    rows[ranges(bounds[:-1] + len(before), lengths)] = values
    rows[bounds[:-1, None] + np.arange(len(before))] = before
    rows[bounds[1:, None] + np.arange(-len(after), 0)] = after
    return nest(bounds, rows)
