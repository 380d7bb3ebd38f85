"""A chunk's tokens, as workers make them, and load them again in later steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.batches import Ledger, on_fields, text_fields, with_columns
from malmoi.transforms.batches.arrays import Array, to_numpy
from malmoi.transforms.batches.columns import CLEANED_FINGERPRINT, FINGERPRINT, TEXT
from malmoi.transforms.cleaning import clean_text, drop_duplicates
from malmoi.transforms.errors import MalmoiError
from malmoi.transforms.reading import Chunk, read_chunk
from malmoi.transforms.tokenizing import encode
from malmoi.transforms.vocabulary import counted_columns

from ..config import Config
from ..versions import IN_TRAIN
from .plan import Plan
from .receipts import Tally
from .token_cache import TokenCache
from .workspace import Workspace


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
        cache.store(chunk, batch)
        return batch

    def encode(self, batch: pa.RecordBatch, keep_tokens: bool = False) -> pa.RecordBatch:
        """Look up a batch's tokens, each field's in its own vocabulary."""
        for side in self.config.vocabulary_sides[::-1]:
            batch = on_fields(batch, side.fields, encode, self.workspace.vocabulary(side.folder), keep_tokens)
        return batch

    def mark_duplicates(self, chunk_order: int, rows: Array) -> None:
        """Note the rows of a chunk that `load` is to leave out."""
        storage.write(self._duplicates_path(chunk_order), rows.astype("<i4").tobytes())

    def load(self, chunk: Chunk, in_train: Sequence[int] = ()) -> pa.RecordBatch:
        """A chunk's tokens, without its duplicates, and with offsets only if they are wanted.

        The rows `in_train` are noted for the report.
        """
        if (batch := self.cache.load(chunk)) is None:
            raise MalmoiError(f"a token file in {self.cache.folder} was removed or damaged during the run; run again")
        if in_train:
            ledger = Ledger.of(batch)
            ledger.add_excerpts(batch, IN_TRAIN, np.isin(np.arange(len(batch)), in_train))
            batch = ledger.attach(batch)
        offsets = [] if self.config.needs_offsets else [field.offsets for field in self.config.input.text_fields]
        batch = with_columns(batch, dict.fromkeys([FINGERPRINT, CLEANED_FINGERPRINT, *offsets]))
        if not (self.config.clean.deduplicate and storage.exists(path := self._duplicates_path(chunk.order))):
            return batch
        is_duplicate = np.zeros(len(batch), bool)
        is_duplicate[np.frombuffer(storage.read(path), "<i4")] = True
        return drop_duplicates(batch, is_duplicate)

    def _duplicates_path(self, chunk_order: int) -> str:
        return self.workspace.path("duplicates", str(chunk_order))


def tally_tokens(batch: pa.RecordBatch) -> Tally:
    """A tokenized batch's tally, with its `records` and the tokens that a vocabulary would count, by field."""
    ledger = Ledger.of(batch)
    ledger.tally(batch, "records")
    for field, name in zip(text_fields(batch, "tokens"), counted_columns(batch), strict=True):
        ledger.tally(batch, f"counted {field.name}", np.diff(to_numpy(batch[name].offsets)))
    return Tally.of(ledger.attach(batch))
