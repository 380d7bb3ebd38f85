"""The task: each answer is tokenized behind the prompt, as TRL does it."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from ...cleaning.cleaner import Cleaner
from ...core import Batch, reject_rows
from ...core.arrays import Array, nest, to_numpy, to_row_splits, unnest
from ...core.columns import CLEANED, INPUT_IDS, MESSAGES, SPLIT_KEY, TEXT, TOKEN_SEPARATOR, Column, TextField
from ...errors import UserError
from ...sequences.arranging import count_rows, truncate
from ...sequences.settings import SequenceSettings
from ...sequences.special_tokens import template_of
from ...tokenizers.readable import as_text
from ...tokenizers.tokenizer import Tokenizer
from ...vocabulary.vocabulary import Template, Vocabulary
from ..chat.conversational import FURTHER_NAMES, Conversational, cleaned_conversations
from ..chat.messages import Conversation, Listing, join_contents, read_conversations
from ..feature import Audit
from ..items import NOT_FOR_ITEMS, take_items
from .reading import list_pair, prompt_and_answers, shared_prompt
from .tokenizing import IS_PLAIN, MIXED, shared_lengths, tokenize_pairs

_CHOSEN, _REJECTED = TextField("chosen"), TextField("rejected")
_NAMES = ("prompt", _CHOSEN.name, _REJECTED.name)
_CHOSEN_IDS = Column("chosen_ids", "The prompt with the chosen answer", holds_text=True)
_REJECTED_IDS = Column("rejected_ids", "The prompt with the rejected answer", holds_text=True)
_PROMPT_LENGTH = Column("prompt_length", "How many ids at the start of both are the prompt's")
_AUDIT = Audit(
    "pairs",
    "A reward model learns length first. If one side is mostly the longer, it may learn little else.",
    {
        "chosen_longer": "where chosen is longer",
        "rejected_longer": "where rejected is longer",
        "same_length": "of one length",
        "chosen_tokens": "tokens in chosen answers",
        "rejected_tokens": "tokens in rejected answers",
    },
)
_BARE_FRAME = r'^\{"messages": \[\{"role": "user"\}(, \{"role": "assistant"\})+\], "answers": [^\]]*\]\}$'
_PLAIN, _CONVERSATIONS = "plain pairs", "conversational pairs"


class Preference(Conversational):
    prompt: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(
        default=None, description="a text or messages, which both answers follow"
    )
    chosen: str | None = Field(default=None, description="the better answer")
    rejected: str | None = Field(default=None, description="the worse answer")
    as_chat: bool = Field(default=False, description="makes messages of texts, for the chat template")

    implied_by = _NAMES
    required = {"sequence": {"padding": "none"}}
    defaults = {"output": {"text": True}}
    ignored = {
        "input": ("text", "text_pair", "target", "messages", "label", "token_labels", "spans", "join"),
        "clean": ("sentences",),
        "sequence": ("truncating", "pad_value"),
        **NOT_FOR_ITEMS,
    }
    own_keys = {**Conversational.own_keys, "input": (*Conversational.own_keys["input"], *_NAMES, "as_chat")}
    overflows = ("truncate",)
    record_columns = {**Conversational.record_columns, IS_PLAIN: pa.bool_()}
    columns = (_CHOSEN_IDS, _REJECTED_IDS, _PROMPT_LENGTH)
    audit = _AUDIT

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.chosen and self.rejected):
            raise ValueError("the task preference needs input.chosen and input.rejected; name their columns")
        return self

    @property
    def text_fields(self) -> dict[TextField, str | tuple[str, ...]]:
        first = {TEXT: self.prompt, _CHOSEN: self.chosen} if self.prompt else {TEXT: self.chosen}
        return {field: name or "" for field, name in (first | {_REJECTED: self.rejected}).items()}

    @property
    def served_fields(self) -> list[TextField]:
        return [TEXT, _CHOSEN]

    @property
    def text_names(self) -> list[str]:
        return [*_NAMES, *FURTHER_NAMES]

    def read_batch(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        if isinstance(self.prompt, tuple) and _REJECTED.text in columns:  # a served prompt is whole
            parts = take_items(columns, TEXT, self.prompt)
            columns[TEXT.text] = pa.array(("\n".join(filter(None, each)) for each in parts), pa.string())
        names = [each.text for each in (TEXT, _CHOSEN, _REJECTED) if each.text in columns]
        cells = [columns[name].fill_null("").to_pylist() for name in names]
        prompts = cells.pop(0) if _CHOSEN.text in columns else [None] * len(cells[0])
        is_plain = np.zeros(len(prompts), bool)

        def list_messages(row: int) -> Listing:
            listing, is_plain[row] = list_pair(prompts[row], [each[row] for each in cells])
            if is_plain[row] and self.as_chat and not (prompts[row] or "").strip():
                raise ValueError("has no prompt, which input.as_chat needs; name its column in input.prompt")
            return listing

        reasons = read_conversations(columns, self.system_prompt, list_messages)
        # A system prompt, a history or tools can only be put before a prompt by the chat template.
        is_bare = to_numpy(pc.match_substring_regex(columns[MESSAGES], _BARE_FRAME))
        columns[IS_PLAIN] = pa.array(is_plain & is_bare & (not self.as_chat))
        return reasons

    def prepare(self, columns: dict[str, pa.Array], needs_split_key: bool = False) -> None:
        """The prompt decides the split, so that all its pairs stay together."""
        for field in (_CHOSEN, _REJECTED):
            columns.pop(field.text, None)
            columns.pop(field.is_split, None)
        join_contents(columns)
        if needs_split_key:
            pairs = map(_contents, columns[MESSAGES].to_pylist(), columns[TEXT.text].to_pylist())
            columns[SPLIT_KEY] = pa.array(("\n".join(prompt) for prompt, *_ in pairs), pa.string())

    def review(self, batch: Batch) -> Batch:
        texts, reasons = [], {}
        for row, (frame, text) in enumerate(
            zip(batch[MESSAGES].to_pylist(), batch[TEXT.text].to_pylist(), strict=True)
        ):
            contents = [each for own in _contents(frame, text) for each in own]
            stripped = Conversation.of(frame, list(map(str.strip, contents)))
            _, chosen, rejected = prompt_and_answers(stripped.messages, frame)
            if chosen == rejected:
                reasons[row] = "its chosen and rejected answers are the same"
            texts.append(TOKEN_SEPARATOR.join(contents))
        raws = (batch[TEXT.text][row].as_py().replace(TOKEN_SEPARATOR, "\n") for row in reasons)
        kept = reject_rows(batch.with_columns({TEXT.text: pa.array(texts, pa.string())}), reasons, raws)
        is_plain = to_numpy(kept[IS_PLAIN])
        return super().review(kept.count(_PLAIN, is_plain).count(_CONVERSATIONS, ~is_plain))

    def tokenize(
        self, batch: Batch, tokenizer: Tokenizer, cleaner: Cleaner, offsets: bool, for_counting: bool
    ) -> Batch:
        return cleaner.filter_tokenized(tokenize_pairs(batch, tokenizer, cleaner, for_counting))

    def measure(self, batch: Batch, column: str) -> Array:
        return np.asarray(_item_lengths(batch).sum(axis=2).max(axis=1))

    def settled(self, counts: Counter[str]) -> Self:
        if counts[_PLAIN] and counts[_CONVERSATIONS]:
            raise UserError(MIXED)
        return super().settled(counts).updated(as_chat=not counts[_PLAIN])

    def cleaned_texts(self, batch: Batch) -> dict[str, pa.Array]:
        conversations = cleaned_conversations(batch)
        frames = batch[CLEANED + MESSAGES].to_pylist()
        pairs = [prompt_and_answers(each.messages, frame) for each, frame in zip(conversations, frames, strict=True)]
        sides = {name: [pair[index] for pair in pairs] for index, name in enumerate(_NAMES)}
        if not self.as_chat:
            return {name: pa.array([own[0]["content"] for own in side], pa.string()) for name, side in sides.items()}
        return {name: self._message_column(side) for name, side in sides.items()} | self._further_columns(conversations)

    def count_special_tokens(self, settings: SequenceSettings, vocabulary: Vocabulary) -> int:
        return 0 if self.as_chat else _template_of_texts(settings, vocabulary).size

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """A served record has one answer, and gives `input_ids`."""
        template = _template_of_texts(settings, vocabulary) if batch[IS_PLAIN].true_count else Template.bare(1)
        lengths = _item_lengths(batch)
        whole = nest(to_row_splits(lengths.sum(axis=2).ravel()), unnest(batch[TEXT.input_ids])[1])
        ids, is_cut = truncate(whole, settings.updated(truncating="post"), template)
        if is_cut.any():
            settings.check_may_cut()
        used = dict.fromkeys([INPUT_IDS.name, TEXT.item_lengths, IS_PLAIN])
        if lengths.shape[1] == 1:
            yield batch.with_columns(used | {INPUT_IDS.name: ids})
            return

        chosen, rejected = (ids.take(np.arange(side, len(ids), 2)) for side in (0, 1))
        sizes, is_cut = np.diff(unnest(ids)[0]).reshape(-1, 2), is_cut[::2] | is_cut[1::2]
        is_same = shared_lengths(chosen, rejected) == sizes.max(axis=1)
        cut = f"has nothing that tells its answers apart in {settings.limit} tokens; raise sequence.max_length"
        reasons = {
            row: cut if is_cut[row] else "its answers have the same ids" for row in np.flatnonzero(is_same).tolist()
        }
        prompts = lengths[:, 0, 0] + len(template.prefix)
        columns = {
            _CHOSEN_IDS.name: chosen,
            _REJECTED_IDS.name: rejected,
            _PROMPT_LENGTH.name: prompts.astype(np.int32),
        }
        raws = (as_text(vocabulary.spell(chosen[row].as_py()), vocabulary) for row in reasons)
        rows = reject_rows(batch.with_columns(used | columns), reasons, raws)

        lengths, sizes, is_cut = lengths[~is_same], sizes[~is_same], is_cut[~is_same]
        of_chosen, of_rejected = lengths[:, :, 1].T
        amounts = of_chosen > of_rejected, of_chosen < of_rejected, of_chosen == of_rejected, of_chosen, of_rejected
        for name, each in zip(_AUDIT.counts, amounts, strict=True):
            rows = rows.count(_AUDIT.key(name), each)
        longest = lengths.sum(axis=2).max(axis=1) + template.size
        yield count_rows(rows, np.ones(len(rows), int), sizes.sum(axis=1), is_cut, longest)


def _contents(frame: str, text: str) -> list[list[str]]:
    """The contents of the prompt and of each answer. Whole texts give their shared start to the prompt."""
    prompt, *answers = prompt_and_answers(text.split(TOKEN_SEPARATOR), frame)
    if prompt != [""] or list(map(len, answers)) != [1, 1]:
        return [prompt, *answers]
    shared = shared_prompt(answers[0][0], answers[1][0])
    return [[shared], *([each[0][len(shared) :]] for each in answers)]


def _item_lengths(batch: Batch) -> Array:
    """By record and answer: the length of the prompt, and of the answer."""
    records, lengths = unnest(batch[TEXT.item_lengths])
    return to_numpy(lengths).reshape(len(batch), records[1] // 2 if len(batch) else 2, 2)


def _template_of_texts(settings: SequenceSettings, vocabulary: Vocabulary) -> Template:
    """The tokenizer's special tokens, with its end of text if they have none at the end."""
    template, end = template_of(settings, vocabulary, 1), vocabulary.special_tokens.separator_id
    if template.suffix or end is None or settings.add_special_tokens is False:
        return template
    return Template.around(template.prefix, [(end, 0)])
