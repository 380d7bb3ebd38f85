"""A chunk's tokens, as workers make them, and load them again in later steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.batches import Ledger, filter_out, on_fields, text_fields, with_columns
from malmoi.transforms.batches.arrays import Array, to_numpy, unnest
from malmoi.transforms.batches.columns import BAND_KEYS, CLEANED_FINGERPRINT, FINGERPRINT, NGRAM_KEYS, ROW, TEXT
from malmoi.transforms.cleaning import DECONTAMINATE, NEAR_DUPLICATES, Verdict, clean_text, drop_duplicates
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

DUPLICATES, VERDICTS = "duplicates", "verdicts"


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

    def mark(self, kind: str, chunk_order: int, rows: Array) -> None:
        """Note some rows of a chunk for `load`: `duplicates`, or `verdicts` as row << 3 | verdict."""
        storage.write(self.workspace.path(kind, str(chunk_order)), rows.astype("<i8").tobytes())

    def load_cached(self, chunk: Chunk) -> pa.RecordBatch:
        """A chunk's batch as `make` gave it."""
        if (batch := self.cache.load(chunk)) is None:
            raise MalmoiError(f"a token file in {self.cache.folder} was removed or damaged during the run; run again")
        return batch

    def load(self, chunk: Chunk, in_train: Sequence[int] = (), to_compare: bool = False) -> pa.RecordBatch:
        """A chunk's tokens, without the records that comparing has ruled out, and with offsets only if they are wanted.

        The rows `in_train` are noted for the report. With `to_compare`, the fingerprints stay.
        """
        batch, config = self.load_cached(chunk), self.config
        if in_train:
            ledger = Ledger.of(batch)
            ledger.add_excerpts(batch, IN_TRAIN, np.isin(np.arange(len(batch)), in_train))
            batch = ledger.attach(batch)
        unwanted = [BAND_KEYS, NGRAM_KEYS, *(() if to_compare else (FINGERPRINT, CLEANED_FINGERPRINT))]
        unwanted += [] if config.needs_offsets else [field.offsets for field in config.input.text_fields]
        batch = with_columns(batch, dict.fromkeys(unwanted))
        if not config.drops_matches:
            return batch

        verdicts, noted = np.zeros(len(batch), np.uint8), self._marked(VERDICTS, chunk, config.matches_keys)
        np.bitwise_or.at(verdicts, noted >> 3, (noted & 7).astype(np.uint8))
        is_duplicate = np.isin(np.arange(len(batch)), self._marked(DUPLICATES, chunk, config.clean.deduplicate))
        batch = drop_duplicates(with_columns(batch, {ROW: np.arange(len(batch), dtype=np.int32)}), is_duplicate)
        for verdict, step in ((Verdict.NEAR_DUPLICATE, NEAR_DUPLICATES), (Verdict.CONTAMINATED, DECONTAMINATE)):
            batch = filter_out(batch, verdicts[to_numpy(batch[ROW])] & int(verdict) > 0, step)
        if config.clean.near_duplicates:
            ledger = Ledger.of(batch)
            ledger.tally(batch, "records_near_train", verdicts[to_numpy(batch[ROW])] & int(Verdict.NEAR_TRAIN) > 0)
            batch = ledger.attach(batch)
        return batch if to_compare else with_columns(batch, {ROW: None})

    def _marked(self, kind: str, chunk: Chunk, is_sought: bool) -> Array:
        path = self.workspace.path(kind, str(chunk.order))
        return np.frombuffer(storage.read(path) if is_sought and storage.exists(path) else b"", "<i8")


def tally_tokens(batch: pa.RecordBatch) -> Tally:
    """A tokenized batch's tally, with its `records` and the tokens that a vocabulary would count, by field."""
    ledger = Ledger.of(batch)
    ledger.tally(batch, "records")
    for name in {BAND_KEYS, NGRAM_KEYS}.intersection(batch.schema.names):
        ledger.tally(batch, "keys", np.diff(unnest(batch[name])[0]))
    for field, name in zip(text_fields(batch, "tokens"), counted_columns(batch), strict=True):
        ledger.tally(batch, f"counted {field.name}", np.diff(to_numpy(batch[name].offsets)))
    return Tally.of(ledger.attach(batch))
