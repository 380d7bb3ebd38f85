"""Tokenizing a batch's texts."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..cleaning.alignment import original_offsets
from ..cleaning.clean import filter_tokenized, token_filters, unwanted_tokens
from ..cleaning.settings import CleanSettings
from ..core import Batch, Stats, Tokens, reject_rows
from ..core.arrays import bounds_of, to_numpy
from ..core.columns import TOKEN_SEPARATOR, TextField
from ..core.strings import from_utf8, utf8
from .settings import TokenizerSettings
from .splitting import split_at, split_words


def tokenize(
    batch: Batch,
    settings: TokenizerSettings,
    filters: Sequence[CleanSettings] = (),
    offsets: bool = False,
    for_counting: bool = True,
) -> Batch:
    """Replace each text field's `text` by `tokens`, less those that the `filters` leave out.

    `offsets` adds the tokens' spans in the original text. A trained subword tokenizer's tokens are still whole words
    here, and `encode` cuts them into pieces. Without `for_counting`, work that only a vocabulary needs is skipped.
    """
    for field in batch.text_fields("text"):
        batch = _tokenize_field(batch, field, settings, filters, offsets, for_counting)
    if settings.entry.gives_special_tokens(settings):
        batch = replace(batch, has_special_tokens=True)
    return filter_tokenized(batch, filters)


def _tokenize_field(
    batch: Batch,
    field: TextField,
    settings: TokenizerSettings,
    filters: Sequence[CleanSettings],
    offsets: bool,
    for_counting: bool,
) -> Batch:
    kind, texts = settings.entry, batch[field.text].cast(pa.string()).fill_null("")
    if len(texts) and (problems := kind.count_problems(texts, settings)):
        batch = batch.add_stats(Stats(problems=Counter(problems)))
    is_split = batch.get(field.is_split)
    if is_split is not None and is_split.true_count and kind.is_subword:
        spaced = pc.replace_substring(texts, TOKEN_SEPARATOR, " ")
        texts, is_split = pc.if_else(is_split.fill_null(False), spaced, texts), None
    placeholders = tuple(each for clean in filters for each in clean.placeholders) * kind.sets_placeholders_apart

    def split(some: pa.StringArray) -> Tokens:
        return split_around(some, placeholders, lambda parts: _split_repeats_once(parts, settings, offsets))

    tokens = _split(texts, is_split, split, offsets)
    wanted = np.ones(len(tokens.dictionary), bool)
    for clean in filter(token_filters, filters):
        wanted &= ~unwanted_tokens(tokens.dictionary, kind.forms(tokens.dictionary, settings), clean)

    columns = {field.tokens: tokens.keep(wanted).column()}
    if offsets:
        columns[field.offsets] = original_offsets(batch, field, *kind.spans(texts, tokens, wanted, settings))
    if for_counting and (counted := kind.tokens_to_count(texts, settings)):
        columns[field.counted] = counted.column()
    batch = batch.with_columns(columns | dict.fromkeys([field.text, field.is_split, field.origins, field.start]))
    failures = kind.failures(tokens)
    return reject_rows(batch, failures, (texts[row].as_py() for row in failures))


def _split(
    texts: pa.StringArray, is_split: pa.Array | None, split: Callable[[pa.StringArray], Tokens], offsets: bool
) -> Tokens:
    """Tokenize the texts, but leave those that were given as lists of tokens as they are."""
    if is_split is None or not is_split.true_count:
        return split(texts)
    given = to_numpy(is_split.fill_null(False))
    first = split(texts.filter(pa.array(~given)))
    second = split_at(texts.filter(pa.array(given)), TOKEN_SEPARATOR, offsets)
    return Tokens.interleave([first, second], given)


def _split_repeats_once(texts: pa.StringArray, settings: TokenizerSettings, offsets: bool) -> Tokens:
    """Tokenize a run of equal texts once. The questions on one context stand together, and each repeats it."""
    if not len(texts):  # spares loading the tokenizer
        return split_words(texts, offsets)
    is_new = np.append(True, to_numpy(pc.not_equal(texts[1:], texts[:-1])))
    if is_new.mean() > 0.8:
        return settings.entry.split(texts, settings, offsets)
    return settings.entry.split(texts.filter(pa.array(is_new)), settings, offsets).take(np.cumsum(is_new) - 1)


def split_around(
    texts: pa.StringArray, placeholders: tuple[str, ...], split: Callable[[pa.StringArray], Tokens]
) -> Tokens:
    """Make one token of each placeholder of `clean.mask`, and `split` what lies between."""
    bounds, data = utf8(texts)
    pattern = "|".join(map(re.escape, placeholders)).encode()
    found = np.array([match.span() for match in re.finditer(pattern, data.data)] if placeholders else [], np.int64)
    if not len(found):
        return split(texts)
    edges = np.union1d(bounds, found)
    segments, rows = from_utf8(edges, data), np.searchsorted(edges, bounds)
    is_whole = to_numpy(pc.is_in(segments, pa.array(placeholders)))
    tokens = Tokens.interleave([split(segments.filter(~is_whole)), Tokens.whole(segments.filter(is_whole))], is_whole)
    if tokens.spans is not None:
        before = bounds_of(to_numpy(pc.utf8_length(segments)))
        starts = before[:-1] - np.repeat(before[rows[:-1]], np.diff(rows))
        tokens = replace(tokens, spans=tokens.spans + np.repeat(starts, tokens.lengths)[:, None])
    return replace(tokens, bounds=tokens.bounds[rows])
