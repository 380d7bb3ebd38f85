"""Features, which are the sequences that a row has beside `input_ids`, and the counts that a task reports."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..core import Batch
from ..core.arrays import Array, nest, to_numpy, unnest
from ..core.columns import ATTENTION_MASK, FEATURE_IS_CUT, Column, TextField
from ..errors import UserError
from ..sequences.arranging import truncate
from ..sequences.settings import SequenceSettings
from ..sequences.special_tokens import template_of
from ..vocabulary.vocabulary import Vocabulary


@dataclass(frozen=True)
class Audit:
    """The counts by which a task shows how well its labels survived tokenizing."""

    name: str
    """Its key in the manifest's `splits.<split>`."""
    explanation: str
    counts: Mapping[str, str]
    """Each count's name, and the words that follow its number in the summary."""
    prefix: str = ""
    """What starts the counts' names in a batch's stats, if not `name`."""

    def key(self, count: str) -> str:
        """The name of one of the counts in a batch's stats."""
        return f"{self.prefix or self.name}.{count}"


@dataclass(frozen=True)
class Feature:
    """A sequence made from the text of `input.<name>`. It gives `<name>_input_ids` and `<name>_attention_mask`.

    The config's section `<name>` may give it a length, cleaning, tokenizer and vocabulary of its own.
    """

    name: str
    plural: str
    """Its name in messages, and the key of its counts in the manifest's splits."""
    is_required: bool = True

    @property
    def field(self) -> TextField:
        return TextField(self.name)

    @property
    def columns(self) -> tuple[Column, ...]:
        """Its columns of the shards. The first has its ids."""
        return (
            Column(self.field.input_ids, f"The ids of {self.name}", feature=self.name),
            Column(self.field.column(ATTENTION_MASK.name), ATTENTION_MASK.meaning, pad_value=0, feature=self.name),
        )

    @property
    def ids(self) -> Column:
        return self.columns[0]

    @property
    def audit(self) -> Audit:
        cut = f"{self.plural} were cut"
        counts = {"tokens": "tokens", "oov_tokens": "of them unknown", "truncated": cut, "empty": "are empty"}
        return Audit(self.plural, "The other figures of this page are those of the texts alone.", counts, self.name)

    def count_special_tokens(self, settings: SequenceSettings, vocabulary: Vocabulary) -> int:
        return template_of(settings, vocabulary, 1).size

    def make_columns(
        self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary
    ) -> tuple[list[pa.Array], Array]:
        """The values of `columns`, unpadded, and for each record whether it lost tokens."""
        ids, is_cut = truncate(batch[self.field.input_ids], settings, template_of(settings, vocabulary, 1))
        return [ids, mask_of(ids)], is_cut

    def arrange(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Batch:
        """Replace its encoded text by its columns. It is truncated, and repeated in each of a record's windows."""
        field, settings = self.field, settings.without(["overflow", "stride"]).with_sides_of(vocabulary)
        if settings.limit and settings.limit <= (specials := self.count_special_tokens(settings, vocabulary)):
            raise UserError(
                f"{self.name}.max_length is {settings.limit}, and {specials} go to special tokens; raise it"
            )
        values, is_cut = self.make_columns(batch, settings, vocabulary)
        batch = batch.count(self.audit.key("empty"), np.diff(unnest(batch[field.input_ids])[0]) == 0)
        batch = batch.count(self.audit.key("truncated"), is_cut)
        if FEATURE_IS_CUT in batch:
            is_cut = is_cut | to_numpy(batch[FEATURE_IS_CUT])
        columns = {column.name: each for column, each in zip(self.columns, values, strict=False)}
        used = dict.fromkeys([field.input_ids, field.tokens, field.offsets])
        return batch.with_columns(used | columns | {FEATURE_IS_CUT: is_cut})


def mask_of(ids: pa.ListArray) -> pa.ListArray:
    """The attention mask of rows that are not yet padded."""
    row_splits = unnest(ids)[0]
    return nest(row_splits, np.ones(row_splits[-1], np.int32))
