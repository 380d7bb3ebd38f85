"""A chunk's tokens, as workers make them, and load them again in later steps."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from malmoi.transforms.cleaning.clean import clean_text, clean_to_serve
from malmoi.transforms.cleaning.matching.fingerprints import FINGERPRINTS
from malmoi.transforms.cleaning.matching.keys import Verdict
from malmoi.transforms.cleaning.steps.duplicates import DECONTAMINATE, DEDUPLICATE, DROP_LEAKS, NEAR_DUPLICATES
from malmoi.transforms.core import Batch, Stats, add_excerpts, filter_out
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import COMPARED, SPLIT, TEXT, TOKEN_SEPARATOR, TRAIN
from malmoi.transforms.errors import MalmoiError
from malmoi.transforms.functions.function import files_read
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.records import read_chunk
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.vocabulary.counting import counted_columns

from ...config.model import Config
from ...versions.manifest import IN_TRAIN
from ..plan import Plan
from ..results import Totals
from ..workspace import Workspace
from .marks import read_marks, ways_of_matching
from .token_cache import TokenCache

_FILTERS = {
    DEDUPLICATE: Verdict.DUPLICATE,
    NEAR_DUPLICATES: Verdict.NEAR_DUPLICATE,
    DECONTAMINATE: Verdict.CONTAMINATED,
    DROP_LEAKS: Verdict.LEAK,
}


@dataclass(frozen=True)
class ChunkTokens:
    """Makes, caches and reloads chunks' tokens on a worker."""

    config: Config
    workspace: Workspace
    cache: TokenCache

    @classmethod
    def of(cls, plan: Plan, workspace: Workspace) -> "ChunkTokens":
        return cls(plan.config, workspace, TokenCache.of(plan, workspace.cache))

    def make(self, chunk: Chunk) -> Batch:
        """Read, clean and tokenize a chunk, and store the result in the cache."""
        config, cache = self.config, self.cache
        batch, encoders = (
            read_chunk(chunk, config.input),
            config.encoders[::-1],
        )  # a fingerprint needs all texts cleaned
        for encoder in encoders:
            is_text = TEXT in encoder.fields
            wanted = is_text and cache.has_offsets, is_text and cache.has_fingerprints
            batch = batch.on_fields(encoder.fields, clean_text, encoder.clean, *wanted)
        for field in batch.text_fields("text") if cache.has_texts else ():
            batch = batch.with_columns({field.cleaned: pc.replace_substring(batch[field.text], TOKEN_SEPARATOR, " ")})
        for encoder in encoders:
            arguments = (
                self.workspace.tokenizer(encoder),
                encoder.clean,
                TEXT in encoder.fields and cache.has_offsets,
                True,
            )
            batch = batch.on_fields(encoder.fields, config.chosen_task.tokenize, *arguments)
        if config.functions:
            batch = batch.add_stats(Stats(files_read=files_read(config.functions)))
        cache.store(chunk, batch)
        return batch

    def read_unfiltered_evaluation(self, chunk: Chunk) -> Batch:
        """A chunk's records of other splits than train, cleaned without any step that could leave one out."""
        batch = read_chunk(chunk, self.config.input)
        batch = batch.select(to_numpy(pc.not_equal(batch[SPLIT], TRAIN)))
        for encoder in self.config.encoders:
            batch = batch.on_fields(
                encoder.fields, clean_to_serve, encoder.clean.for_serving().without(["functions"]), False
            )
        return batch

    def encode(self, batch: Batch, keep_tokens: bool = False) -> Batch:
        """Look up a batch's tokens, each field's in its own vocabulary."""
        for encoder in self.config.vocabulary_encoders[::-1]:
            batch = batch.on_fields(encoder.fields, encode, self.workspace.vocabulary(encoder.folder), keep_tokens)
        return batch

    def load_cached(self, chunk: Chunk) -> Batch:
        """A chunk's batch as `make` gave it."""
        if (batch := self.cache.load(chunk)) is None:
            raise MalmoiError(f"a token file in {self.cache.folder} was removed or damaged during the run; run again")
        return batch

    def load(self, chunk: Chunk) -> Batch:
        """A chunk's tokens, without the records that comparing has ruled out, and with offsets only if wanted."""
        batch, config = self.load_cached(chunk), self.config
        unwanted = [COMPARED, *FINGERPRINTS]
        unwanted += [] if config.needs_offsets else [field.offsets for field in config.input.text_fields]
        batch = batch.with_columns(dict.fromkeys(unwanted))
        return self._apply_verdicts(batch, chunk) if config.matches_records else batch

    def _apply_verdicts(self, batch: Batch, chunk: Chunk) -> Batch:
        stats, verdicts = Stats(), np.zeros(len(batch), np.uint8)
        for way in ways_of_matching(self.config):
            rows, marks = read_marks(self.workspace, way, chunk.order)
            np.bitwise_or.at(verdicts, rows, marks)
            stats.add(chunk.split, f"marked {way}", len(rows))
        batch = batch.add_stats(stats)
        for step, verdict in _FILTERS.items():
            is_unwanted = verdicts & int(verdict) > 0
            batch, verdicts = filter_out(batch, is_unwanted, step), verdicts[~is_unwanted]
        if not verdicts.any():
            return batch
        is_in_train = verdicts & int(Verdict.IN_TRAIN) > 0
        batch = add_excerpts(batch.count(IN_TRAIN, is_in_train), IN_TRAIN, is_in_train)
        return batch.count("records_near_train", verdicts & int(Verdict.NEAR_TRAIN) > 0)


def token_totals(batch: Batch) -> Totals:
    """A tokenized batch's totals, with its `records` and the tokens that a vocabulary would count, by field."""
    batch = batch.count("records")
    for field, name in zip(batch.text_fields("tokens"), counted_columns(batch), strict=True):
        batch = batch.count(f"counted {field.name}", np.diff(to_numpy(batch[name].offsets)))
    return Totals.of(batch)
