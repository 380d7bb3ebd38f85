"""Text fields that hold several texts, such as a question's choices: reading and tokenizing them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..cleaning.cleaner import Cleaner
from ..core import Batch, Stats, reject_rows
from ..core.arrays import nest, to_numpy, unnest
from ..core.columns import LINE, TOKEN_SEPARATOR, TextField
from ..tokenizers.tokenizer import Tokenizer
from .cells import parse_list_or_object, parts_of

NOT_FOR_ITEMS = {"output": ("tokens", "offsets", "special_tokens_mask", "one_hot")}
"""The columns that follow one sequence of a row, and so do not apply where it has several alike."""


def take_items(
    columns: dict[str, pa.Array], field: TextField, names: str | tuple[str, ...], must_be_list: bool = False
) -> list[list[str]]:
    """Remove a field from the columns that a format has read, and give each record's items.

    These are the cells of several columns, or the list in one cell. A cell without a list is one item; and so is
    one such as `[1, 2]`, which lists no texts, unless it `must_be_list`.
    """
    parts = [part for part in parts_of(field, names) if part.text in columns]  # the encoder has one list
    cells = [columns.pop(part.text).fill_null("").to_pylist() for part in parts]
    for part in parts:
        columns.pop(part.is_split, None)
    if len(cells) == 1:
        return [_items_of(cell, must_be_list) for cell in cells[0]]
    return [[cell.replace(TOKEN_SEPARATOR, " ") for cell in record] for record in zip(*cells, strict=True)]


def put_items(columns: dict[str, pa.Array], field: TextField, items: list[list[str]]) -> None:
    columns[field.text] = pa.array(map(TOKEN_SEPARATOR.join, items), pa.string())


def _items_of(cell: str, must_be_list: bool) -> list[str]:
    listed = parse_list_or_object(cell)
    texts = [_text_of(each) if isinstance(each, dict) else each for each in listed or ()]
    kinds = (str | int | float | None) if must_be_list else (str | None)
    if listed is None or not all(isinstance(each, kinds) for each in texts):
        return [cell]
    spelt = ("" if each is None else str(each).replace(TOKEN_SEPARATOR, " ") for each in texts)
    return [each.encode(errors="replace").decode() for each in spelt]  # JSON can spell half of a surrogate pair


def _text_of(item: dict[str, Any]) -> Any:
    """An object's `text`, behind any `title`. One without a text stays as it is."""
    if not isinstance(text := item.get("text"), str):
        return item
    return f"{item['title']}\n{text}" if item.get("title") else text


def tokenize_items(
    batch: Batch, field: TextField, items: pa.ListArray, tokenizer: Tokenizer, cleaner: Cleaner, for_counting: bool
) -> Batch:
    """Tokenize each item alone. A record gets the tokens of them all as the field's, and how many each has."""
    records, texts = unnest(items)
    flat = Batch(pa.record_batch({field.text: texts, LINE: np.arange(len(texts))}), (field,))
    flat = tokenizer.tokenize(flat, cleaner.for_serving(), False, for_counting)
    if len(flat.rejects):
        rows = (np.searchsorted(records, to_numpy(flat.rejects["line"]), "right") - 1).tolist()
        reasons, raws = (dict(zip(rows, flat.rejects[name].to_pylist(), strict=True)) for name in ("reason", "raw"))
        rest = items.filter(~np.isin(np.arange(len(batch)), rows))
        return tokenize_items(reject_rows(batch, reasons, raws.values()), field, rest, tokenizer, cleaner, for_counting)
    columns = {field.text: None, field.item_lengths: nest(records, np.diff(unnest(flat[field.tokens])[0]))}
    for name in filter(flat.__contains__, (field.tokens, field.counted)):
        row_splits, tokens = unnest(flat[name])
        columns[name] = nest(row_splits[records], tokens)
    batch = batch.with_columns(columns).add_stats(Stats(problems=flat.stats.problems))
    return replace(batch, has_special_tokens=batch.has_special_tokens or flat.has_special_tokens)
