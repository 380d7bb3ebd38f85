"""Tokenizing pairs. A record gets the tokens of the prompt and an answer, for each answer in turn."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from ...cleaning.cleaner import Cleaner
from ...core import Batch, Tokens, reject_rows
from ...core.arrays import Array, nest, ordinals, ranges, rows_of, to_numpy, to_row_splits, unnest
from ...core.columns import MESSAGES, TEXT, TOKEN_SEPARATOR
from ...errors import UserError
from ...tokenizers.kinds.pretrained.kind import Pretrained
from ...tokenizers.tokenizer import Tokenizer
from ..chat.messages import Conversation
from ..chat.renderers import render_records
from ..chat.rendering import Pieces, Renderer
from ..chat.tokenizing import tokenize_pieces
from ..items import tokenize_items
from .reading import prompt_and_answers

IS_PLAIN = "_is_plain"
"""Whether a pair is of texts, which no chat template renders."""
MIXED = (
    "some pairs are plain texts, and others have messages, a system prompt or tools; set input.as_chat: true to give "
    "them all the chat template"
)


def tokenize_pairs(batch: Batch, tokenizer: Tokenizer, cleaner: Cleaner, for_counting: bool) -> Batch:
    if 0 < batch[IS_PLAIN].true_count < len(batch):
        raise UserError(MIXED)
    if batch[IS_PLAIN].false_count:
        return _cut_at_prompts(_tokenize_conversations(batch, tokenizer))
    records = [text.split(TOKEN_SEPARATOR) for text in batch[TEXT.text].to_pylist()]
    if isinstance(tokenizer, Pretrained):  # whose tokens may span the end of the prompt
        end = tokenizer.load().special_tokens_by_role.get("eos_token") or ""
        items = [[prompt, *(prompt + each.removesuffix(end) for each in answers)] for prompt, *answers in records]
    else:
        items = [[text for each in answers for text in (prompt, each)] for prompt, *answers in records]
    lists = pa.array(items, pa.list_(pa.string()))
    batch = tokenize_items(batch.with_columns({MESSAGES: None}), TEXT, lists, tokenizer, cleaner, for_counting)
    return _cut_at_prompts(batch) if tokenizer.is_pretrained else batch


def shared_lengths(first: pa.ListArray, second: pa.ListArray) -> Array:
    """How many values each two rows have in common at their start."""
    (splits, values), (other_splits, other_values) = unnest(first), unnest(second)
    shared = np.minimum(np.diff(splits), np.diff(other_splits))
    differs = to_numpy(values)[ranges(splits[:-1], shared)] != to_numpy(other_values)[ranges(other_splits[:-1], shared)]
    rows, places = rows_of(shared)[differs], ordinals(shared)[differs]
    np.minimum.at(shared, rows, places)
    return np.asarray(shared)


def _render_pair(renderer: Renderer, whole: Conversation, frame: str) -> list[Pieces]:
    """A record's items are its prompt, and the prompt with each answer."""
    prompt, *answers = prompt_and_answers(whole.messages, frame)
    rendered = [renderer.render(whole._replace(messages=prompt + each)) for each in answers]
    return [renderer.render_prompt(whole._replace(messages=prompt)), *rendered]


def _tokenize_conversations(batch: Batch, tokenizer: Tokenizer) -> Batch:
    reasons, counts = dict[int, str](), []

    def render_all() -> Iterator[Pieces]:
        for rendered in render_records(batch, tokenizer, _render_pair, reasons):
            counts.append(len(rendered))
            yield from rendered

    tokens, _ = tokenize_pieces(render_all(), cast(Pretrained, tokenizer).load())
    kept = reject_rows(
        batch, reasons, (batch[TEXT.text][row].as_py().replace(TOKEN_SEPARATOR, "\n") for row in reasons)
    )
    records = to_row_splits(np.array(counts, int))
    columns = {
        TEXT.tokens: replace(tokens, row_splits=tokens.row_splits[records]).column(),
        TEXT.item_lengths: nest(records, tokens.lengths),
    }
    return replace(kept.with_columns(columns | dict.fromkeys([TEXT.text, MESSAGES])), has_special_tokens=True)


def _cut_at_prompts(batch: Batch) -> Batch:
    """Drop the tokens of each prompt alone. They tell how many of the others are the prompt's."""
    if not len(batch):
        return batch
    tokens = Tokens.of_column(batch[TEXT.tokens])
    lengths = to_numpy(unnest(batch[TEXT.item_lengths])[1]).reshape(len(batch), -1)
    items = replace(tokens, row_splits=to_row_splits(lengths.ravel()))
    numbers = np.arange(lengths.size).reshape(lengths.shape)
    prompts, *wholes = (nest(items.row_splits, items.indices).take(each) for each in numbers.T)
    shared = np.min([shared_lengths(prompts, each) for each in wholes], axis=0)[:, None]
    kept, answers = items.take(numbers[:, 1:].ravel()), len(wholes)
    cut = np.stack(np.broadcast_arrays(shared, lengths[:, 1:] - shared), axis=2)
    return batch.with_columns(
        {
            TEXT.tokens: replace(kept, row_splits=kept.row_splits[::answers]).column(),
            TEXT.item_lengths: nest(np.arange(len(batch) + 1) * 2 * answers, cut.ravel()),
        }
    )
