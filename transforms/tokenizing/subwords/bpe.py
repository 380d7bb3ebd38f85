"""Byte-level BPE with GPT-2's pre-tokenizer, for all runs at once."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, models, pre_tokenizers

from ...batches import CharacterTable, KeyIndex
from ...batches.arrays import Array, bounds_of, to_numpy
from ...batches.strings import code_points, utf8

_LONGEST_WORD = 96
_LETTER, _NUMBER, _OTHER, _SPACE, _DIGIT = 0, 1, 2, 3, 4
"""The last is a flag, for what the pre-tokenizer `Digits` sets apart."""
_CONTRACTIONS = ("s", "t", "m", "d", "re", "ve", "ll")
_NO_MERGE = np.iinfo(np.int32).max


def byte_alphabet() -> list[str]:
    """The character that stands for each byte in a byte-level vocabulary."""
    others = iter(range(256, 512))
    return [chr(byte if chr(byte).isprintable() and byte != 32 else next(others)) for byte in range(256)]


def _classify(character: str) -> int:
    """By the library's own Unicode tables: by what its pre-tokenizers join the character to."""
    split = pre_tokenizers.ByteLevel(add_prefix_space=False).pre_tokenize_str
    kinds = (kind for kind, before in enumerate("a1!") if len(split(before + character)) == 1)
    return next(kinds, _SPACE) | _DIGIT * (len(pre_tokenizers.Digits(True).pre_tokenize_str("a" + character)) == 2)


_CLASSES = CharacterTable(_classify)


