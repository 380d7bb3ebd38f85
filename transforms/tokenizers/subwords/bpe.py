"""Byte-level BPE through gigatoken, for the tokenizers and texts on which it equals the tokenizers library."""

import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from ...cleaning.normalizing import unusual_rows
from ...core import Tokens
from ...core.arrays import Array, to_numpy, to_row_splits
from ...core.strings import byte_alphabet, rows_with, utf8
from .native import Gigatoken

_ENDINGS, _SPACES, _LEAD = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"\s*[\r\n]+|\s+(?!\S)|\s+", r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*"
PATTERNS = {
    "Llama 3": rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "Qwen 2": rf"{_ENDINGS}|{_LEAD}\p{{L}}+|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "Qwen 3.5": rf"{_ENDINGS}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}",
    "o200k": rf"{_CASED[0]}{_ENDINGS}?|{_CASED[1]}{_ENDINGS}?|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
    "Nemotron": rf"{_CASED[0]}|{_CASED[1]}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}",
}
"""The pre-tokenizers beside GPT-2's that gigatoken has built in, and that the tests compare on every character."""

_NEWER_LETTERS = (
    r"[\x{295}\x{88f}\x{c5c}\x{cdc}\x{1acf}-\x{1aff}\x{a7ce}-\x{a7f1}\x{10000}-\x{1efff}\x{1fb00}-\x{3ffff}]"
)
"""Where gigatoken's Unicode, which is newer, may differ from the library's. Emoji lie between the last two ranges."""
_NEWER_STARTS = (b"\xca", b"\xe0", b"\xe1", b"\xea\x9f", b"\xf0")
"""How those start in UTF-8."""
_OTHER_NUMBERS = r"[^\PN0-9]"
_DIGITS = {"type": "Digits", "individual_digits": True}


class ByteLevelBpe:
    needs_runs, gives_offsets = False, True

    @staticmethod
    def takes(library: Tokenizer, normalizers: list[dict[str, Any]], steps: list[dict[str, Any]]) -> bool:
        model, (*first, last) = library.model, steps or [{}]
        if normalizers not in ([], [{"type": "NFC"}]):
            return False
        if model.continuing_subword_prefix or model.end_of_word_suffix or model.dropout:
            return False
        if last.get("type") != "ByteLevel" or (first and last["add_prefix_space"]):
            return False
        if last["use_regex"]:
            return first in ([], [_DIGITS])
        split = {"type": "Split", "behavior": "Isolated", "invert": False}
        return any(first == [split | {"pattern": {"Regex": pattern}}] for pattern in PATTERNS.values())

    def __init__(self, library: Tokenizer, pieces: pa.StringArray, steps: list[dict[str, Any]], source: bytes) -> None:
        """`source` is the library's tokenizer.json."""
        self._cuts_digits, self._adds_space = steps[0] == _DIGITS, steps[-1]["add_prefix_space"]
        self._pieces, self._sizes, self._normalizes = pieces, to_numpy(pc.utf8_length(pieces)), bool(library.normalizer)
        missing = [each for each in byte_alphabet() if library.model.token_to_id(each) is None]
        self._lacks_byte = np.isin(list(byte_alphabet()), missing) if missing else None
        is_changed = bool(missing or self._cuts_digits or self._adds_space)
        self._native = Gigatoken(_plain(source, steps, missing, len(pieces)) if is_changed else source)
        added = library.get_added_tokens_decoder().values()
        added = [each.content for each in added if is_changed or not _is_found_alike(each)]
        self._rare_starts = {*_NEWER_STARTS, *(each.encode()[:2] for each in added)}
        added = [re.sub(r"[^\w]", lambda found: rf"\x{{{ord(found[0]):x}}}", each) for each in added]
        self._left_to_library = "|".join([_NEWER_LETTERS, *[_OTHER_NUMBERS] * self._cuts_digits, *added])

    def split(self, texts: pa.StringArray, offsets: bool) -> tuple[Array, Tokens]:
        is_taken = self._is_fit(texts)
        if self._adds_space:
            is_spaced = pc.or_(pc.starts_with(texts, " "), pc.equal(texts, ""))
            is_taken &= to_numpy(is_spaced) | (not offsets)
            texts = pc.if_else(is_spaced, texts, pc.binary_join_element_wise("", texts, " "))
        row_splits, data = utf8(texts if is_taken.all() else texts.filter(is_taken))
        edges = row_splits
        if self._cuts_digits:
            is_digit, is_edge = data - 48 < 10, np.zeros(len(data) + 1, bool)
            is_edge[1:] = is_digit
            is_edge[:-1] |= is_digit
            is_edge[row_splits] = True
            edges = np.flatnonzero(is_edge)
        token_splits, ids = self._native.encode(edges, data)
        token_splits = token_splits[np.searchsorted(edges, row_splits)] if self._cuts_digits else token_splits
        spans = self._spans(row_splits, data, token_splits, ids) if offsets else None
        return is_taken, Tokens(token_splits, ids, self._pieces, spans)

    def _is_fit(self, texts: pa.StringArray) -> Array:
        is_fit = np.ones(len(texts), bool)
        doubtful = np.arange(len(texts)) if self._cuts_digits else rows_with(texts, self._rare_starts)
        is_fit[doubtful] = ~to_numpy(pc.match_substring_regex(texts.take(doubtful), self._left_to_library))
        if self._normalizes:
            is_fit[unusual_rows(texts, latin_1_too=False)] = False
        if self._lacks_byte is not None:
            row_splits, data = utf8(texts)
            is_fit[np.searchsorted(row_splits, np.flatnonzero(self._lacks_byte.take(data)), "right") - 1] = False
        return np.asarray(is_fit)

    def _spans(self, row_splits: Array, data: Array, token_splits: Array, ids: Array) -> Array:
        """For each token, the characters of its text that it holds a byte of."""
        edges = to_row_splits(self._sizes.take(ids))
        before = to_row_splits(data & 0xC0 != 0x80)  # how many characters start before each byte
        row_starts, spans = np.repeat(before[row_splits[:-1]], np.diff(token_splits)), np.empty((len(ids), 2), np.int32)
        spans[:, 0] = before[1:].take(edges[:-1]) - 1 - row_starts
        spans[:, 1] = before.take(edges[1:]) - row_starts
        return spans


def _is_found_alike(added: Any) -> bool:
    """Whether gigatoken may find this added token, such as `<think>`. Text that spells a special one stays text."""
    has_rules = added.special or added.normalized or added.lstrip or added.rstrip or added.single_word
    return not has_rules and bool(added.content.isascii())


def _plain(source: bytes, steps: list[dict[str, Any]], missing: list[str], size: int) -> bytes:
    """A tokenizer.json without what `split` does itself, and with ids for the bytes that the model lacks."""
    model = json.loads(source)["model"]
    model["vocab"] |= {each: index for index, each in enumerate(missing, size)}
    last = steps[-1] | {"add_prefix_space": False}
    pre_tokenizer = last if last["use_regex"] else {"type": "Sequence", "pretokenizers": steps}
    return json.dumps({"model": model, "pre_tokenizer": pre_tokenizer}).encode()
