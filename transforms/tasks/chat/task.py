"""The table's entry for chat."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from ... import storage
from ...batches import Upstream, reject_rows, with_columns
from ...batches.arrays import Array, bounds_of, nest, to_numpy, unnest
from ...batches.columns import (
    IGNORED,
    MESSAGES,
    POSITION_IDS,
    TARGET,
    TEXT,
    TOKEN_SEPARATOR,
    Column,
    TextField,
)
from ...cleaning import CleanSettings, filter_tokenized
from ...errors import UserError
from ...sequences import SequenceSettings
from ...settings import Settings
from ...tokenizing import (
    CHAT_TEMPLATE,
    LoadedTokenizer,
    TokenizerSettings,
    fetch_chat_template,
    load_pretrained,
    readable,
    token_name,
)
from ...vocabulary import Vocabulary
from ..seq2seq import Seq2Seq
from ..task import Audit, Task
from .messages import as_conversations, read_messages
from .template import ChatTemplate
from .tokenizing import tokenize_pieces

_IS_LEARNED = "_is_learned"
"""For each token, whether it is of an answer or ends one."""
_LABELS = Column("labels", "The ids of the assistant's turns, otherwise -100", filler=IGNORED, source="labels")
_AUDIT = Audit(
    "turns",
    "The model is trained on the assistant's messages, each with the token that ends it.",
    {"whole": "answers whole", "cut": "cut short", "cut_off": "cut off", "learned_tokens": "tokens to learn"},
)


class MessageSettings(Settings):
    messages: str | None = Field(default=None, description="a list of {role, content}, or of {from, value}")


class Chat(Task):
    name = "chat"
    settings = MessageSettings
    required = {"sequence": {"add_special_tokens": False}}
    ignored = {
        "input": ("text_pair", "label", "token_labels", "spans", "join"),
        "clean": ("sentences",),
        "tokenizer": ("split_special_tokens",),
        "output": ("offsets", "special_tokens_mask"),
    }
    own_keys = {"tokenizer": ("chat_template",)}
    overflows = ("truncate", "pack")
    packs_whole = has_prompt = True
    default_length = 1024
    record_columns = {MESSAGES: pa.string()}
    columns = (_LABELS, POSITION_IDS)
    audit = _AUDIT

    def reads_like(self, implied: Task) -> bool:
        return implied is self or isinstance(implied, Seq2Seq)

    def check(self, input_keys: Mapping[str, Any], tokenizer: TokenizerSettings) -> None:
        if not tokenizer.entry.is_pretrained:
            raise ValueError("a chat needs its model's tokenizer; set tokenizer.kind: pretrained, and tokenizer.source")
        if input_keys["messages"] and (input_keys["target"] or input_keys["text"] != "text"):
            raise ValueError("input.messages holds the whole conversation; remove input.text and input.target")

    def fetch_files(self, tokenizer: TokenizerSettings) -> dict[str, bytes]:
        if path := tokenizer.chat_template:
            return {CHAT_TEMPLATE: storage.read_setting("tokenizer.chat_template", path).encode()}
        if not (template := fetch_chat_template(tokenizer.source, tokenizer.revision)):
            raise UserError(f"{tokenizer.source} has no chat template; name a Jinja file in tokenizer.chat_template")
        return {CHAT_TEMPLATE: template}

    def text_fields(self, input_keys: Mapping[str, Any]) -> dict[TextField, str | tuple[str, ...]]:
        return {TEXT: input_keys["messages"]}

    def structured_fields(self, input_keys: Mapping[str, Any]) -> tuple[TextField, ...]:
        return (TEXT,)

    def read_batch(self, columns: dict[str, pa.Array], input_keys: Mapping[str, Any]) -> dict[int, str]:
        return read_messages(columns)

    def tokenize(
        self,
        batch: pa.RecordBatch,
        tokenizer: TokenizerSettings,
        clean: CleanSettings,
        offsets: bool,
        for_counting: bool,
    ) -> pa.RecordBatch:
        batch = as_conversations(batch) if TARGET.text in batch.schema.names else batch
        return filter_tokenized(self._render(batch, tokenizer, is_prompt=False), [clean])

    def tokenize_prompt(self, batch: pa.RecordBatch, tokenizer: TokenizerSettings) -> pa.RecordBatch:
        return self._render(batch, tokenizer, is_prompt=True)

    def _render(self, batch: pa.RecordBatch, settings: TokenizerSettings, is_prompt: bool) -> pa.RecordBatch:
        tokenizer = load_pretrained(settings)
        template = _load_template(tokenizer, self.fetch_files(settings)[CHAT_TEMPLATE])
        texts, rendered, reasons = batch[TEXT.text].to_pylist(), [], {}
        for row, (frame, text) in enumerate(zip(batch[MESSAGES].to_pylist(), texts, strict=True)):
            try:
                rendered.append(template.pieces(frame, text.split(TOKEN_SEPARATOR), is_prompt))
            except ValueError as error:
                reasons[row] = str(error)
        batch = reject_rows(batch, reasons, (texts[row].replace(TOKEN_SEPARATOR, "\n") for row in reasons))
        tokens, is_learned = tokenize_pieces(rendered, tokenizer)
        columns = {TEXT.tokens: tokens.column(), _IS_LEARNED: nest(tokens.bounds, is_learned)}
        batch = with_columns(batch, columns | dict.fromkeys([TEXT.text, TEXT.is_split, MESSAGES]))
        return Upstream.note(batch, has_special_tokens=True)

    def make_rows(
        self, batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary
    ) -> Iterator[pa.RecordBatch]:
        """A conversation that is too long is truncated, for packing too."""
        if _IS_LEARNED not in batch.schema.names:
            raise UserError("conversations are rendered by the job, and not by Tokenize; use `malmoi run`")
        settings = settings.updated(overflow="truncate")
        batch = _reject_unlearned(batch, settings, vocabulary)
        (bounds, ids), (is_learned, is_kept) = unnest(batch[TEXT.input_ids]), _masks(batch, settings)
        labels = nest(bounds, np.where(is_learned & is_kept, to_numpy(ids), IGNORED).astype(np.int32))
        arrangement = self.arrange(with_columns(batch, {_LABELS.name: labels, _IS_LEARNED: None}), settings, vocabulary)

        starts, ends = (
            np.flatnonzero(np.diff(is_learned.astype(np.int8), prepend=0, append=0) == step) for step in (1, -1)
        )
        kept_before, records = bounds_of(is_kept), np.searchsorted(bounds, starts, "right") - 1
        kept = kept_before[ends] - kept_before[starts]
        counts = {"whole": kept == ends - starts, "cut": (kept > 0) & (kept < ends - starts), "cut_off": kept == 0}
        for name, amounts in (counts | {"learned_tokens": kept}).items():
            arrangement.ledger.tally(batch, _AUDIT.key(name), np.bincount(records, amounts, len(batch)))
        for rows, _ in arrangement.parts():
            yield rows

    def mark_trained(self, labels: list[int], names: list[str]) -> list[str | None]:
        return [None if label < 0 else "" for label in labels]


@lru_cache(maxsize=2)
def _load_template(tokenizer: LoadedTokenizer, source: bytes) -> ChatTemplate:
    names = {key: token_name(value) for key, value in tokenizer.config.items() if key.endswith("_token")}
    variables = {key: name for key, name in names.items() if isinstance(name, str)}
    return ChatTemplate(source.decode().replace("\r\n", "\n"), variables, tokenizer.special_pattern)


def _masks(batch: pa.RecordBatch, settings: SequenceSettings) -> tuple[Array, Array]:
    """For each token, whether it is an answer's, and whether its row can teach it. Nothing predicts a row's first."""
    bounds, is_learned = unnest(batch[_IS_LEARNED])
    lengths = np.diff(bounds)
    kept = np.minimum(lengths, settings.limit) if settings.limit else lengths
    starts = bounds[:-1] if settings.truncating == "post" else bounds[1:] - kept
    steps = np.zeros(bounds[-1] + 1, np.int8)
    steps[(starts + 1)[kept > 1]], steps[(starts + kept)[kept > 1]] = 1, -1
    return to_numpy(is_learned), np.cumsum(steps[:-1], dtype=np.int8) > 0


def _reject_unlearned(batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary) -> pa.RecordBatch:
    bounds, (is_learned, is_kept) = unnest(batch[_IS_LEARNED])[0], _masks(batch, settings)
    whole, kept = (np.diff(bounds_of(mask)[bounds]) for mask in (is_learned, is_learned & is_kept))
    cut = f"has nothing left to learn in {settings.limit} tokens; raise sequence.max_length"
    reasons = {
        row: cut if whole[row] else "has no message of the assistant's" for row in np.flatnonzero(kept == 0).tolist()
    }
    raws = (" ".join(readable(vocabulary.spell(batch[TEXT.input_ids][row].as_py()), vocabulary)) for row in reasons)
    return reject_rows(batch, reasons, raws)
