"""`task: seq2seq`: a text, and the target that the model is to produce from it."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from ..core import Batch
from ..core.arrays import Array
from ..core.columns import IGNORED, TARGET, TEXT, TOKEN_TYPE_IDS, Column, TextField
from ..errors import UserError
from ..sequences.arranging import truncate
from ..sequences.settings import SequenceSettings
from ..sequences.special_tokens import append_token, template_of
from ..tokenizers.tokenizer import Tokenizer
from ..vocabulary.vocabulary import Template, Vocabulary
from .feature import Feature
from .task import TargetColumn, Task

if TYPE_CHECKING:
    from ..tokenizers.kinds.pretrained.kind import Pretrained


class Target(Feature):
    """Gives `labels`. A pretrained model shifts those itself, and any other gets the decoder's input too."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return (
            Column("labels", "The target's ids", IGNORED, feature=self.name, pads_at_end=True),
            Column("decoder_input_ids", "[CLS], and the target's ids", 0, feature=self.name, pads_at_end=True),
        )

    def count_special_tokens(self, settings: SequenceSettings, vocabulary: Vocabulary) -> int:
        template, end = _special_tokens(settings, vocabulary)
        return template.size + (end is not None)

    def make_columns(
        self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary
    ) -> tuple[list[pa.Array], Array]:
        template, end = _special_tokens(settings, vocabulary)
        ids = (batch if end is None else append_token(batch, self.field, end, vocabulary))[self.field.input_ids]
        if not vocabulary.special_tokens.model_inputs.cuts_in_front:
            settings = settings.updated(truncating="post")
        labels, is_cut = truncate(ids, settings, template)
        if vocabulary.is_pretrained:
            return [labels], is_cut
        start = Template.around(vocabulary.special_tokens.templates[0].prefix, [])
        return [labels, truncate(ids, settings, start)[0]], is_cut


class Seq2Seq(Task):
    target: TargetColumn = None

    implied_by = ("target",)
    ignored = {"input": ("label",)}
    own_keys = {"tokenizer": ("tgt_lang",)}
    overflows = ("truncate",)
    needs_special_tokens = True
    all_features = (Target(TARGET.name, "targets"),)

    def check_tokenizers(self, tokenizers: Mapping[TextField, Tokenizer]) -> None:
        for tokenizer, key in ((tokenizers[TEXT], "src_lang"), (tokenizers[TARGET], "tgt_lang")):
            if tokenizer.is_pretrained:
                cast("Pretrained", tokenizer).check_language(key)

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        unused = {} if len(batch.main_fields("input_ids")) > 1 else {TOKEN_TYPE_IDS.name: None}  # `generate` refuses it
        return (rows.with_columns(unused) for rows in super().make_rows(batch, settings, vocabulary))


def _special_tokens(settings: SequenceSettings, vocabulary: Vocabulary) -> tuple[Template, int | None]:
    """The template of a target's `labels`, and an end token to add if that has none.

    An added end counts as the target's last token, so that a target which is cut short teaches no false end.
    """
    special_tokens = vocabulary.special_tokens
    if not vocabulary.is_pretrained:
        own = template_of(SequenceSettings(add_special_tokens=True), vocabulary, 1)
        return Template.around([], own.suffix), None
    template = template_of(settings, vocabulary, 1)
    if settings.add_special_tokens is not False:
        template = special_tokens.model_inputs.target_template or template
    if not template.suffix and special_tokens.separator_id is None:
        raise UserError("a target must end in an end token, and its tokenizer has no eos_token or sep_token")
    return template, None if template.suffix else special_tokens.separator_id
