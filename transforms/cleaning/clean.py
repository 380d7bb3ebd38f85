"""Applying the cleaning steps: most to a batch's texts, and the rest to its tokens."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ..core import Batch
from ..core.arrays import Array
from .matching.fingerprints import add_cleaned_fingerprints
from .settings import CleanSettings
from .step import TokenFilter


def clean_text(batch: Batch, settings: CleanSettings, offsets: bool = False, fingerprints: bool = False) -> Batch:
    """Apply the steps that are switched on.

    With `offsets`, the batch keeps the way back to its original texts. With `fingerprints`, its records are made ready
    to be compared even if `deduplicate` is off.
    """
    names = [field.text for field in batch.text_fields("text")]
    batch = batch.with_columns({name: batch[name].cast(pa.string()).fill_null("") for name in names})
    for step in (settings.updated(deduplicate=True) if fingerprints else settings).steps:
        batch = step.apply(batch, settings, offsets)
    return add_cleaned_fingerprints(batch) if fingerprints else batch


def clean_to_serve(batch: Batch, settings: CleanSettings, offsets: bool) -> Batch:
    """Clean new texts as the dataset's were, given the settings `for_serving`."""
    for step in settings.steps:
        batch = step.serve(batch, settings, offsets)
    return batch


def filter_tokenized(batch: Batch, filters: Iterable[CleanSettings]) -> Batch:
    """Apply the steps that judge a record by its tokens."""
    for settings in filters:
        for step in settings.steps:
            batch = step.apply_to_tokens(batch, settings)
    return batch


def token_filters(settings: CleanSettings) -> list[TokenFilter[CleanSettings]]:
    return [step for step in settings.steps if isinstance(step, TokenFilter)]


def unwanted_tokens(tokens: pa.StringArray, forms: pa.StringArray, settings: CleanSettings) -> Array:
    """Whether any step leaves each of these distinct tokens out."""
    unwanted = np.zeros(len(tokens), bool)
    for step in token_filters(settings):
        unwanted |= step.unwanted(tokens, forms, settings)
    return unwanted
