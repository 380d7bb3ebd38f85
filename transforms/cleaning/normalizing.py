"""Unicode normalization, lowercase and punctuation, with Python's results at Arrow's speed.

Nearly all Korean and English text is left alone by these steps. A look at the bytes finds the few rows that are not,
and only those go through Python. (Arrow's own NFC decomposes, and its lowercase differs from Keras's.)
"""

import re
import string
import unicodedata
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Array, to_numpy
from ..strings import from_utf8, rewrite, utf8
from .settings import CleanSettings

_COMPATIBILITY_JAMO = re.compile("([\u3131-\u318e]+)")
_ASCII_PUNCTUATION = string.punctuation.replace("'", "").encode()
_ASCII_TO_SPACE = bytes.maketrans(_ASCII_PUNCTUATION, b" " * len(_ASCII_PUNCTUATION))
_NOT_A_LETTER = re.compile(r"[^\w\x00-\x7f]")


def normalize_text(text: str, form: str) -> str:
    if form == "NFKC":  # which would fuse chat jamo such as ㅋㅋㅠㅠ into syllables
        parts = _COMPATIBILITY_JAMO.split(text)
        parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
        return "".join(parts)
    return unicodedata.normalize("NFC", text) if form == "NFC" else text


def fold_text(text: str, settings: CleanSettings) -> str:
    """One string, normalized and lowercased as the settings ask."""
    text = normalize_text(text, settings.normalize)
    return text.lower() if settings.lowercase else text


def fold(texts: pa.StringArray, settings: CleanSettings) -> pa.StringArray:
    """`fold_text` of each."""
    if settings.normalize != "none" or settings.lowercase:
        rows = unusual_rows(texts, latin_1_too=settings.lowercase or settings.normalize == "NFKC")
        texts = rewrite(texts, rows, partial(fold_text, settings=settings))
    return pc.ascii_lower(texts) if settings.lowercase else texts


def strip_punctuation(texts: pa.StringArray) -> pa.StringArray:
    """Each punctuation mark but the ASCII apostrophe becomes one space, so offsets stay as they are."""
    bounds, data = utf8(texts)
    texts = from_utf8(bounds, data.tobytes().translate(_ASCII_TO_SPACE))
    return rewrite(texts, unusual_rows(texts), partial(_NOT_A_LETTER.sub, _space_if_punctuation))


def unusual_rows(texts: pa.StringArray, latin_1_too: bool = True) -> Array:
    """Rows with more than ASCII, Hangul syllables and common Hanja.

    Without `latin_1_too` only NFC is in question, and the rows are just those with a character that it may change.
    """
    bounds, data = utf8(texts)
    lead, following = data[:-1], data[1:]
    hanja_or_hangul = (lead - 0xE4 <= 0xED - 0xE4) & ((lead != 0xEA) | (following >= 0xB0))
    hanja_or_hangul &= (lead != 0xED) | (following < 0x9E)
    unusual = np.flatnonzero((lead >= (0xC2 if latin_1_too else 0xCC)) & ~hanja_or_hangul)
    if not latin_1_too:
        unusual = unusual[_may_compose(data, unusual)]
    return np.unique(np.searchsorted(bounds, unusual, "right") - 1)


def _may_compose(data: Array, starts: Array) -> Array:
    """For the characters that start there, each distinct one asked once."""
    spelt = data.take(starts[:, None] + np.arange(4), mode="clip")
    spelt[:, 3] = 0
    spelt[spelt[:, 0] < 0xE0, 2] = 0
    encoded = pa.array(spelt.view("<u4").ravel()).dictionary_encode()
    verdicts: Array = np.array(list(map(_is_unstable, encoded.dictionary.to_pylist())), bool)
    return verdicts.take(to_numpy(encoded.indices))


@cache
def _is_unstable(first_bytes: int) -> bool:
    """Marks and conjoining jamo join the letter before them. Characters of four bytes, cut off here, are suspects."""
    character = first_bytes.to_bytes(3, "little").decode(errors="ignore")[:1]
    if not character or "\u1100" <= character <= "\u11ff" or unicodedata.category(character).startswith("M"):
        return True
    return not unicodedata.is_normalized("NFC", character)


def _space_if_punctuation(match: re.Match[str]) -> str:
    return " " if unicodedata.category(match[0]).startswith("P") else match[0]
