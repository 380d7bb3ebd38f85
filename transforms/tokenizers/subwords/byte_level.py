"""The pre-tokenizer `ByteLevel`: its alphabet, and GPT-2's regular expression as array work."""

import numpy as np
from tokenizers import pre_tokenizers

from ...core.arrays import Array
from ...core.strings import CharacterTable

_LETTER, _NUMBER, _OTHER, _SPACE, _DIGIT = 0, 1, 2, 3, 4
"""The last is a flag, for what the pre-tokenizer `Digits` sets apart."""
_CONTRACTIONS = ("s", "t", "m", "d", "re", "ve", "ll")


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


def starts_word(bounds: Array, codes: Array, cuts_digits: bool) -> Array:
    """Whether each character starts a match of GPT-2's regular expression. With `cuts_digits`, each digit is a word."""
    classes = _CLASSES.look_up(codes)
    is_cut = np.zeros(len(codes) + 3, bool)  # where the expression sees a text start or end
    is_cut[bounds] = True
    if cuts_digits:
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
