"""A chunk's tokens, as workers make them, and load them again in later steps."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from malmoi.transforms.batches import Ledger, filter_out, on_fields, text_fields, with_columns
from malmoi.transforms.batches.arrays import to_numpy
from malmoi.transforms.batches.columns import COMPARED, SPLIT, TEXT, TRAIN
from malmoi.transforms.cleaning import (
    DECONTAMINATE,
    DEDUPLICATE,
    DROP_LEAKS,
    NEAR_DUPLICATES,
    clean_text,
    clean_to_serve,
    matching,
)
from malmoi.transforms.errors import MalmoiError
from malmoi.transforms.functions import files_read
from malmoi.transforms.reading import Chunk, read_chunk
from malmoi.transforms.tokenizing import encode
from malmoi.transforms.vocabulary import counted_columns

from ..config import Config
from ..versions import IN_TRAIN
from .marks import read_marks, ways_of_matching
from .plan import Plan
from .receipts import Tally
from .token_cache import TokenCache
from .workspace import Workspace

_FILTERS = {
    DEDUPLICATE: matching.Verdict.DUPLICATE,
    NEAR_DUPLICATES: matching.Verdict.NEAR_DUPLICATE,
    DECONTAMINATE: matching.Verdict.CONTAMINATED,
    DROP_LEAKS: matching.Verdict.LEAK,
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

    def make(self, chunk: Chunk) -> pa.RecordBatch:
        """Read, clean and tokenize a chunk, and store the result in the cache."""
        config, cache = self.config, self.cache
        batch, sides = read_chunk(chunk, config.input), config.sides[::-1]  # a fingerprint needs the cleaned target
        for side in sides:
            is_text = TEXT in side.fields
            wanted = is_text and cache.has_offsets, is_text and cache.has_fingerprints
            batch = on_fields(batch, side.fields, clean_text, side.clean, *wanted)
        for side in sides:
            arguments = self.workspace.tokenizer(side), side.clean, TEXT in side.fields and cache.has_offsets, True
            batch = on_fields(batch, side.fields, config.chosen_task.tokenize, *arguments)
        if config.functions:
            batch = Ledger.of(batch).model_copy(update={"files_read": files_read(config.functions)}).attach(batch)
        cache.store(chunk, batch)
        return batch

    def read_unfiltered_evaluation(self, chunk: Chunk) -> pa.RecordBatch:
        """A chunk's records of other splits than train, cleaned without any step that could leave one out."""
        batch = read_chunk(chunk, self.config.input)
        batch = batch.filter(pc.not_equal(batch[SPLIT], TRAIN))
        for side in self.config.sides:
            batch = on_fields(
                batch, side.fields, clean_to_serve, side.clean.for_serving().without(["functions"]), False
            )
        return batch

    def encode(self, batch: pa.RecordBatch, keep_tokens: bool = False) -> pa.RecordBatch:
        """Look up a batch's tokens, each field's in its own vocabulary."""
        for side in self.config.vocabulary_sides[::-1]:
            batch = on_fields(batch, side.fields, encode, self.workspace.vocabulary(side.folder), keep_tokens)
        return batch

    def load_cached(self, chunk: Chunk) -> pa.RecordBatch:
        """A chunk's batch as `make` gave it."""
        if (batch := self.cache.load(chunk)) is None:
            raise MalmoiError(f"a token file in {self.cache.folder} was removed or damaged during the run; run again")
        return batch

    def load(self, chunk: Chunk) -> pa.RecordBatch:
        """A chunk's tokens, without the records that comparing has ruled out, and with offsets only if wanted."""
        batch, config = self.load_cached(chunk), self.config
        unwanted = [COMPARED, *matching.FINGERPRINTS]
        unwanted += [] if config.needs_offsets else [field.offsets for field in config.input.text_fields]
        batch = with_columns(batch, dict.fromkeys(unwanted))
        return self._apply_verdicts(batch, chunk) if config.matches_records else batch

    def _apply_verdicts(self, batch: pa.RecordBatch, chunk: Chunk) -> pa.RecordBatch:
        ledger, verdicts = Ledger.of(batch), np.zeros(len(batch), np.uint8)
        for way in ways_of_matching(self.config):
            rows, marks = read_marks(self.workspace, way, chunk.order)
            np.bitwise_or.at(verdicts, rows, marks)
            ledger.add(chunk.split, f"marked {way}", len(rows))
        batch = ledger.attach(batch)
        for step, verdict in _FILTERS.items():
            is_unwanted = verdicts & int(verdict) > 0
            batch, verdicts = filter_out(batch, is_unwanted, step), verdicts[~is_unwanted]
        if not verdicts.any():
            return batch
        ledger, is_in_train = Ledger.of(batch), verdicts & int(matching.Verdict.IN_TRAIN) > 0
        ledger.tally(batch, IN_TRAIN, is_in_train)
        ledger.add_excerpts(batch, IN_TRAIN, is_in_train)
        ledger.tally(batch, "records_near_train", verdicts & int(matching.Verdict.NEAR_TRAIN) > 0)
        return ledger.attach(batch)


def tally_tokens(batch: pa.RecordBatch) -> Tally:
    """A tokenized batch's tally, with its `records` and the tokens that a vocabulary would count, by field."""
    ledger = Ledger.of(batch)
    ledger.tally(batch, "records")
    for field, name in zip(text_fields(batch, "tokens"), counted_columns(batch), strict=True):
        ledger.tally(batch, f"counted {field.name}", np.diff(to_numpy(batch[name].offsets)))
    return Tally.of(ledger.attach(batch))
