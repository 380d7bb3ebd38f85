"""Unicode normalization and lowercasing, with Python's results at Arrow's speed.

Nearly all Korean and English text is left alone by these. A look at the bytes finds the few rows that are not, and
only those go through Python. (Arrow's own NFC decomposes, and its lowercase differs from Keras's.)
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator

from ..core import Batch
from ..core.arrays import Array, to_numpy
from ..core.columns import MESSAGES
from ..core.strings import find_where, rewrite, rows_with, utf8
from ..settings import Settings
from .alignment import Stretch, retrace
from .step import CleaningStep, NoNormalizerError, Normalizer

_LONGEST_CLUSTER = 32
_JAMO_STARTS = (b"\xe1\x85", b"\xe1\x86", b"\xe1\x87")
"""How the conjoining vowels and final consonants start in UTF-8: U+1140 to U+11FF."""
_CASED = r"[\p{Cased}&&\P{Case_Ignorable}]"
_FINAL_SIGMA = rf"Σ(?<={_CASED}\p{{Case_Ignorable}}*Σ)(?!\p{{Case_Ignorable}}*{_CASED})"
"""For Oniguruma: where Python lowers Σ to ς, which the tokenizers library does not."""
_COMPATIBILITY_JAMO = re.compile("([\u3131-\u318e]+)")
_DECOMPOSED_HANGUL = re.compile("[\u1100-\u1112][\u1161-\u1175][\u11a8-\u11c2]?|[가-힣][\u11a8-\u11c2]")


def _in_usual_case(form: Any) -> Any:
    return name if (name := str(form).lower()) in ("none", "hangul") else name.upper()


class Normalization(Settings):
    normalize: Annotated[Literal["NFC", "NFKC", "hangul", "none"], BeforeValidator(_in_usual_case)] = "NFC"
    lowercase: bool = False

    def normalize_text(self, text: str) -> str:
        text = to_normal_form(text, self.normalize)
        return text.lower() if self.lowercase else text

    def normalize_texts(self, texts: pa.StringArray) -> pa.StringArray:
        """`normalize_text` of each."""
        if self.normalize == "hangul" and not self.lowercase:
            rows = rows_with(texts, _JAMO_STARTS)
        else:
            rows = unusual_rows(texts, latin_1_too=self.lowercase or self.normalize == "NFKC")
        texts = rewrite(texts, rows, self.normalize_text)
        return pc.ascii_lower(texts) if self.lowercase else texts


class Normalize(Normalization, CleaningStep):
    """`clean.normalize` and `clean.lowercase`. They are one step, since one pass over the text serves both."""

    changes_ids = respells_tokens = True

    @classmethod
    def is_on(cls, name: str, section: Any) -> bool:
        return bool(section.normalize != "none" or section.lowercase)

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        for field in batch.text_fields("text"):
            normalized = self.normalize_texts(batch[field.text])
            origins = self._trace(batch[field.text], normalized, batch.get(field.origins)) if offsets else None
            batch = batch.with_columns({field.text: normalized, field.origins: origins})
        if self.normalize != "none" and MESSAGES in batch:  # reasoning, calls and tools, as JSON
            batch = batch.with_columns({MESSAGES: Normalization(normalize="hangul").normalize_texts(batch[MESSAGES])})
        return batch

    def serve_text(self, text: str) -> str:
        return self.normalize_text(text)

    def as_normalizers(self) -> list[Normalizer]:
        from .oniguruma import replacing

        if self.normalize not in ("NFC", "none"):
            reason = "library's NFKC would fuse chat jamo" if self.normalize == "NFKC" else "library has no such form"
            raise NoNormalizerError(f"the tokenizers {reason}")
        lowercase: list[Normalizer] = [replacing(_FINAL_SIGMA, "ς"), {"type": "Lowercase"}] if self.lowercase else []
        return [{"type": "NFC"}] * (self.normalize == "NFC") + lowercase

    def _trace(self, texts: pa.StringArray, normalized: pa.StringArray, origins: pa.ListArray | None) -> pa.ListArray:
        """The origins of the normalized texts' characters, given those that they had before."""
        rows = np.intersect1d(unusual_rows(texts), np.flatnonzero(to_numpy(pc.not_equal(texts, normalized))))
        moved = {
            row: text
            for row, text in zip(rows.tolist(), texts.take(rows).to_pylist(), strict=True)
            if to_normal_form(text, self.normalize) != text or len(text.lower()) != len(text)
        }
        return retrace(texts, origins, np.array(list(moved), np.int64), map(list, map(self._stretches, moved.values())))

    def _stretches(self, text: str) -> Iterator[Stretch]:
        start = 0
        for end in range(1, len(text) + 1):
            if end == len(text) or _is_apart(text[max(start, end - _LONGEST_CLUSTER) : end], text[end], self.normalize):
                yield start, end, len(self.normalize_text(text[start:end]))
                start = end


