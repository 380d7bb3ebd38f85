"""A batch with `text` -> a batch with `tokens`, by any of the tokenizers."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, bounds_of, nest, spans_to_arrow, to_numpy
from ..batches import Ledger, sides, with_columns
from ..cleaning.alignment import to_original
from ..cleaning.normalizing import fold_text
from ..cleaning.settings import CleanSettings
from ..cleaning.stopwords import load_stopwords
from ..reading.parsed import PRESPLIT_SEPARATOR
from ..strings import utf8
from . import characters, morph, pretrained, wordpiece, words
from .settings import TokenizerSettings
from .tokens import Tokenizer, Tokens

_TOKENIZERS: dict[str, Callable[[TokenizerSettings], Tokenizer]] = {
    "word": lambda settings: words.split_words,
    "morph": lambda settings: partial(morph.split_morphemes, settings=settings),
    "syllable": lambda settings: characters.split_syllables,
    "jaso": lambda settings: partial(characters.split_jaso, latin_filter=settings.latin_filter),
    "wordpiece": lambda settings: partial(wordpiece.split_into_words, rules=wordpiece.rules_of(settings)),
    "pretrained": lambda settings: pretrained.load_pretrained(settings),
}


def tokenize(
    batch: pa.RecordBatch, settings: TokenizerSettings, clean: CleanSettings, offsets: bool = False
) -> pa.RecordBatch:
    """`offsets` adds each token's span in the original text. For WordPiece the tokens are still whole words, and the
    spans those of their characters; `encode` makes pieces of both."""
    ledger = Ledger.of(batch)
    for side in sides(batch, "text"):
        name = side + "text"
        texts = batch[name].cast(pa.string()).fill_null("")
        if settings.kind == "pretrained":
            ledger.tally(batch, "decomposed_hangul", _has_decomposed_hangul(texts))
        is_split = _column(batch, f"_{name}_is_split")
        if is_split is not None and is_split.true_count and settings.is_subword:
            texts, is_split = pc.if_else(is_split.fill_null(False), _spaced(texts), texts), None
        found = _split(texts, is_split, settings, offsets)
        wanted = _wanted(found.dictionary, settings, clean)
        tokens = found.keep(wanted)

        columns = {side + "tokens": tokens.column(), name: None, f"_{name}_is_split": None, f"_{name}_origins": None}
        if offsets:
            bounds, spans = tokens.bounds, tokens.spans
            if settings.kind == "wordpiece":
                bounds, spans = wordpiece.character_spans(texts, wordpiece.rules_of(settings), wanted[found.indices])
            assert spans is not None
            columns[side + "offsets"] = _original_offsets(batch, name, bounds, spans)
        if settings.morphemes:
            morphemes = morph.split_morphemes(texts, offsets=True, settings=settings)
            counted = wordpiece.cut_at_morphemes(texts, morphemes, wordpiece.rules_of(settings))
            columns[f"_{side}counted"] = counted.column()
        batch = with_columns(batch, columns)
    return ledger.attach(with_columns(batch, {"_text_start": None}))


def _has_decomposed_hangul(texts: pa.StringArray) -> Array:
    """Whether a conjoining consonant (U+1100...) stands before a conjoining vowel (U+1140...)."""
    bounds, data = utf8(texts)
    leads = np.flatnonzero(data[:-5] == 0xE1)
    found = leads[(data[leads + 1] == 0x84) & (data[leads + 3] == 0xE1) & (data[leads + 4] == 0x85)]
    return np.isin(np.arange(len(texts)), np.searchsorted(bounds, found, "right") - 1)


def _column(batch: pa.RecordBatch, name: str) -> pa.Array | None:
    return batch[name] if name in batch.schema.names else None


def _spaced(texts: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring(texts, PRESPLIT_SEPARATOR, " ")


def _split(texts: pa.StringArray, is_split: pa.Array | None, settings: TokenizerSettings, offsets: bool) -> Tokens:
    if not len(texts):  # spares loading the tokenizer
        return words.split_words(texts, offsets)
    tokenizer = _TOKENIZERS[settings.kind](settings)
    if is_split is None or not is_split.true_count:
        return _once_a_run(tokenizer, texts, offsets)
    given = to_numpy(is_split.fill_null(False))
    first = tokenizer(texts.filter(pa.array(~given)), offsets)
    second = words.split_at(texts.filter(pa.array(given)), PRESPLIT_SEPARATOR, offsets)
    both = Tokens(
        bounds_of(np.concatenate([first.lengths, second.lengths])),
        np.concatenate([first.indices.astype(np.int32), second.indices + len(first.dictionary)]),
        pa.concat_arrays([first.dictionary, second.dictionary]),
        None if first.spans is None or second.spans is None else np.concatenate([first.spans, second.spans]),
    )
    return both.rename(both.dictionary).take(np.argsort(np.argsort(given, kind="stable")))


def _once_a_run(tokenizer: Tokenizer, texts: pa.StringArray, offsets: bool) -> Tokens:
    """Questions on one context, or hypotheses on one premise, stand together and repeat it."""
    is_new = np.append(True, to_numpy(pc.not_equal(texts[1:], texts[:-1])))
    if is_new.mean() > 0.8:
        return tokenizer(texts, offsets)
    return tokenizer(texts.filter(pa.array(is_new)), offsets).take(np.cumsum(is_new) - 1)


def _wanted(tokens: pa.StringArray, settings: TokenizerSettings, clean: CleanSettings) -> Array:
    """False for the stop words and the tokens that are too short."""
    if not clean.stopwords and clean.min_token_length == 1:
        return np.ones(len(tokens), bool)
    stopwords = pa.array([fold_text(word, clean) for word in load_stopwords(clean).stopwords], pa.string())
    forms = morph.without_tags(tokens) if settings.pos_tags else tokens
    unwanted = to_numpy(pc.is_in(forms, stopwords)) | to_numpy(pc.is_in(tokens, stopwords))
    return ~unwanted & (to_numpy(pc.utf8_length(forms)) >= clean.min_token_length)


def _original_offsets(batch: pa.RecordBatch, name: str, bounds: Array, spans: Array) -> pa.ListArray:
    if (origins := _column(batch, f"_{name}_origins")) is not None:
        spans = to_original(spans, np.diff(bounds), origins)
    if (starts := _column(batch, f"_{name}_start")) is not None:
        spans = spans + np.repeat(to_numpy(starts), np.diff(bounds))[:, None]
    return nest(bounds, spans_to_arrow(spans))
