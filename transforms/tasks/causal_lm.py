"""`task: causal_lm`: documents whose every token the model is to predict from those before it."""

from collections.abc import Iterator

import pyarrow as pa

from ..core import Batch
from ..core.arrays import nest, to_numpy, unnest
from ..core.columns import IGNORED, INPUT_IDS, POSITION_IDS, SEQ_LENGTHS, TEXT, TOKEN_TYPE_IDS, Column
from ..sequences.arranging import Arrangement
from ..sequences.settings import SequenceSettings
from ..sequences.special_tokens import append_token, separator_id, template_of
from ..vocabulary.vocabulary import Template, Vocabulary
from .task import Task

_LABELS = Column("labels", "The ids, and -100 where nothing is learned", pad_value=IGNORED)


class CausalLm(Task):
    also_reads = ("text",)
    ignored = {"input": ("text_pair", "label")}
    is_causal = needs_special_tokens = True
    columns = (_LABELS, POSITION_IDS, SEQ_LENGTHS)

    def count_special_tokens(self, settings: SequenceSettings, vocabulary: Vocabulary) -> int:
        separator_id(settings, vocabulary)  # refuses a vocabulary without one
        return _opening(settings, vocabulary).size + 1

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """The separator counts as the document's last token, so that a row which is cut short teaches no false end."""
        batch = append_token(batch, TEXT, separator_id(settings, vocabulary), vocabulary)
        for rows, _ in Arrangement(
            batch, settings, vocabulary, self.shard_columns, _opening(settings, vocabulary)
        ).parts():
            ids = rows[INPUT_IDS.name]
            labels = _without_first(ids) if settings.padding == "pre" else ids
            yield rows.with_columns({_LABELS.name: labels, TOKEN_TYPE_IDS.name: None})


def _opening(settings: SequenceSettings, vocabulary: Vocabulary) -> Template:
    """The special tokens that stand before a document."""
    return Template.around(template_of(settings, vocabulary, 1).prefix, [])


def _without_first(ids: pa.ListArray) -> pa.ListArray:
    """Behind padding, a row's first token would be predicted from that."""
    row_splits, values = unnest(ids)
    labels = to_numpy(values).copy()
    labels[row_splits[:-1]] = IGNORED
    return nest(row_splits, labels)
