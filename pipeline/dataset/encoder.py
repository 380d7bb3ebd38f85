"""Encoding new text by the very functions that built the dataset."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from malmoi.transforms.core import Batch, for_users, list_rejects, with_columns
from malmoi.transforms.core.arrays import Array, nest, ordinals, to_numpy, to_row_splits, unnest
from malmoi.transforms.core.columns import (
    ATTENTION_MASK,
    IGNORED,
    INPUT_IDS,
    LABEL,
    OFFSET_MAPPING,
    SPECIAL_TOKENS_MASK,
    TARGET,
    TEXT,
    TOKEN_SEPARATOR,
    Column,
    TextField,
)
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences.arranging import add_special_tokens_mask
from malmoi.transforms.sequences.packing import pack_whole, to_rows, to_stream
from malmoi.transforms.sequences.padding import Padding, add_one_hot, one_hot, pad
from malmoi.transforms.tasks.cells import hold_sentences
from malmoi.transforms.tasks.preprocessor import Preprocessor, TextEncoder
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .shortcut import Shortcut

if TYPE_CHECKING:
    from malmoi.transforms.tasks.chat.task import Chat
    from malmoi.transforms.tasks.token_labels.task import TokenLabels

Text = str | Sequence[Any]
"""A string, or its tokens. For a chat, a list of messages."""


class Encoder:
    """Made by `Dataset.encoder`. Steps that leave whole records out, such as `drop_matching`, do not apply."""

    def __init__(
        self,
        preprocessor: Preprocessor,
        vocabularies: Mapping[str, Vocabulary],
        label_names: list[str],
        columns: list[Column],
    ) -> None:
        self._preprocessor, self._vocabularies, self._label_names, self._columns = (
            preprocessor,
            vocabularies,
            label_names,
            columns,
        )
        self._task, self._sequence, self._output = preprocessor.task, preprocessor.sequence, preprocessor.output
        self._cleaner, self._tokenizer = preprocessor.encoder.cleaner, preprocessor.encoder.tokenizer
        self._fields, self._vocabulary = self._task.served_fields, vocabularies[TEXT.name]
        self._padding, self._needs_offsets = Padding.of(self._sequence, self._vocabulary), preprocessor.needs_offsets
        self._shortcut = (
            Shortcut(preprocessor, self._vocabulary, self._finish) if Shortcut.applies(preprocessor) else None
        )

    def tokenize(self, text: Text) -> list[str]:
        """All of the text's tokens, known or not, with no special tokens."""
        if len(self._fields) == 1:
            batch = self._tokenize([[text]], offsets=False)
        else:
            batch = self._tokenize_alone([text], self._preprocessor.encoder, TEXT)
        if self._vocabulary.special_tokens.trained_by:
            batch = encode(batch, self._vocabulary, keep_tokens=True)
        return list(batch["tokens"].flatten().to_pylist())

    def encode(self, text: Text, pair: Text | None = None) -> dict[str, Any]:
        """Encode one text as one row. Where a text can make several (windows, packing, sentences), values list them.

        For multiple choice `pair` is the list of choices, and for preference an answer to the prompt `text`.
        """
        if self._shortcut and isinstance(text, str) and isinstance(pair, str | None):
            with suppress(UnicodeEncodeError, UserError):  # the usual way explains it
                if row := self._shortcut.encode([text] if pair is None else [text, pair]):
                    return row
        columns = self.encode_batch([text], None if pair is None else [pair])
        if self._sequence.overflow != "truncate" or any(step.multiplies_records for step in self._cleaner.steps):
            return columns
        return {name: rows[0] for name, rows in columns.items()}

    def encode_batch(self, texts: Iterable[Text], pairs: Iterable[Text] | None = None) -> dict[str, list[Any]]:
        """Encode many texts. Gives the dataset's columns that follow from text, each as a list of rows."""
        if isinstance(texts, str) or isinstance(pairs, str):
            raise UserError("encode_batch takes lists of texts; for one text, use encode")
        given = [list(texts)] if pairs is None else [list(texts), list(pairs)]
        if len(given) != len(self._fields):
            raise UserError(
                "this dataset holds " + ("pairs; give two texts" if pairs is None else "no pairs; give one text")
            )
        if len(set(map(len, given))) > 1:
            raise UserError("texts and pairs must have the same length")

        return self._finish(encode(self._tokenize(given, self._needs_offsets), self._vocabulary, self._output.tokens))

    def encode_feature(self, name: str, texts: Iterable[Text]) -> dict[str, list[Any]]:
        """Encode texts as a feature such as `positive` has them, with its own cleaning and length."""
        features = {each.name: each for each in self._task.features}
        if name not in features or isinstance(texts, str):
            raise UserError(
                f"expected a list of texts, and one of the features: {', '.join(features) or 'it has none'}"
            )
        feature, sequence, vocabulary = features[name], self._preprocessor.sequences[name], self._vocabularies[name]
        tokens = self._tokenize_alone(list(texts), self._preprocessor.encoder_of(name), feature.field)
        rows = feature.arrange(encode(tokens, vocabulary), sequence, vocabulary).rows
        padded = pad(rows, self._preprocessor.padding(self._vocabularies), feature.columns)
        return dict(for_users(padded, feature.columns).to_pydict())

    def encode_prompt(self, messages: Text, tools: Sequence[Any] | None = None) -> dict[str, list[int]]:
        """A conversation, or one message of the user's, with the start of the answer. It is not cut or padded."""
        if not self._task.is_chat:
            raise UserError(f"only a chat has a prompt, and this dataset's task is {self._task.name}; use encode")
        conversation = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        further = {"tools": json.dumps(tools)} if tools else {}
        records = self._clean_texts([[conversation]], False, **further)
        tokens = _without_rejects(cast("Chat", self._task).tokenize_prompt(records, self._tokenizer))
        ids = encode(tokens, self._vocabulary)[INPUT_IDS.name][0].as_py()
        return {INPUT_IDS.name: ids, ATTENTION_MASK.name: [1] * len(ids)}

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        """Turn ids back into text, as far as the tokens keep it. The unknown token always stays."""
        return self._decode(ids, skip_special_tokens, TEXT.name)

    def decode_target(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        """As `decode`, for a target's ids: `labels`, or what a model has generated."""
        return self._decode(ids, skip_special_tokens, TARGET.name if TARGET.name in self._vocabularies else TEXT.name)

    def decode_spans(self, text: Text, tags: Sequence[Any] | Array) -> list[dict[str, Any]]:
        """Turn a tag's id for each position of `encode(text)` into entities: `start`, `end` and `label` in the text."""
        if not self._task.labels_words:
            raise UserError(f"only token labels turn into spans, and this dataset's task is {self._task.name}")
        batch = encode(self._tokenize([[text]], self._needs_offsets), self._vocabulary)
        places = nest(np.array([0, count := len(batch[INPUT_IDS.name][0])]), np.arange(count, dtype=np.int32))
        # With each token's place as its id, the rows tell where each token went.
        framed = add_special_tokens_mask(batch.with_columns({INPUT_IDS.name: places}))
        rows = pad(self._make_rows(framed), self._padding, self._columns)
        is_text = to_numpy(rows[SPECIAL_TOKENS_MASK.name].flatten()) == 0
        given = np.concatenate([np.empty(0), *map(np.ravel, tags)]).astype(np.int64)
        if len(given) != len(is_text) or given.max(initial=0) >= max(len(self._label_names), 1):
            raise UserError(f"expected a tag's id for each of the {len(is_text):,} positions that encode gives")

        row_splits = unnest(rows[SPECIAL_TOKENS_MASK.name])[0]
        sizes = np.diff(to_row_splits(is_text)[row_splits])
        context = np.minimum(ordinals(sizes), np.repeat(sizes, sizes) - 1 - ordinals(sizes))
        order = np.argsort(context, kind="stable")  # of a token's windows, the one with the most around it wins
        by_token = np.full(count, IGNORED)
        by_token[to_numpy(rows[INPUT_IDS.name].flatten())[is_text][order]] = given[is_text][order]
        spans = cast("TokenLabels", self._task).find_spans(batch, by_token, self._label_names)
        return [dict(zip(("start", "end", "label"), span, strict=True)) for span in spans]

    def one_hot(self, text_or_ids: str | Sequence[Any] | Array) -> Array:
        """A vector of the embedding's size for each id, or for each position of the text's row."""
        ids = self.encode(text_or_ids)["input_ids"] if isinstance(text_or_ids, str) else text_or_ids
        return one_hot(np.asarray(ids), self._padding.embedding_size)

    def _decode(self, ids: Iterable[int], skips: bool, feature: str) -> str:
        vocabulary, tokenizer = self._vocabularies[feature], self._preprocessor.encoder_of(feature).tokenizer
        special_tokens, size = vocabulary.special_tokens, len(vocabulary)
        skipped = {*special_tokens.reserved, special_tokens.pad_id} - {special_tokens.unknown_id} if skips else set()
        chosen = [index for index in map(int, ids) if index not in skipped]
        if strays := [
            index for index in chosen if not 0 <= index < size and index not in (self._padding.value, IGNORED)
        ]:
            raise UserError(f"{strays[0]} is no id of this vocabulary of {size:,}")
        return str(tokenizer.join(vocabulary.spell([index for index in chosen if 0 <= index < size])))

    def _finish(self, batch: Batch) -> dict[str, list[Any]]:
        """The columns of the rows of these encoded records."""
        if self._output.special_tokens_mask:
            batch = add_special_tokens_mask(batch)
        rows, length = self._make_rows(batch), self._sequence.limit or 1
        if self._sequence.overflow == "pack" and self._task.is_chat:
            rows = pack_whole(rows, length, self._columns)
        elif self._sequence.overflow == "pack":
            rows = to_rows(to_stream(rows, self._columns), length)
        rows = pad(
            rows if self._output.offsets else with_columns(rows, {OFFSET_MAPPING.name: None}),
            self._padding,
            self._columns,
        )
        if self._output.one_hot:
            rows = add_one_hot(rows, self._padding.embedding_size)
        return dict(for_users(rows, self._columns).to_pydict())

    def _make_rows(self, batch: Batch) -> pa.RecordBatch:
        parts = self._task.make_rows(batch, self._sequence, self._vocabulary)
        return pa.concat_batches([_without_rejects(part).rows for part in parts])

    def _tokenize(self, given: list[list[Text]], offsets: bool) -> Batch:
        records = self._clean_texts(given, offsets)
        return _without_rejects(self._task.tokenize(records, self._tokenizer, self._cleaner, offsets, False))

    def _tokenize_alone(self, texts: list[Text], encoder: TextEncoder, field: TextField) -> Batch:
        """Tokenize texts that are no whole records."""
        columns = self._read_texts(field, texts, are_messages=False)
        self._join_lists(columns, [field])
        batch = Batch(pa.record_batch(columns), (field,))
        return _without_rejects(encoder.tokenizer.tokenize(encoder.cleaner.serve(batch), encoder.cleaner, False, False))

    def _clean_texts(self, given: list[list[Text]], offsets: bool, **further: str) -> Batch:
        """Read and clean records, given the texts of each of their first fields, and a lone record's further cells."""
        optional = self._task.optional_keys
        columns = {optional[key]: pa.array([cell]) for key, cell in further.items() if key in optional}
        for field, texts in zip(self._fields, given, strict=False):
            columns |= self._read_texts(field, texts, self._task.reads_messages)
        for reason in self._task.read_batch(columns).values():
            raise UserError(f"the record {reason}".replace("record its", "record's"))
        columns.pop(LABEL, None)
        self._join_lists(columns, self._fields)
        self._task.prepare(columns)
        batch = Batch(pa.record_batch(columns), tuple(self._fields))
        return self._cleaner.serve(batch, offsets)

    def _read_texts(self, field: TextField, texts: list[Text], are_messages: bool) -> dict[str, pa.Array]:
        """The columns that a format would have read."""
        spell = json.dumps if are_messages else TOKEN_SEPARATOR.join
        try:
            spelt = pa.array([text if isinstance(text, str) else spell(text) for text in texts], pa.string())
        except (TypeError, UnicodeEncodeError) as error:
            raise UserError(f"a text must be a string of valid Unicode, or a list of such ({error})") from None
        is_split = pa.array([not (are_messages or isinstance(text, str)) for text in texts], pa.bool_())
        columns = {field.text: spelt, field.is_split: is_split}
        has_choices = field.is_main and field in self._task.item_fields
        may_list_texts = self._task.join is not None or self._task.labels_words or has_choices
        if not may_list_texts and hold_sentences(columns, field):
            raise UserError(
                "a list is the tokens of one text, and this one holds sentences; join them, or give them to "
                "encode_batch as texts of their own"
            )
        return columns

    def _join_lists(self, columns: dict[str, pa.Array], fields: Iterable[TextField]) -> None:
        """With `input.join`, a list is the parts of one text."""
        for field in (each for each in fields if each.is_split in columns and self._task.join is not None):
            joined = pc.replace_substring(columns[field.text], TOKEN_SEPARATOR, self._task.join)
            columns[field.text] = pc.if_else(columns.pop(field.is_split), joined, columns[field.text])


def _without_rejects(batch: Batch) -> Batch:
    """The batch, if it has no rejects. What the job would reject is an error here."""
    for reject in list_rejects(batch):
        raise UserError(reject["reason"])
    return batch
