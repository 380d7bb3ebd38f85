"""`task: chat`: conversations, rendered by their model's template."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Self, cast

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from ...cleaning.cleaner import Cleaner
from ...cleaning.matching.texts import chat_turns
from ...core import Batch, reject_rows
from ...core.arrays import Array, nest, to_numpy, to_row_splits, unnest
from ...core.columns import (
    IGNORED,
    MESSAGES,
    POSITION_IDS,
    SEQ_LENGTHS,
    SPLIT_KEY,
    TARGET,
    TEXT,
    TOKEN_SEPARATOR,
    Column,
    TextField,
)
from ...errors import UserError
from ...sequences.arranging import Arrangement
from ...sequences.settings import SequenceSettings
from ...tokenizers.kinds.pretrained.kind import Pretrained
from ...tokenizers.readable import as_text
from ...tokenizers.tokenizer import Tokenizer
from ...vocabulary.vocabulary import Vocabulary
from ..cells import parse_list
from ..feature import Audit
from ..task import TargetColumn
from .conversational import FURTHER_NAMES, Conversational, cleaned_conversations
from .messages import ASSISTANT, USER, Conversation, join_contents, read_conversations
from .renderers import Render, check_templates, render_records
from .rendering import Pieces, Renderer
from .tokenizing import tokenize_pieces

_IS_LEARNED = "_is_learned"
"""For each token, whether it is of an answer or ends one."""
_LABELS = Column("labels", "The ids of the assistant's turns, otherwise -100", pad_value=IGNORED, source="labels")
_AUDIT = Audit(
    "turns",
    "The model is trained on all that it must generate in a turn: reasoning, tool calls, the answer and its end.",
    {"whole": "answers whole", "cut": "cut short", "cut_off": "cut off", "learned_tokens": "tokens to learn"},
)


class Chat(Conversational):
    messages: str | None = Field(default=None, description="a list of {role, content}, or of {from, value}")
    target: TargetColumn = None

    implied_by = ("messages",)
    also_reads = ("seq2seq",)
    required = {"sequence": {"add_special_tokens": False}}
    ignored = {
        "input": ("text_pair", "label", "token_labels", "spans", "join"),
        "clean": ("sentences",),
        "tokenizer": ("split_special_tokens",),
        "sequence": ("separator",),
        "output": ("offsets", "special_tokens_mask"),
    }
    overflows = ("truncate", "pack")
    is_causal = is_chat = True
    optional_parts = ("input",)
    columns = (_LABELS, POSITION_IDS, SEQ_LENGTHS)
    audit = _AUDIT

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.messages and (self.target or self.text != "text"):
            raise ValueError("input.messages holds the whole conversation; remove input.text and input.target")
        return self

    @property
    def text_fields(self) -> dict[TextField, str | tuple[str, ...]]:
        return {TEXT: self.messages} if self.messages else {TEXT: self.text, TARGET: self.target or ""}

    @property
    def text_names(self) -> list[str]:
        return ["messages", *FURTHER_NAMES]

    def check_tokenizers(self, tokenizers: Mapping[TextField, Tokenizer]) -> None:
        check_templates(tokenizers[TEXT])

    def read_batch(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        """With a target, a record's own messages are its text and that. Otherwise the text's cell lists them."""
        if TARGET.text in columns:
            turns = [{"role": role, "content": ""} for role in (USER, ASSISTANT)]
            return read_conversations(columns, self.system_prompt, lambda row: (turns, {}))
        cells = columns[TEXT.text].fill_null("").to_pylist()
        return read_conversations(columns, self.system_prompt, lambda row: (parse_list(cells[row]), {}))

    def prepare(self, columns: dict[str, pa.Array], needs_split_key: bool = False) -> None:
        question = columns[TEXT.text]
        join_contents(columns)
        if needs_split_key:
            columns[SPLIT_KEY] = chat_turns(columns[MESSAGES], columns[TEXT.text]) if self.messages else question

    def tokenize(
        self, batch: Batch, tokenizer: Tokenizer, cleaner: Cleaner, offsets: bool, for_counting: bool
    ) -> Batch:
        return cleaner.filter_tokenized(_tokenize(batch, tokenizer, _render_whole))

    def tokenize_prompt(self, batch: Batch, tokenizer: Tokenizer) -> Batch:
        """Each conversation's tokens, with the start of an answer."""
        return _tokenize(batch, tokenizer, _render_prompt)

    def cleaned_texts(self, batch: Batch) -> dict[str, pa.Array]:
        conversations = cleaned_conversations(batch)
        messages = self._message_column([each.messages for each in conversations])
        return {"messages": messages, **self._further_columns(conversations)}

    def count_special_tokens(self, settings: SequenceSettings, vocabulary: Vocabulary) -> int:
        return 0  # the template has written them all

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """A conversation that is too long is truncated, for packing too."""
        if settings.add_special_tokens or settings.overflow not in self.overflows:
            raise UserError("a chat has neither windows nor special tokens beside its template's; remove that setting")
        settings = settings.updated(overflow="truncate", add_special_tokens=False)
        batch = _reject_unlearned(batch, settings, vocabulary)
        (row_splits, ids), (is_learned, is_kept) = unnest(batch[TEXT.input_ids]), _masks(batch, settings)
        labels = nest(row_splits, np.where(is_learned & is_kept, to_numpy(ids), IGNORED).astype(np.int32))
        batch = batch.with_columns({_LABELS.name: labels, _IS_LEARNED: None})
        arrangement = Arrangement(batch, settings, vocabulary, self.shard_columns)

        starts, ends = np.flatnonzero(np.diff(is_learned, prepend=False, append=False)).reshape(-1, 2).T
        kept_before, records = to_row_splits(is_kept), np.searchsorted(row_splits, starts, "right") - 1
        kept = kept_before[ends] - kept_before[starts]
        counts = {"whole": kept == ends - starts, "cut": (kept > 0) & (kept < ends - starts), "cut_off": kept == 0}
        for name, amounts in (counts | {"learned_tokens": kept}).items():
            arrangement.count(_AUDIT.key(name), np.bincount(records, amounts, len(batch)))
        for rows, _ in arrangement.parts():
            yield rows


