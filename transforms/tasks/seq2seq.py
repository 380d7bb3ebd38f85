"""`task: seq2seq`: a text, and the target that the model is to produce from it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field

from ..core import Batch
from ..core.arrays import Array, bounds_of, nest, ranges, to_numpy, unnest
from ..core.columns import IGNORED, TARGET, TARGET_IS_CUT, TOKEN_TYPE_IDS, Column, TextField
from ..errors import UserError
from ..sequences import SequenceSettings, append_token, template_of
from ..settings import Settings
from ..tokenizers import TARGET_COUNTS, TokenizerSettings, load_pretrained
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


class TargetFrame(NamedTuple):
    """The special ids of a target's `labels`."""

    before: list[int]
    after: list[int]
    added_end: int | None
    """An end token for a tokenizer that gives none. It counts as the target's last token, which a cut one loses."""

    @classmethod
    def of(cls, settings: SequenceSettings, vocabulary: Vocabulary, is_pretrained: bool) -> "TargetFrame":
        scheme = vocabulary.scheme
        template = template_of(settings if is_pretrained else SequenceSettings(add_special_tokens=True), vocabulary, 1)
        if settings.add_special_tokens is not False:
            template = scheme.model_inputs.target_template or template
        before, after = ([index for index, _ in gap] for gap in template.gaps)
        if not after and scheme.separator_id is None:
            raise UserError("a target must end in an end token, and its tokenizer has no eos_token or sep_token")
        return cls(before * is_pretrained, after, None if after else scheme.separator_id)

    @property
    def size(self) -> int:
        return len(self.before) + len(self.after) + (self.added_end is not None)


class Seq2Seq(Task):
    name = "seq2seq"
    settings = TargetSettings
    ignored = {"input": ("label",), "clean": ("sentences",)}
    own_keys = {"target": ("max_length", "clean", "tokenizer", "vocabulary"), "tokenizer": ("tgt_lang",)}
    overflows = ("truncate",)
    needs_special_tokens = True
    columns = (_LABELS, _DECODER_INPUT_IDS)
    audit = _AUDIT

    def check_tokenizers(self, text: TokenizerSettings, target: TokenizerSettings) -> None:
        for tokenizer, key in ((text, "src_lang"), (target, "tgt_lang")):
            if tokenizer.entry.is_pretrained and load_pretrained(tokenizer).config.get(key, "") is None:
                raise UserError(
                    f"{tokenizer.source} marks each text with the code of its language, and {key} is unknown; set "
                    "tokenizer.src_lang and tokenizer.tgt_lang, such as ko_KR for mBART or kor_Hang for NLLB"
                )

    def text_fields(self, input_keys: Mapping[str, Any]) -> dict[TextField, str | tuple[str, ...]]:
        return super().text_fields(input_keys) | {TARGET: input_keys["target"]}

    def make_targets(
        self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary, is_pretrained: bool
    ) -> Batch:
        """A pretrained model shifts its labels itself. Any other gets the decoder's input too."""
        frame = TargetFrame.of(settings, vocabulary, is_pretrained)
        if settings.limit and settings.limit <= frame.size:
            raise UserError(f"target.max_length is {settings.limit}, and {frame.size} go to special tokens; raise it")
        batch = batch.count(_AUDIT.key("empty"), np.diff(unnest(batch[TARGET.input_ids])[0]) == 0)
        if frame.added_end is not None:
            batch = append_token(batch, TARGET, frame.added_end, vocabulary)

        bounds, ids = unnest(batch[TARGET.input_ids])
        whole = np.diff(bounds)
        kept = np.minimum(whole, settings.limit - len(frame.before) - len(frame.after)) if settings.limit else whole
        batch = batch.count(_AUDIT.key("truncated"), kept < whole)
        cuts_in_front = (
            vocabulary.scheme.model_inputs.cuts_in_front and settings.with_sides_of(vocabulary).truncating == "pre"
        )
        values = to_numpy(ids)[ranges(bounds[1:] - kept if cuts_in_front else bounds[:-1], kept)]
        columns = {_LABELS.name: _framed(values, kept, frame.before, frame.after), TARGET_IS_CUT: kept < whole}
        if not is_pretrained:
            start = [index for index, _ in vocabulary.scheme.templates[0].gaps[0]]
            columns[_DECODER_INPUT_IDS.name] = _framed(values, kept, start, [])
        return batch.with_columns(columns | dict.fromkeys([TARGET.input_ids, TARGET.tokens, TARGET.offsets]))

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        if TARGET.input_ids in batch:  # in a user's own pipeline, it shares the text's settings
            is_pretrained = not vocabulary.stats.spectrum
            batch = self.make_targets(batch, settings, vocabulary, is_pretrained)
        unused = {} if len(batch.row_fields("input_ids")) > 1 else {TOKEN_TYPE_IDS.name: None}  # `generate` refuses it
        return (rows.with_columns(unused) for rows in super().make_rows(batch, settings, vocabulary))


def _framed(values: Array, lengths: Array, before: list[int], after: list[int]) -> pa.ListArray:
    """Rows of these lengths, each with some ids before and after it."""
    bounds = bounds_of(lengths + len(before) + len(after))
    rows = np.empty(bounds[-1], np.int32)
    rows[ranges(bounds[:-1] + len(before), lengths)] = values
    rows[bounds[:-1, None] + np.arange(len(before))] = before
    rows[bounds[1:, None] + np.arange(-len(after), 0)] = after
    return nest(bounds, rows)
