"""`clean.mask`: personal data becomes a placeholder, in the texts and in all else that is stored of a record."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
import pyarrow.compute as pc
from pydantic import BeforeValidator

from ...core import Batch, rewrite_rejects
from ...core.arrays import to_numpy
from ...core.columns import MESSAGES, SPELLING, TextField
from ...core.strings import rewrite
from ...settings import Settings
from ..alignment import Stretch, retrace
from ..masked_columns import Masker, mask_column, mask_json
from ..oniguruma import escape, replacing, translate
from ..personal_data import (
    END_OF_NUMBER,
    MAY_HOLD,
    Kind,
    Span,
    any_number_pattern,
    find_spans,
    find_spans_in_tokens,
    marked_patterns,
    mask_text,
    placeholder,
    scrub,
    with_placeholders,
)
from ..step import CleaningStep, Normalizer


def _as_set(value: Any) -> Any:
    listed = [value] if isinstance(value, str) else value or ()
    return sorted({str(each).lower() for each in listed}) if isinstance(listed, list | tuple) else listed


class Masking(Settings):
    mask: Annotated[tuple[Kind, ...], BeforeValidator(_as_set)] = ()

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The texts that must stay whole, through cleaning and as one token."""
        return tuple(map(placeholder, self.mask))


class Mask(Masking, CleaningStep):
    """Replaces personal data by placeholders, and restores those that `lowercase` has changed."""

    lowercase: bool = False

    changes_ids = respells_tokens = acts_on_tokens = True

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        for field in batch.text_fields("text") if self.lowercase else ():
            texts, pattern = batch[field.text], "|".join(re.escape(each.lower()) for each in self.placeholders)
            rows = np.flatnonzero(to_numpy(pc.match_substring_regex(texts, pattern).fill_null(False)))
            batch = batch.with_columns({field.text: rewrite(texts, rows, self._restore_placeholders)})
        masker = Masker(MAY_HOLD, partial(find_spans, kinds=self.mask), partial(find_spans_in_tokens, kinds=self.mask))
        return mask_batch(batch, masker, partial(scrub, kinds=self.mask), offsets)

    def serve_text(self, text: str) -> str:
        return mask_text(self._restore_placeholders(text) if self.lowercase else text, self.mask)

    def as_normalizers(self) -> list[Normalizer]:
        steps = [replacing(escape(each.lower()), each) for each in self.placeholders if self.lowercase]
        if self.mask != ("email",):
            # A normalizer has one placeholder, and alone might cut into a number of another kind. So one search marks
            # where each number ends, and then each kind's normalizer takes only marked ones.
            steps.append(replacing(translate(any_number_pattern(self.mask)) + r"\K", END_OF_NUMBER))
        patterns = marked_patterns(self.mask)
        return steps + [replacing(translate(pattern), placeholder(kind)) for kind, pattern in patterns.items()]

    def _restore_placeholders(self, text: str) -> str:
        for each in self.placeholders:
            text = text.replace(each.lower(), each)
        return text


def mask_batch(batch: Batch, masker: Masker, mask_reject: Callable[[str], str], offsets: bool) -> Batch:
    """Mask a batch's texts, its other columns and its rejects."""
    for field in batch.text_fields("text"):
        batch = _mask_field(batch, field, masker, offsets)
    texts = {field.text for field in batch.fields}
    names = [name for name in batch.names if name.startswith(SPELLING) or not (name[0] == "_" or name in texts)]
    batch = batch.with_columns({name: mask_column(batch[name], masker) for name in names})
    if MESSAGES in batch:
        batch = batch.with_columns({MESSAGES: mask_json(batch[MESSAGES], masker)})
    return rewrite_rejects(batch, mask_reject)


def _mask_field(batch: Batch, field: TextField, masker: Masker, offsets: bool) -> Batch:
    texts, is_split = batch[field.text], batch.get(field.is_split)
    found, candidates = {}, masker.candidates(texts)
    for row, text in zip(candidates.tolist(), texts.take(candidates).to_pylist(), strict=True):
        find = masker.find_in_tokens if is_split is not None and is_split[row].as_py() else masker.find
        if spans := find(text):
            found[row] = text, spans
    if not found:
        return batch
    rows, masked = np.array(list(found)), (with_placeholders(*each) for each in found.values())
    columns = {field.text: rewrite(texts, rows, lambda _: next(masked))}
    if offsets:
        stretches = (list(_stretches(*each)) for each in found.values())
        columns[field.origins] = retrace(texts, batch.get(field.origins), rows, stretches)
    return batch.with_columns(columns)


def _stretches(text: str, spans: list[Span]) -> Iterator[Stretch]:
    done = 0
    for start, end, name in spans:
        yield from ((done, start, None), (start, end, len(name)))
        done = end
    yield done, len(text), None
