"""Encoding new text by the very functions that built the dataset."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from malmoi.transforms.batches import Upstream, for_users, list_rejects
from malmoi.transforms.batches.arrays import Array
from malmoi.transforms.batches.columns import TOKEN_SEPARATOR, shard_columns
from malmoi.transforms.cleaning import clean_to_serve
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences import Padding, add_one_hot, add_special_tokens_mask, one_hot, pad, to_rows, to_stream
from malmoi.transforms.tokenizing import encode, tokenize
from malmoi.transforms.vocabulary import Vocabulary

from ..config import Config

Text = str | Sequence[str]
"""A string, or its tokens."""


class Encoder:
    """Made by `Dataset.encoder`. Steps that leave whole records out, such as `drop_matching`, do not apply."""

    def __init__(self, folder: str, config: Config, vocabulary: Vocabulary) -> None:
        self._task, self._fields = config.chosen_task, list(config.input.text_fields)
        self._join = config.input.join
        self._clean, self._sequence, self._output = config.clean.for_serving(), config.sequence, config.output
        self._tokenizer = config.tokenizer.entry.reading_from(folder, config.tokenizer)
        self._vocabulary, self._padding = vocabulary, Padding.of(config.sequence, vocabulary)
        self._columns = shard_columns(self._task.columns)

    def tokenize(self, text: Text) -> list[str]:
        """All of the text's tokens, known or not, with no special tokens."""
        batch = self._tokenize([[text]], offsets=False)
        if self._tokenizer.entry.has_trained(self._vocabulary):
            batch = encode(batch, self._vocabulary, keep_tokens=True)
        return list(batch["tokens"].flatten().to_pylist())

    def encode(self, text: Text, pair: Text | None = None) -> dict[str, Any]:
        """Encode one text as one row. Where a text can make several (windows, packing, sentences), values list them."""
        if self._join is None and isinstance(text, list | tuple) and any(len(str(each).split()) > 1 for each in text):
            warnings.warn(
                "encode takes a list as the tokens of one text; for many texts, use encode_batch", stacklevel=2
            )
        columns = self.encode_batch([text], None if pair is None else [pair])
        if self._sequence.overflow != "truncate" or any(step.multiplies_records for step in self._clean.steps):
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

        batch = encode(self._tokenize(given, self._output.offsets), self._vocabulary, self._output.tokens)
        if self._output.special_tokens_mask:
            batch = add_special_tokens_mask(batch)
        parts = list(self._task.make_rows_to_serve(batch, self._sequence, self._vocabulary))
        rows = pa.concat_batches(list(map(_without_rejects, parts)))
        if self._sequence.overflow == "pack":
            rows = to_rows(to_stream(rows, self._columns), self._sequence.limit or 1)
        rows = pad(rows, self._padding, self._columns)
        if self._output.one_hot:
            rows = add_one_hot(rows, self._padding.embedding_size)
        return dict(for_users(rows, self._columns).to_pydict())

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        """Turn ids back into text, as far as the tokens keep it. The unknown token always stays."""
        scheme, size = self._vocabulary.scheme, len(self._vocabulary)
        skipped = {*scheme.reserved, scheme.pad_id} - {scheme.unknown_id} if skip_special_tokens else set()
        chosen = [index for index in map(int, ids) if index not in skipped]
        if strays := [index for index in chosen if not 0 <= index < size and index != self._padding.value]:
            raise UserError(f"{strays[0]} is no id of this vocabulary of {size:,}")
        known = [index for index in chosen if 0 <= index < size]
        return str(self._tokenizer.entry.join(self._vocabulary.spell(known), self._tokenizer))

    def one_hot(self, text_or_ids: str | Sequence[Any] | Array) -> Array:
        """A vector of the embedding's size for each id, or for each position of the text's row."""
        ids = self.encode(text_or_ids)["input_ids"] if isinstance(text_or_ids, str) else text_or_ids
        return one_hot(np.asarray(ids), self._padding.embedding_size)

    def _tokenize(self, given: list[list[Text]], offsets: bool) -> pa.RecordBatch:
        """Clean and tokenize records, given a list of texts for each of their first fields."""
        columns = {}
        for field, texts in zip(self._fields, given, strict=False):
            try:
                between = TOKEN_SEPARATOR if self._join is None else self._join
                joined = [text if isinstance(text, str) else between.join(text) for text in texts]
                columns[field.text] = pa.array(joined, pa.string())
            except (TypeError, UnicodeEncodeError) as error:
                raise UserError(f"a text must be a string of valid Unicode, or a list of such ({error})") from None
            columns[field.is_split] = pa.array(
                [self._join is None and not isinstance(text, str) for text in texts], pa.bool_()
            )
        batch = Upstream(fields=[field.name for field in self._fields]).attach(pa.record_batch(columns))
        cleaned = clean_to_serve(batch, self._clean, offsets)
        return _without_rejects(tokenize(cleaned, self._tokenizer, [self._clean], offsets, for_counting=False))


def _without_rejects(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The batch, if it has no rejects. What the job would reject is an error here."""
    for reject in list_rejects(batch):
        raise UserError(reject["reason"])
    return batch
