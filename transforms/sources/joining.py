"""Making one text of its parts: of several columns, or of a list."""

from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from ..core.columns import TOKEN_SEPARATOR
from ..tasks.cells import hold_sentences
from .columns import parts_of
from .source import Source


def join_texts(columns: dict[str, pa.Array], source: Source) -> None:
    """Replace the parts of each text field by the one text. It stays a list of tokens only if all parts are lists."""
    for field, names in source.task.text_fields.items():
        may_be_tokens = source.task.join is None and (
            source.task.labels_words or not any(hold_sentences(columns, part) for part in parts_of(field, names))
        )
        if isinstance(names, str) and may_be_tokens:
            continue
        texts, are_lists = [], []
        for part in parts_of(field, names):
            texts.append(columns.pop(part.text).fill_null(""))
            are_lists.append(columns.pop(part.is_split, pa.nulls(len(texts[0]), pa.bool_())).fill_null(False))
        in_list, between = (" ", "\n") if source.task.join is None else (source.task.join, source.task.join)
        spelt = [
            pc.if_else(is_list, pc.replace_substring(text, TOKEN_SEPARATOR, in_list), text)
            for text, is_list in zip(texts, are_lists, strict=True)
        ]
        columns[field.text] = reduce(partial(_join_filled, between), spelt)
        if may_be_tokens:
            is_split = columns[field.is_split] = reduce(pc.and_, are_lists)
            tokens = pc.binary_join_element_wise(*texts, TOKEN_SEPARATOR)
            columns[field.text] = pc.if_else(is_split, tokens, columns[field.text])


def _join_filled(between: str, first: pa.StringArray, second: pa.StringArray) -> pa.StringArray:
    """An empty part, as Alpaca's `input` often is, adds nothing."""
    is_either_empty = pc.or_(pc.equal(first, ""), pc.equal(second, ""))
    return pc.binary_join_element_wise(first, second, pc.if_else(is_either_empty, "", between))
