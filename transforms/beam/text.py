"""Cleaning, deduplication and tokenizing as Beam transforms."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ..cleaning.cleaner import Cleaner
from ..cleaning.matching.fingerprints import (
    add_cleaned_fingerprints,
    add_fingerprints,
    list_fingerprints,
    match_fingerprints,
)
from ..cleaning.normalizing import Normalization
from ..cleaning.settings import CleanSettings
from ..cleaning.step import CleaningStep
from ..cleaning.steps.duplicates import DEDUPLICATE, with_fingerprinting
from ..core import Batch, filter_out, keep_texts, with_columns
from ..core.arrays import run_starts, to_numpy
from ..core.columns import FINGERPRINT, TEXT, TextField
from ..errors import UserError
from ..tasks.task import Task
from ..tokenizers.tokenizer import Tokenizer
from .graph import Route, from_upstream, task_of
from .grouping import Grouping, GroupRows
from .keying import KeyBatches, Keyed, UpdateBatches
from .record_batches import BatchTransform
from .steps import ArrowRows, Step


@dataclass(eq=False)
class CleanText(BatchTransform):
    """Applies the `clean` settings.

    Batches with `text` -> the same, cleaned and filtered. The settings that leave tokens out, such as `stopwords`,
    are applied by the `Tokenize` behind it. Set `offsets` if `Tokenize` is to give offsets. Set `fingerprints` to put
    `Deduplicate` further on, even behind `Tokenize`. `texts` limits it to some of a record's texts.
    """

    settings: CleanSettings | Cleaner = field(default_factory=CleanSettings)
    offsets: bool = False
    fingerprints: bool = False
    texts: tuple[TextField, ...] = ()
    compares: bool = True
    """Off in the job, which compares the records once their tokens are cached."""
    by_source: Mapping[str, Cleaner] = field(default_factory=dict)
    """Each source's own steps."""
    cleaned_fingerprints: bool = False
    """Whether to also hash the fully cleaned texts, by which the job finds leaks between splits."""

    @cached_property
    def cleaner(self) -> Cleaner:
        return self.settings if isinstance(self.settings, Cleaner) else self.settings.with_files_loaded().cleaner

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        comparing = [step.name for step in self.cleaner.steps if step.compares_records and self.compares]
        for name in set(comparing) - {DEDUPLICATE}:
            raise UserError(f"clean.{name} is the job's work, and not CleanText's; use `malmoi run`")
        common = with_fingerprinting(self.cleaner) if self.fingerprints else self.cleaner
        cleaners = {"": common} | {title: common.with_own(own) for title, own in self.by_source.items()}
        task = task_of(batches)
        cleaned = batches | Step(_clean, self.texts, task, cleaners, self.offsets, self.cleaned_fingerprints)
        return cleaned | _DropDuplicates(Grouping()) if comparing else cleaned


@dataclass(eq=False)
class Deduplicate(BatchTransform):
    """Keeps only the first of a split's records with the same texts.

    Batches with `text`, or else with `tokens` -> the same batches without the duplicates. Batches from `ReadCorpus`
    keep their files' order. One's own batches have no order among them, so their content decides which is first.
    """

    grouping: Grouping = field(default_factory=Grouping)

    def expand_batches(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | Step(_with_fingerprints) | _DropDuplicates(self.grouping)


@dataclass(eq=False)
class _DropDuplicates(beam.PTransform):
    grouping: Grouping

    def expand(self, fingerprinted: beam.PCollection) -> beam.PCollection:
        keyed = fingerprinted | KeyBatches()
        listed = keyed | Step(_list_fingerprints, self.grouping.partitions, output=ArrowRows)
        firsts = listed | GroupRows(self.grouping, _find_firsts, output=Keyed)
        return (keyed, firsts) | UpdateBatches(_keep_firsts)


def _clean(
    batch: Batch,
    texts: tuple[TextField, ...],
    task: Task,
    cleaners: Mapping[str, Cleaner],
    offsets: bool,
    cleaned_fingerprints: bool,
) -> Batch:
    if batch.is_cached:
        return batch
    if not batch.text_fields("text"):
        raise UserError("CleanText finds no column `text` to clean; put it before Tokenize")
    batch = batch.on_fields(texts, cleaners.get(batch.source, cleaners[""]).clean, offsets)
    batch = batch.on_fields(texts, add_cleaned_fingerprints) if cleaned_fingerprints else batch
    return task.review(batch) if not texts or TEXT in texts else batch


def _with_fingerprints(batch: Batch) -> Batch:
    is_only_trace_of_text = FINGERPRINT in batch and not batch.text_fields("text")
    return batch if is_only_trace_of_text else add_fingerprints(batch)


def _list_fingerprints(keyed: tuple[int, Batch], partitions: int) -> pa.RecordBatch:
    key, batch = keyed
    listed = list_fingerprints(batch, partitions)
    return with_columns(listed, {"key": np.full(len(batch), key, np.int64)})


def _find_firsts(partition: int, listed: Iterable[pa.RecordBatch]) -> Iterator[Keyed]:
    """For each batch's key, its rows that are the first with their texts."""
    matches = match_fingerprints(listed, place=("chunk", "key", "row"))
    firsts = matches.records.filter(pa.array(~matches.is_duplicate)).sort_by("key")
    keys, rows = to_numpy(firsts["key"]), to_numpy(firsts["row"])
    starts = np.flatnonzero(run_starts(keys))
    yield from zip(keys[starts].tolist(), (part.tolist() for part in np.split(rows, starts[1:])), strict=False)


def _keep_firsts(copies: list[Batch], firsts: list[list[int]]) -> Iterator[Batch]:
    for batch in copies:
        is_duplicate = np.ones(len(batch), bool)
        for rows in firsts:
            is_duplicate[rows] = False
        yield filter_out(batch, is_duplicate, DEDUPLICATE)
        firsts = []  # any further copy of the batch is all duplicates


@dataclass(eq=False)
class Tokenize(BatchTransform):
    """Cuts texts into tokens.

    Batches with `text` -> batches with `tokens`, a list of dictionary-encoded strings, and if asked `offsets`. Stop
    words and short tokens are left out as any `CleanText` before it asks, and as `clean` asks. `texts` limits it to
    some of a record's texts, and `keep_text` keeps those for the output.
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
        self.gives_special_tokens |= task.reads_messages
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
    return (keep_texts(batch) if keep_text else batch).on_fields(
        texts, task.tokenize, tokenizer, cleaner, offsets, True
    )
