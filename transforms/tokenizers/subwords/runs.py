"""Tokenizing by a quicker model than the library's, and cutting texts into runs where no token can cross.

A model takes only the tokenizers and texts for which it is known to equal the library. That gets the rest.
"""

import json
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer, models

from ...core import Tokens
from ...core.arrays import Array
from ...core.strings import utf8
from ..splitting import split_before
from .library import encode_texts

_LONGEST_RUN_BYTES = 1 << 12
_STARTS_LETTER = np.isin(np.arange(256), [*range(0xC3, 0xCC), *range(0xCE, 0xD2), *range(0xD3, 0xD6)])
"""The first bytes of the Latin, Greek, Cyrillic and Armenian characters, but for any that a combining mark shares."""


class _Model(Protocol):
    needs_runs: bool
    """Whether it is to get each distinct run once, rather than whole texts."""
    gives_offsets: bool

    def split(self, runs: pa.StringArray, offsets: bool) -> tuple[Array, Tokens]:
        """Whether it took each run, and the tokens of those that it took, with all pieces as their dictionary."""


@dataclass(frozen=True)
class RunSplitter:
    library: Tokenizer
    pieces: pa.StringArray
    model: _Model
    trims_offsets: bool
    """Whether the post-processor takes the spaces out of each token's span."""
    spares_first_space: bool
    """Whether it then leaves one in a text's first token, so that a run alone would get another span."""

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        if not self.model.needs_runs:
            return self.split_runs(texts, offsets)
        if offsets and self.spares_first_space:
            return encode_texts(self.library, self.pieces, texts, offsets).compact()
        runs = split_runs(texts, offsets)
        return runs.refine(self.split_runs(runs.dictionary, offsets))

    def split_runs(self, runs: pa.StringArray, offsets: bool) -> Tokens:
        if offsets and (self.trims_offsets or not self.model.gives_offsets):
            return encode_texts(self.library, self.pieces, runs, offsets).compact()
        is_short = np.diff(utf8(runs)[0]) <= (_LONGEST_RUN_BYTES if self.model.needs_runs else np.inf)
        is_taken = np.zeros(len(runs), bool)
        is_taken[is_short], tokens = self.model.split(runs if is_short.all() else runs.filter(is_short), offsets)
        if is_taken.all():
            return tokens.compact()
        others = encode_texts(self.library, self.pieces, runs.filter(~is_taken), offsets)
        return Tokens.interleave([tokens, others], ~is_taken).compact()


def split_runs(texts: pa.StringArray, offsets: bool) -> Tokens:
    """Cut before each space that follows ASCII, Hangul, Hanja, or a Latin, Greek or Cyrillic letter.

    No normalizer that is taken turns one of those into white space, or joins it to the space. A combining mark is not
    safe: SentencePiece's normalizer drops one behind a no-break space.
    """
    data = utf8(texts)[1]
    spaces = np.flatnonzero(data == 32)
    last, second, third = (data.take(spaces - back, mode="clip") for back in (1, 2, 3))
    # U+4000 to U+D7FF, without U+A000 to U+ABFF, which holds combining marks.
    is_hangul_or_hanja = (second >= 0x80) & (third - 0xE4 <= 0xED - 0xE4) & ((third != 0xEA) | (second >= 0xB0))
    is_cut = (last - 33 < 94) | ((last >= 0x80) & (_STARTS_LETTER.take(second) | is_hangul_or_hanja))
    return split_before(texts, spaces[is_cut], offsets)


def fast_splitter(library: Tokenizer, pieces: pa.StringArray, source: bytes) -> RunSplitter | None:
    """A splitter that equals the library on text that spells no special token; None if there is none.

    `source` is the library's tokenizer.json.
    """
    if not (model := _model_of(library, pieces, source)):
        return None
    trimmers = offset_trimmers(library)
    return RunSplitter(library, pieces, model, bool(trimmers), any(step["add_prefix_space"] for step in trimmers))


def _model_of(library: Tokenizer, pieces: pa.StringArray, source: bytes) -> _Model | None:
    """Only the model in question is imported, as serving should load little."""
    normalizers, steps = _steps(library.normalizer, "normalizers"), _steps(library.pre_tokenizer, "pretokenizers")
    if isinstance(library.model, models.Unigram):
        from .unigram import Unigram

        return Unigram(library, pieces, steps) if Unigram.takes(library, normalizers, steps) else None
    if not isinstance(library.model, models.BPE):
        return None
    if library.model.byte_fallback:
        from .byte_fallback import ByteFallbackBpe

        return ByteFallbackBpe(library, pieces, source) if ByteFallbackBpe.takes(library, normalizers, steps) else None
    from .bpe import ByteLevelBpe

    return ByteLevelBpe(library, pieces, steps, source) if ByteLevelBpe.takes(library, normalizers, steps) else None


def offset_trimmers(library: Tokenizer) -> list[dict[str, Any]]:
    """The steps of the post-processor that take spaces, and the "Ġ" that spells one, out of each token's span."""
    return [step for step in _steps(library.post_processor, "processors") if step.get("trim_offsets")]


def _steps(component: Any, key: str) -> list[dict[str, Any]]:
    """The steps of a normalizer, pre-tokenizer or post-processor, as tokenizer.json describes them."""

    def flatten(step: dict[str, Any]) -> list[dict[str, Any]]:
        return [each for inner in step[key] for each in flatten(inner)] if key in step else [step]

    return flatten(json.loads(component.__getstate__())) if component else []