def _render_whole(renderer: Renderer, conversation: Conversation, frame: str) -> list[Pieces]:
    return [renderer.render(conversation)]


def _render_prompt(renderer: Renderer, conversation: Conversation, frame: str) -> list[Pieces]:
    return [renderer.render_prompt(conversation)]


def _tokenize(batch: Batch, tokenizer: Tokenizer, render: Render) -> Batch:
    reasons: dict[int, str] = {}
    rendered = chain.from_iterable(render_records(batch, tokenizer, render, reasons))
    tokens, is_learned = tokenize_pieces(rendered, cast(Pretrained, tokenizer).load())
    texts, frames = batch[TEXT.text], batch[MESSAGES]
    raws = (_spell(frames[row].as_py(), texts[row].as_py().split(TOKEN_SEPARATOR)) for row in reasons)
    kept = reject_rows(batch, reasons, raws)
    columns = {TEXT.tokens: tokens.column(), _IS_LEARNED: nest(tokens.row_splits, is_learned)}
    return replace(kept.with_columns(columns | dict.fromkeys([TEXT.text, MESSAGES])), has_special_tokens=True)


def _spell(frame: str, contents: list[str]) -> str:
    """A record for the rejects. Cleaning may have changed the number of its contents."""
    try:
        return Conversation.of(frame, contents).to_json()
    except ValueError:
        return "\n".join([*contents, frame])


def _masks(batch: Batch, settings: SequenceSettings) -> tuple[Array, Array]:
    """For each token, whether it is an answer's, and whether its row can teach it. Nothing predicts a row's first."""
    row_splits, is_learned = unnest(batch[_IS_LEARNED])
    lengths = np.diff(row_splits)
    kept = np.minimum(lengths, settings.limit) if settings.limit else lengths
    starts = row_splits[:-1] if settings.truncating == "post" else row_splits[1:] - kept
    steps = np.zeros(row_splits[-1] + 1, np.int8)
    steps[(starts + 1)[kept > 1]], steps[(starts + kept)[kept > 1]] = 1, -1
    return to_numpy(is_learned), np.cumsum(steps[:-1], dtype=np.int8) > 0


def _reject_unlearned(batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Batch:
    row_splits, (is_learned, is_kept) = unnest(batch[_IS_LEARNED])[0], _masks(batch, settings)
    whole, kept = (np.diff(to_row_splits(mask)[row_splits]) for mask in (is_learned, is_learned & is_kept))
    cut = f"has nothing left to learn in {settings.limit} tokens; raise sequence.max_length"
    reasons = {
        row: cut if whole[row] else "has no message of the assistant's that is to be learned"
        for row in np.flatnonzero(kept == 0).tolist()
    }
    raws = (as_text(vocabulary.spell(batch[TEXT.input_ids][row].as_py()), vocabulary) for row in reasons)
    return reject_rows(batch, reasons, raws)
