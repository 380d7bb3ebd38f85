"""Which special tokens a row gets: those around its texts, and the separator behind a document."""

import numpy as np
import pyarrow as pa

from ..core import Batch
from ..core.arrays import nest, take_values, unnest
from ..core.columns import INPUT_IDS, OFFSET_MAPPING, SPECIAL_TOKENS_MASK, TOKENS, TextField
from ..errors import UserError
from ..tokenizers.readable import find_token
from ..vocabulary.vocabulary import Template, Vocabulary
from .settings import SequenceSettings


def has_special_tokens(settings: SequenceSettings, vocabulary: Vocabulary) -> bool:
    if settings.add_special_tokens and not vocabulary.special_tokens.templates:
        raise UserError("sequence.add_special_tokens needs a vocabulary that was built with special tokens")
    return bool(vocabulary.special_tokens.templates) and settings.add_special_tokens is not False


def template_of(settings: SequenceSettings, vocabulary: Vocabulary, texts: int) -> Template:
    """The special tokens of a row with so many texts. For packing, it always ends in a separator."""
    special_tokens = vocabulary.special_tokens
    template = special_tokens.templates[texts - 1] if has_special_tokens(settings, vocabulary) else Template.bare(texts)
    if settings.overflow != "pack" or (template.suffix and settings.separator is None):
        return template
    end = separator_id(settings, vocabulary), template.type_ids[-1]
    return Template(special_tokens=[*template.special_tokens[:-1], [end]], type_ids=template.type_ids)


def separator_id(settings: SequenceSettings, vocabulary: Vocabulary) -> int:
    """The id that stands behind each document."""
    named = settings.separator
    index = vocabulary.special_tokens.separator_id if named is None else find_token(named, vocabulary)
    if index is None and named is None:
        raise UserError(
            "documents need a separator, and this vocabulary has no [SEP] or end of text; set sequence.separator"
        )
    if index is None:
        raise UserError(
            f"sequence.separator: {named!r} is no single token of the vocabulary; name one, or reserve it in a trained "
            "tokenizer's special_tokens"
        )
    return index


def append_token(batch: Batch, field: TextField, index: int, vocabulary: Vocabulary) -> Batch:
    """Put a special token behind each encoded text of a field, in all the field's columns."""
    added = {
        INPUT_IDS.source: pa.array([index], pa.int32()),
        TOKENS.source: vocabulary.tokens[index : index + 1],
        **{column.source: column.pad_values(1) for column in (OFFSET_MAPPING, SPECIAL_TOKENS_MASK)},
    }
    for source, value in added.items():
        if (name := field.column(source or "")) in batch:
            row_splits, values = unnest(batch[name])
            positions = np.insert(np.arange(len(values), dtype=np.int32), row_splits[1:], len(values))
            longer = take_values(pa.concat_arrays([values.cast(value.type), value]), positions)
            batch = batch.with_columns({name: nest(row_splits + np.arange(len(row_splits)), longer)})
    return batch