def keeps_ids(before: object, after: object) -> bool:
    """Whether a change of a setting leaves a model's texts their ids. Composing Hangul changes only misread ones."""
    return before == after or (before, after) == ("none", "hangul")


def to_normal_form(text: str, form: str) -> str:
    """As `unicodedata.normalize`, but NFKC spares chat jamo such as ㅋㅋㅠㅠ, which it would fuse into syllables.

    The form `hangul` composes Hangul syllables, and changes nothing else.
    """
    if form == "hangul":
        return _DECOMPOSED_HANGUL.sub(lambda jamo: unicodedata.normalize("NFC", jamo[0]), text)
    if form == "NFKC":
        parts = _COMPATIBILITY_JAMO.split(text)
        parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
        return "".join(parts)
    return unicodedata.normalize("NFC", text) if form == "NFC" else text


def count_decomposed_hangul(texts: pa.StringArray) -> int:
    """How many texts the form `hangul` would change. Old Hangul has no syllables to be composed into."""
    with_jamo = texts.take(rows_with(texts, _JAMO_STARTS)).to_pylist()
    return sum(to_normal_form(text, "hangul") != text for text in with_jamo)


def unusual_rows(texts: pa.StringArray, latin_1_too: bool = True) -> Array:
    """Rows with more than ASCII, Hangul syllables and common Hanja.

    Without `latin_1_too` only NFC is in question, and the rows are just those with a character that it may change.
    """
    row_splits, data = utf8(texts)

    def is_unusual(lead: Array, following: Array) -> Array:
        hanja_or_hangul = (lead - 0xE4 <= 0xED - 0xE4) & ((lead != 0xEA) | (following >= 0xB0))
        hanja_or_hangul &= (lead != 0xED) | (following < 0x9E)
        return np.asarray((lead >= (0xC2 if latin_1_too else 0xCC)) & ~hanja_or_hangul)

    unusual = find_where(data, is_unusual, 2)
    if not latin_1_too:
        unusual = unusual[_may_compose(data, unusual)]
    return np.unique(np.searchsorted(row_splits, unusual, "right") - 1)


def _may_compose(data: Array, starts: Array) -> Array:
    """Whether NFC may change each of the characters that start at these bytes. Each distinct one is asked once."""
    spelt = data.take(starts[:, None] + np.arange(4), mode="clip")
    spelt[:, 3] = 0
    spelt[spelt[:, 0] < 0xE0, 2] = 0
    encoded = pa.array(spelt.view("<u4").ravel()).dictionary_encode()
    verdicts: Array = np.array(list(map(_is_unstable, encoded.dictionary.to_pylist())), bool)
    return verdicts.take(to_numpy(encoded.indices))


@cache
def _is_unstable(first_bytes: int) -> bool:
    """Whether NFC may change the character with these first three bytes, or join it to the letter before it."""
    character = first_bytes.to_bytes(3, "little").decode(errors="ignore")[:1]
    # A character of four bytes is cut off here, and counts as unstable.
    if not character or "\u1100" <= character <= "\u11ff" or unicodedata.category(character).startswith("M"):
        return True
    return not unicodedata.is_normalized("NFC", character)


def _is_apart(before: str, character: str, form: str) -> bool:
    """Whether normalization treats `character` apart from the text before it."""
    if character.isascii() or form == "none":
        return True
    alone = to_normal_form(character, form)
    is_starter = not unicodedata.combining(unicodedata.normalize("NFD", alone)[0])
    return is_starter and to_normal_form(before + character, form) == to_normal_form(before, form) + alone
