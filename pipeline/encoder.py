"""New text -> rows, by the very functions that built the dataset."""

from collections.abc import Iterable, Sequence
from typing import Any

import hgtk
import numpy as np
import pyarrow as pa

from malmoi.transforms.arrays import Array
from malmoi.transforms.batches import Ledger, published, with_columns
from malmoi.transforms.cleaning.clean import clean_text
from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.errors import UserError
from malmoi.transforms.reading.parsed import PRESPLIT_SEPARATOR
from malmoi.transforms.sequences.packing import to_rows, to_stream
from malmoi.transforms.sequences.padding import Padding, one_hot, pad
from malmoi.transforms.sequences.rows import arrange
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.tokenizing.pretrained import load_pretrained
from malmoi.transforms.tokenizing.settings import TokenizerSettings
from malmoi.transforms.tokenizing.tokenize import tokenize
from malmoi.transforms.vocabulary.lookup import encode
from malmoi.transforms.vocabulary.vocabulary import Vocabulary
from malmoi.transforms.writing.settings import OutputSettings

from .manifest import Manifest

Text = str | Sequence[str]
"""A string, or its tokens."""

_END_OF_SYLLABLE = "ᴥ"


class Encoder:
    """Made by `Dataset.encoder`. Filters on whole records (`drop_matching`, `deduplicate`) do not apply."""

    def __init__(self, folder: str, manifest: Manifest, vocabulary: Vocabulary) -> None:
        stored = manifest.config
        own_copy = {"source": folder} if stored["tokenizer"]["kind"] == "pretrained" else {}
        self._tokenizer = TokenizerSettings.model_validate(stored["tokenizer"] | own_copy)
        self._clean = CleanSettings.model_validate(stored["clean"] | {"drop_matching": None})
        self._sequence = SequenceSettings.model_validate(stored["sequence"])
        self._output = OutputSettings.model_validate(stored["output"])
        self._is_question = stored["input"]["format"] == "squad"
        self._is_pair = self._is_question or bool(stored["input"]["text_pair"])
        self._vocabulary = vocabulary
        self._padding = Padding.of(self._sequence, vocabulary, self._output.one_hot)
        # The morphemes shaped the training only, so serving needs no analyzer.
        self._tokenizer = self._tokenizer.model_copy(update={"morphemes": False})

    def tokenize(self, text: Text) -> list[str]:
        """All of the text's tokens, known or not, with no special tokens."""
        batch = self._tokenize({"text": [text]}, offsets=False)
        if self._tokenizer.kind == "wordpiece":
            batch = encode(batch, self._vocabulary, keep_tokens=True)
        return list(batch["tokens"].flatten().to_pylist())

    def encode(self, text: Text, pair: Text | None = None) -> dict[str, Any]:
        """One row; but where a text can make several (windows, packing, sentences), each value lists the rows'."""
        columns = self.encode_batch([text], None if pair is None else [pair])
        if self._sequence.overflow != "truncate" or self._clean.sentences:
            return columns
        return {name: rows[0] for name, rows in columns.items()}

    def encode_batch(self, texts: Iterable[Text], pairs: Iterable[Text] | None = None) -> dict[str, list[Any]]:
        """The dataset's columns that follow from text, each a list of rows."""
        if isinstance(texts, str) or isinstance(pairs, str):
            raise UserError("encode_batch takes lists of texts; for one text, use encode")
        if self._is_pair != (pairs is not None):
            raise UserError(
                "this dataset holds " + ("pairs; give two texts" if self._is_pair else "no pairs; give one text")
            )
        given = {"text": list(texts)} | ({} if pairs is None else {"pair_text": list(pairs)})
        if len(set(map(len, given.values()))) > 1:
            raise UserError("texts and pairs must be equally many")
        batch = encode(self._tokenize(given, self._output.offsets), self._vocabulary, self._output.tokens)
        if self._is_question:
            batch = with_columns(batch, dict.fromkeys(("_answer_start", "_answer_end"), np.full(len(batch), -1)))
        rows = arrange(batch, self._sequence, self._vocabulary)
        for reject in Ledger.of(rows).rejects:
            raise UserError(reject.reason)
        if self._sequence.overflow == "pack":
            rows = to_rows(to_stream(rows), self._sequence.limit or 1)
        rows = with_columns(rows, {"start_positions": None, "end_positions": None})
        return dict(published(pad(rows, self._padding)).to_pydict())

    def decode(self, ids: Iterable[int], skip_special_tokens: bool = True) -> str:
        """Ids -> text, as far as the tokens keep it. The unknown token always stays."""
        scheme, size = self._vocabulary.scheme, len(self._vocabulary)
        skipped = {*scheme.reserved, scheme.pad_id} - {scheme.unknown_id} if skip_special_tokens else set()
        chosen = [index for index in map(int, ids) if index not in skipped]
        if strays := [index for index in chosen if not 0 <= index < size and index != self._padding.value]:
            raise UserError(f"{strays[0]} is no id of this vocabulary of {size:,}")
        chosen = [index for index in chosen if 0 <= index < size]
        if self._tokenizer.kind == "pretrained":
            return str(load_pretrained(self._tokenizer).library.decode(chosen, skip_special_tokens=False))
        tokens = self._vocabulary.tokens.take(pa.array(chosen, pa.int64())).to_pylist()
        if self._tokenizer.kind == "jaso":
            return str(hgtk.text.compose("".join(tokens) + _END_OF_SYLLABLE))
        if self._tokenizer.kind == "syllable":
            return "".join(tokens)
        prefix = scheme.wordpiece_prefix
        return " ".join(tokens).replace(f" {prefix}", "") if prefix else " ".join(tokens)

    def one_hot(self, text_or_ids: str | Sequence[Any] | Array) -> Array:
        """A vector of the embedding's size for each id, or for each position of the text's row."""
        ids = self.encode(text_or_ids)["input_ids"] if isinstance(text_or_ids, str) else text_or_ids
        return one_hot(np.asarray(ids), self._padding.embedding_size)

    def _tokenize(self, given: dict[str, list[Text]], offsets: bool) -> pa.RecordBatch:
        columns = {}
        for name, texts in given.items():
            try:
                joined = [text if isinstance(text, str) else PRESPLIT_SEPARATOR.join(text) for text in texts]
                columns[name] = pa.array(joined, pa.string())
            except (TypeError, UnicodeEncodeError) as error:
                raise UserError(f"a text must be a string of valid Unicode, or a list of such ({error})") from None
            columns[f"_{name}_is_split"] = pa.array([not isinstance(text, str) for text in texts], pa.bool_())
        cleaned = clean_text(pa.record_batch(columns), self._clean, offsets)
        return tokenize(cleaned, self._tokenizer, self._clean, offsets)