class ByteLevelBpe:
    @staticmethod
    def takes(library: Tokenizer, normalizers: list[dict[str, Any]], steps: list[dict[str, Any]]) -> bool:
        model, (*first, last) = library.model, steps or [{}]
        if not isinstance(model, models.BPE) or normalizers or last.get("type") != "ByteLevel" or not last["use_regex"]:
            return False
        is_plain = not (
            model.continuing_subword_prefix or model.end_of_word_suffix or model.ignore_merges or model.dropout
        )
        return is_plain and (
            not first or (first == [{"type": "Digits", "individual_digits": True}] and not last["add_prefix_space"])
        )

    def __init__(self, library: Tokenizer, pieces: pa.StringArray, steps: list[dict[str, Any]]) -> None:
        self._cuts_digits, self._adds_space = len(steps) > 1, steps[-1]["add_prefix_space"]
        post = library.post_processor.__getstate__() if library.post_processor else b""
        self.gives_offsets = b'"trim_offsets":true' not in post
        left, right = (
            pa.array(each, pa.string())
            for each in list(zip(*json.loads(library.model.__getstate__())["merges"], strict=True)) or [(), ()]
        )
        spelt = left, right, pc.binary_join_element_wise(left, right, ""), pa.array(byte_alphabet())
        ids = np.split(
            to_numpy(pc.index_in(pa.concat_arrays(spelt), pieces).fill_null(-1)), np.arange(1, 4) * len(left)
        )
        self._merges, self._merged, self._of_byte = KeyIndex(_pairs(ids[0], ids[1])), ids[2], ids[3]
        self._sizes = to_numpy(pc.utf8_length(pieces))
        every_byte = np.repeat(self._of_byte, 256), np.tile(self._of_byte, 256)
        self._byte_ranks = self._ranks(*every_byte)

    def split(self, runs: pa.StringArray, offsets: bool) -> tuple[Array, Array, Array, Array | None]:
        bounds, data = utf8(runs)
        character_bounds, codes = code_points(runs)
        characters = np.flatnonzero(data & 0xC0 != 0x80)
        starts = characters[self._starts_word(character_bounds, codes)]
        sizes, run_of_word = np.diff(starts, append=len(data)), np.searchsorted(bounds, starts, "right") - 1
        is_taken = np.ones(len(runs), bool)
        is_taken[run_of_word[sizes > _LONGEST_WORD]] = False
        if (self._of_byte < 0).any():
            is_taken[np.searchsorted(bounds, np.flatnonzero(self._of_byte.take(data) < 0), "right") - 1] = False
        if self._adds_space:
            is_taken &= to_numpy(pc.starts_with(runs, " "))

        chosen = is_taken[run_of_word]
        id_at = self._merge(data, starts[chosen], sizes[chosen])
        places = np.flatnonzero(id_at >= 0)
        ids, lengths, spans = id_at.take(places), np.diff(np.searchsorted(places, bounds)), None
        if offsets:
            edges = bounds_of(self._sizes[ids])
            first_bytes = edges[:-1] + np.repeat(bounds[:-1] - edges[bounds_of(lengths)[:-1]], lengths)
            found = np.searchsorted(
                characters, np.stack([first_bytes, first_bytes + self._sizes[ids] - 1], axis=1), "right"
            )
            spans = (found - np.repeat(character_bounds[:-1], lengths)[:, None] - [1, 0]).astype(np.int32)
        return is_taken, lengths, ids, spans

    def _starts_word(self, bounds: Array, codes: Array) -> Array:
        """Whether each character starts a match of GPT-2's regular expression."""
        classes = _CLASSES.look_up(codes)
        is_cut = np.zeros(len(codes) + 3, bool)  # where the expression sees a text start or end
        is_cut[bounds] = True
        if self._cuts_digits:
            digits = np.flatnonzero(classes & _DIGIT)
            is_cut[digits] = is_cut[digits + 1] = True
        classes = classes & ~_DIGIT
        starts = is_cut.copy()
        starts[1 : len(codes)] |= classes[1:] != classes[:-1]
        # White space leaves its last character to what follows, which takes it if it is a plain space.
        lasts = np.flatnonzero((classes[:-1] == _SPACE) & (classes[1:] != _SPACE) & ~is_cut[1 : len(codes)])
        starts[lasts] = True
        starts[lasts + 1] = codes[lasts] != 32
        quotes = np.flatnonzero(starts[: len(codes)] & (codes == ord("'")))
        for ending in _CONTRACTIONS if len(quotes) else ():
            found = quotes
            for step, letter in enumerate(ending, 1):
                found = found[~is_cut[found + step] & (codes.take(found + step, mode="clip") == ord(letter))]
            starts[found + 1], starts[found + len(ending) + 1] = False, True
        return starts[: len(codes)]

    def _merge(self, data: Array, starts: Array, sizes: Array) -> Array:
        """Each word's ids, at its first places among the bytes; -1 at all other places.

        Words with equally many symbols form a matrix. Each makes its best merge, and so joins the next shorter ones.
        """
        id_at = np.full(len(data), -1, np.int32)
        order = np.argsort(sizes.astype(np.uint8), kind="stable")
        edges = bounds_of(np.bincount(sizes))
        words, ids, ranks = starts[:0], np.empty(0, np.int32), np.empty(0, np.int32)
        for size in range(len(edges) - 2, 0, -1):
            fresh = starts[order[edges[size] : edges[size + 1]]]
            spelt = data.take(fresh[:, None] + np.arange(size))
            words = np.concatenate([words, fresh])
            ids = np.concatenate([ids.reshape(-1, size), self._of_byte.take(spelt)])
            # A symbol's rank is that of its merge with the next.
            fresh_ranks = np.full(spelt.shape, _NO_MERGE, np.int32)
            fresh_ranks[:, :-1] = self._byte_ranks.take(spelt[:, :-1].astype(np.uint16) << 8 | spelt[:, 1:])
            ranks = np.concatenate([ranks.reshape(-1, size), fresh_ranks])

            columns = ranks.argmin(axis=1)
            best = np.take_along_axis(ranks, columns[:, None], 1)[:, 0]
            goes_on = best != _NO_MERGE
            done = np.flatnonzero(~goes_on)
            id_at[words[done, None] + np.arange(size)] = ids[done]
            is_kept = np.repeat(goes_on, size)
            is_kept[np.flatnonzero(goes_on) * size + columns[goes_on]] = False
            words, columns, ids, ranks = words[goes_on], columns[goes_on], ids.ravel()[is_kept], ranks.ravel()[is_kept]

            places = np.arange(len(words)) * (size - 1) + columns
            ids[places] = self._merged[best[goes_on]]
            changed = np.concatenate([places[columns > 0] - 1, places[columns < size - 2]])
            ranks[changed] = self._ranks(ids[changed], ids[changed + 1])
        return id_at

    def _ranks(self, left: Array, right: Array) -> Array:
        ranks = self._merges.find(_pairs(left, right))
        return np.where(ranks < 0, _NO_MERGE, ranks).astype(np.int32)


def _pairs(left: Array, right: Array) -> Array:
    return np.asarray(left.astype(np.int64) << 32 | right)
