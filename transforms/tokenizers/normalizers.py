"""A version's cleaning, as the normalizers of its tokenizer.json."""

from typing import Any

from ..cleaning.cleaner import Cleaner
from ..cleaning.normalizing import Normalize
from ..cleaning.oniguruma import replacing
from ..cleaning.step import NoNormalizerError, Normalizer, TokenFilter
from ..vocabulary.vocabulary import Vocabulary
from .huggingface import SERVE_OTHERWISE, added_tokens


def normalizers_of(cleaner: Cleaner, separators: str | None = None) -> list[Normalizer]:
    """The normalizers that do all of the cleaning. Raises NoNormalizerError, which names the step, if none can.

    Tokens can be left out only where they lie between `separators`.
    """
    normalizers: list[Normalizer] = []
    for step in cleaner.steps:
        try:
            if isinstance(step, TokenFilter) and separators:
                unwanted = step.unwanted_pattern(f"[^{separators}]")
                normalizers.append(replacing(f"(?<![^{separators}])(?:{unwanted})(?![^{separators}])", ""))
            elif step.changes_ids:
                normalizers += step.as_normalizers()
        except NoNormalizerError as error:
            raise NoNormalizerError(f"it cannot do clean.{step.name}: {error}") from None
    return normalizers


def subword_cleaning(
    vocabulary: Vocabulary, cleaner: Cleaner
) -> tuple[list[Normalizer], list[dict[str, Any]], str | None]:
    """The normalizers, the added tokens of the placeholders, and a note if the cleaning is left to the caller."""
    try:
        normalizers = normalizers_of(cleaner)
        _check_placeholders_stay(cleaner)
    except NoNormalizerError as error:
        clean = cleaner.normalization  # of whose forms NFC is the nearest that the library has
        nearest = Normalize(normalize="none" if clean.normalize == "none" else "NFC", lowercase=clean.lowercase)
        note = f"needs clean text, as {error}; clean it first, or {SERVE_OTHERWISE}"
        return nearest.as_normalizers(), added_tokens(vocabulary, cleaner.placeholders), note
    # The placeholders are looked for in the normalized text, since it is the normalizers that write them.
    return normalizers, [each | {"normalized": True} for each in added_tokens(vocabulary, cleaner.placeholders)], None


def _check_placeholders_stay(cleaner: Cleaner) -> None:
    for step in (each for each in cleaner.steps if not isinstance(each, Normalize)):
        if changed := [each for each in cleaner.placeholders if step.serve_text(each) != each]:
            raise NoNormalizerError(f"clean.{step.name} changes {changed[0]}")
