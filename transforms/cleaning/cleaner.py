"""The registry of cleaning steps, and applying those that are switched on."""

from collections.abc import Callable
from typing import Annotated

import pyarrow as pa
from pydantic import SerializeAsAny

from ..core import Batch
from ..settings import Registry, Settings
from .normalizing import Normalization, Normalize
from .step import CleaningStep

# In the order in which they apply.
CLEANING_STEPS = Registry[CleaningStep](
    __package__,
    strip_html="steps.substitutions:StripHtml",
    sentences="steps.sentences:SplitSentences",
    normalize="normalizing:Normalize",
    forget="steps.forget:Forget",
    mask="steps.mask:Mask",
    replace="steps.substitutions:Replace",
    functions="steps.functions:Functions",
    drop_matching="steps.record_filters:DropMatching",
    min_chars="steps.record_filters:MinChars",
    max_chars="steps.record_filters:MaxChars",
    min_hangul_rate="steps.record_filters:MinHangulRate",
    quality="steps.quality:Quality",
    deduplicate="steps.duplicates:Duplicates",
    near_duplicates="steps.duplicates:NearDuplicates",
    strip_punctuation="steps.strip_punctuation:StripPunctuation",
    decontaminate="steps.duplicates:Decontaminate",
    drop_leaks="steps.duplicates:DropLeaks",
    stopwords="steps.token_filters:Stopwords",
    min_token_length="steps.token_filters:MinTokenLength",
    min_tokens="steps.record_filters:MinTokens",
)


class Cleaner(Settings):
    """Some cleaning steps, in order. Most apply to a batch's texts, and the rest to its tokens."""

    steps: tuple[Annotated[SerializeAsAny[CleaningStep], CLEANING_STEPS.union()], ...] = ()

    @property
    def names(self) -> list[str]:
        return [step.name for step in self.steps]

    @property
    def normalization(self) -> Normalization:
        return next((step for step in self.steps if isinstance(step, Normalize)), Normalization(normalize="none"))

    @property
    def placeholders(self) -> tuple[str, ...]:
        """The texts that must stay whole, as one token."""
        return tuple(dict.fromkeys(each for step in self.steps for each in getattr(step, "placeholders", ())))

    def only(self, is_wanted: Callable[[CleaningStep], bool]) -> "Cleaner":
        return Cleaner(steps=tuple(filter(is_wanted, self.steps)))

    def with_own(self, own: "Cleaner") -> "Cleaner":
        """The steps with a source's own. Those go first, but none that could hide personal data goes before `mask`."""
        order = list(CLEANING_STEPS)
        behind_mask = order.index("mask") + 1
        steps = sorted((*own.steps, *self.steps), key=lambda step: min(order.index(step.name), behind_mask))
        return Cleaner(steps=tuple(steps)) if own.steps else self

    def for_serving(self) -> "Cleaner":
        """The steps without those that only choose which records a dataset holds."""
        return self.only(lambda step: step.applies_at_serving)

    def clean(self, batch: Batch, offsets: bool = False) -> Batch:
        """Clean a batch of records. With `offsets`, it keeps the way back to its original texts."""
        names = [field.text for field in batch.text_fields("text")]
        batch = batch.with_columns({name: batch[name].cast(pa.string()).fill_null("") for name in names})
        for step in self.steps:
            batch = step.apply(batch, offsets)
        return batch

    def serve(self, batch: Batch, offsets: bool = False) -> Batch:
        """Clean new texts as the dataset's were. The steps must be those `for_serving`."""
        for step in self.steps:
            batch = step.serve(batch, offsets)
        return batch

    def filter_tokenized(self, batch: Batch) -> Batch:
        """Apply the steps that judge a record by its tokens."""
        for step in self.steps:
            batch = step.apply_to_tokens(batch)
        return batch
