"""Tokenizing as a Beam transform."""

from dataclasses import dataclass, field

import apache_beam as beam
import pyarrow.compute as pc

from ..cleaning.cleaner import Cleaner
from ..cleaning.normalizing import Normalization
from ..cleaning.settings import CleanSettings
from ..cleaning.step import CleaningStep
from ..core import Batch
from ..core.columns import TOKEN_SEPARATOR, TextField
from ..tasks.task import Task
from ..tokenizers.tokenizer import Tokenizer
from .cleaning import CleanText
from .graph import Route, from_upstream, task_of
from .record_batches import BatchTransform
from .steps import Step


@dataclass(eq=False)
class Tokenize(BatchTransform):
    """Cuts texts into tokens.

    Batches with `text` -> batches with `tokens`, a list of dictionary-encoded strings, and if asked `offsets`. Stop
    words and short tokens are left out as any `CleanText` before it asks, and as `clean` asks. `texts` limits it to
    some of a record's texts, and `keep_text` keeps those for a sink that writes them.
    """

    settings: Tokenizer = field(default_factory=Tokenizer)
    clean: CleanSettings = field(default_factory=CleanSettings)
    offsets: bool = False
    texts: tuple[TextField, ...] = ()
    keep_text: bool = False

    def __post_init__(self) -> None:
        self.gives_special_tokens = self.settings.gives_special_tokens

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        if elements.element_type is not Batch:  # the job has loaded its files, and its dry run must not
            self.settings = self.settings.with_files_loaded()
        return super().expand(elements)

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        earlier = from_upstream(batches, "their stop words or other settings for tokens", self._steps_for_tokens)
        cleaner = Cleaner(steps=(*earlier, *self.clean.with_files_loaded().cleaner.steps))
        task = task_of(batches)
        self.gives_special_tokens |= task.is_chat
        return batches | Step(_tokenize, self.texts, task, self.settings, cleaner, self.offsets, self.keep_text)

    def _steps_for_tokens(self, route: Route) -> list[CleaningStep]:
        """Of each `CleanText`'s steps, those that apply once the text is tokenized."""
        cleaners = [
            each.cleaner for each in route.all(CleanText) if not (each.texts and self.texts) or each.texts == self.texts
        ]
        lowercase = any(each.normalization.lowercase for each in cleaners)  # stop words must be written as the text is
        steps = [step for each in cleaners for step in each.steps if step.acts_on_tokens]
        return [step.updated(lowercase=lowercase) if isinstance(step, Normalization) else step for step in steps]


def _tokenize(
    batch: Batch,
    texts: tuple[TextField, ...],
    task: Task,
    tokenizer: Tokenizer,
    cleaner: Cleaner,
    offsets: bool,
    keep_text: bool,
) -> Batch:
    if batch.is_cached:
        return batch
    for text in batch.text_fields("text") if keep_text else ():
        batch = batch.with_columns({text.cleaned: pc.replace_substring(batch[text.text], TOKEN_SEPARATOR, " ")})
    return batch.on_fields(texts, task.tokenize, tokenizer, cleaner, offsets, True)
