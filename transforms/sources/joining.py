"""Making one text of its parts: of several columns, or of a list."""

from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from ..core.columns import TOKEN_SEPARATOR, TextField
from .columns import parts_of
from .corpus import CorpusSettings


def join_texts(columns: dict[str, pa.Array], settings: CorpusSettings) -> None:
    """Replace the parts of each text field by the one text. It stays a list of tokens only if all parts are lists."""
    for field, names in settings.text_fields.items():
        may_be_tokens = settings.join is None and (
            settings.task.labels_words or not any(hold_sentences(columns, part) for part in parts_of(field, names))
        )
        if isinstance(names, str) and may_be_tokens:
            continue
        texts, are_lists = [], []
        for part in parts_of(field, names):
            texts.append(columns.pop(part.text).fill_null(""))
            are_lists.append(columns.pop(part.is_split, pa.nulls(len(texts[0]), pa.bool_())).fill_null(False))
        in_list, between = (" ", "\n") if settings.join is None else (settings.join, settings.join)
        spelt = [
            pc.if_else(is_list, pc.replace_substring(text, TOKEN_SEPARATOR, in_list), text)
            for text, is_list in zip(texts, are_lists, strict=True)
        ]
        columns[field.text] = reduce(partial(_join_filled, between), spelt)
        if may_be_tokens:
            is_split = columns[field.is_split] = reduce(pc.and_, are_lists)
            tokens = pc.binary_join_element_wise(*texts, TOKEN_SEPARATOR)
            columns[field.text] = pc.if_else(is_split, tokens, columns[field.text])


def hold_sentences(columns: dict[str, pa.Array], part: TextField) -> bool:
    """Whether the items of a column's lists have so many spaces that they cannot be tokens, as `New York` can."""
    if part.is_split not in columns or not columns[part.is_split].true_count:
        return False
    lists = columns[part.text].filter(columns[part.is_split])
    items = pc.utf8_trim_whitespace(pc.split_pattern(lists, TOKEN_SEPARATOR).flatten())
    return bool(2 * (pc.sum(pc.count_substring(items, " ")).as_py() or 0) > len(items))


def _join_filled(between: str, first: pa.StringArray, second: pa.StringArray) -> pa.StringArray:
    """An empty part, as Alpaca's `input` often is, adds nothing."""
    is_either_empty = pc.or_(pc.equal(first, ""), pc.equal(second, ""))
    return pc.binary_join_element_wise(first, second, pc.if_else(is_either_empty, "", between))
