"""Near duplicates and decontamination: matching the records of all chunks by parts of their text."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from malmoi.transforms import storage
from malmoi.transforms.beam.grouping import GroupRows
from malmoi.transforms.beam.steps import ArrowRows, Barrier, Restart, Step, WorkItems
from malmoi.transforms.cleaning.matching.keys import Keys, Verdict, judge_keys
from malmoi.transforms.cleaning.matching.minhash import HASHES, are_similar, band_keys, banding, sketches
from malmoi.transforms.cleaning.matching.ngrams import holds_short_text, ngram_keys, short_text_keys
from malmoi.transforms.cleaning.matching.preambles import find_preambles, sample_texts, without_preambles
from malmoi.transforms.cleaning.matching.texts import with_compared_texts
from malmoi.transforms.core import Batch, deserialize, serialize
from malmoi.transforms.core.arrays import Array, nest, run_starts, to_numpy, unnest
from malmoi.transforms.core.columns import BENCHMARK, COMPARED, SPLIT, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.files.file_ranges import Chunk

from ..job import Job
from ..results import CHECKED, JUDGED, LISTED, Totals, check_equal
from ..workspace import Workspace
from .marks import NGRAMS, REPEATED, SHORT_TEXTS, SIMILAR, by_chunk, each_chunk, mark_places, mark_rows, row_of
from .tokens import ChunkTokens

_Records = list[tuple[str, ...]]
_Sample = tuple[int, dict[str, tuple[int, _Records]]]
"""A chunk's order; and for each of its splits, the number of records and some of them."""

_CHUNKS_SAMPLED, _RECORDS_SAMPLED = 16, 400
_KEY_BYTES, _BYTES_A_WORD = 20, 6
_PAIRS_AT_ONCE = 1 << 15


@dataclass(eq=False)
class MatchKeys(beam.PTransform):
    """Finds the preambles, groups the records' keys, and checks each candidate pair of near duplicates."""

    job: Job
    tokens: ChunkTokens
    items: WorkItems
    chunks: Sequence[Chunk]
    """With those of any benchmarks, as are the items."""

    def expand(self, finished: beam.PCollection) -> beam.PCollection:
        tokens, comparison = self.tokens, self.tokens.comparison
        bands = banding(comparison.near_duplicates)[0] if comparison.near_duplicates else 0
        keys = sum(
            bands * file_range.lines + bool(comparison.decontaminate) * file_range.size // _BYTES_A_WORD
            for chunk in self.chunks
            for file_range in chunk.file_ranges
        )
        grouping = self.job.grouping(keys * _KEY_BYTES)
        flow = (
            finished
            | "before_sampling" >> Restart(_spread(self.chunks))
            | Step(_sample_chunk, tokens, output=Any)
            | Barrier(_store_preambles, tokens, self.items)
            | Step(_list_keys, tokens, grouping.partitions, output=ArrowRows)
            | "by_key" >> GroupRows(grouping, partial(_judge_keys, tokens, grouping.partitions))
            | "by_other" >> GroupRows(grouping, partial(_add_sketches, tokens, grouping.partitions))
        )
        return flow | "by_place" >> GroupRows(grouping, partial(_check_pairs, tokens), output=Any) if bands else flow


def check_keys(workspace: Workspace, after: Totals) -> None:
    """Fail unless every key was judged, and every pair checked."""
    keys, pairs, contaminated = np.sum([(0, 0, 0), *JUDGED.read_all(workspace)], axis=0).tolist()
    checked, similar = np.sum([(0, 0), *CHECKED.read_all(workspace)], axis=0).tolist()
    check_equal("keys", sum(LISTED.read_all(workspace)), keys)
    check_equal("candidate pairs", pairs, checked)
    check_equal("verdicts", contaminated + similar, after.total(f"marked {NGRAMS}") + after.total(f"marked {SIMILAR}"))


def empty_benchmark(title: str) -> UserError:
    return UserError(f"clean.{title} holds no records")


def mark_short_texts(chunk: Chunk, tokens: ChunkTokens) -> None:
    """Mark the records of train that hold a text of another split which is too short to have an n-gram."""
    if chunk.split == TRAIN and len(keys := _short_text_keys(tokens.workspace)):
        batch = tokens.load_cached(chunk)
        holds = holds_short_text(_texts(batch[COMPARED], tokens.workspace), keys)
        rows = np.flatnonzero(holds & to_numpy(pc.equal(batch[SPLIT], TRAIN)))
        mark_rows(tokens.workspace, SHORT_TEXTS, chunk.order, rows, int(Verdict.CONTAMINATED))


# Preambles


def _spread(chunks: Sequence[Chunk]) -> list[Chunk]:
    """A few chunks from all over each split's files, and all of a benchmark."""
    by_split = defaultdict(list)
    for chunk in chunks:
        by_split[chunk.split, chunk.source].append(chunk)
    return [
        chunk
        for (split, _), each in by_split.items()
        for chunk in (each if split == BENCHMARK else each[:: -(-len(each) // _CHUNKS_SAMPLED)])
    ]


def _sample_chunk(chunk: Chunk, tokens: ChunkTokens) -> _Sample:
    batch = tokens.load_compared(chunk)
    by_split = {
        chunk.source if split == BENCHMARK else split: batch[COMPARED].filter(pa.array(rows))
        for split, rows in batch.by_split()
    }
    return chunk.order, {
        split: (len(pc.unique(pc.binary_join(texts, "\n"))), sample_texts(texts)) for split, texts in by_split.items()
    }


def _store_preambles(samples: list[_Sample], tokens: ChunkTokens, items: WorkItems) -> WorkItems:
    by_split = defaultdict(list)
    for _, sample in sorted(samples):
        for split, part in sample.items():
            by_split[split].append(part)
    for title, source in tokens.cache.source.members.items():
        if source.split == BENCHMARK and not any(count for count, _ in by_split.get(title, ())):
            raise empty_benchmark(title)
    found = {split: find_preambles(_in_proportion(parts), split == TRAIN) for split, parts in by_split.items()}
    storage.write(tokens.workspace.path("preambles"), json.dumps(found).encode())
    return items


def _in_proportion(parts: list[tuple[int, _Records]]) -> _Records:
    """One sample from those of several chunks, in which each has a part as large as its number of records."""
    parts = [(count, records) for count, records in parts if count]
    rate = min(
        1, _RECORDS_SAMPLED / (sum(count for count, _ in parts) or 1), *(len(own) / count for count, own in parts)
    )
    return [own[at] for count, own in parts for at in np.linspace(0, len(own) - 1, round(rate * count)).astype(int)]


def _texts(records: pa.ListArray, workspace: Workspace, only_of: str | None = None) -> pa.ListArray:
    """The records without the preambles of any split, or only without those of one."""
    found = json.loads(storage.read(workspace.path("preambles")))
    return without_preambles(
        records, list({run for split in found if only_of in (None, split) for run in found[split]})
    )


# Keys


def _list_keys(chunk: Chunk, tokens: ChunkTokens, partitions: int) -> pa.RecordBatch:
    batch, comparison = tokens.load_compared(chunk), tokens.comparison
    listed = []
    splits = to_numpy(pc.index_in(batch[SPLIT], pa.array([TRAIN, *comparison.splits, BENCHMARK]))).astype(np.uint8)
    places = chunk.order << 32 | np.arange(len(batch))
    if chunk.split != BENCHMARK and (threshold := comparison.near_duplicates):
        joined = pc.binary_join(_texts(batch[COMPARED], tokens.workspace), "\n")
        storage.write(
            tokens.workspace.path("compared", str(chunk.order)), serialize(pa.record_batch([joined], [COMPARED]))
        )
        # A text that the chunk repeats needs no signature.
        firsts = np.unique(to_numpy(joined.dictionary_encode().indices).astype(np.int64) << 8 | splits, True)[1]
        repeats = np.setdiff1d(np.arange(len(batch)), firsts, assume_unique=True)
        mark_rows(tokens.workspace, REPEATED, chunk.order, repeats, int(Verdict.NEAR_DUPLICATE))
        keys = band_keys(joined.take(firsts), threshold)
        rows = np.repeat(firsts, keys.shape[1])
        listed.append(Keys.BANDS.listed(keys.ravel(), splits[rows], places[rows], partitions))
    if size := comparison.decontaminate:
        # What most of test shares and train does not may be a passage, which train must not have.
        own = partial(_texts, workspace=tokens.workspace, only_of=TRAIN)
        keys, rows = ngram_keys(own(batch[COMPARED].filter(pa.array(splits == 0))), size)
        listed.append(Keys.NGRAMS.listed(keys, np.zeros(len(keys), np.uint8), places[splits == 0][rows], partitions))
        others = pa.concat_arrays(
            [batch[COMPARED].filter(pa.array(splits > 0)), *_other_evaluation_texts(batch, chunk, tokens)]
        )
        for kind, keys in (
            (Keys.NGRAMS, np.unique(ngram_keys(own(others), size)[0])),
            (Keys.SHORT_TEXTS, short_text_keys(_texts(others, tokens.workspace), size)),
        ):
            listed.append(kind.listed(keys, np.ones(len(keys), np.uint8), np.zeros(len(keys), np.int64), partitions))
    LISTED.write(tokens.workspace, chunk.order, sum(map(len, listed)))
    return pa.concat_batches(listed)


def _other_evaluation_texts(batch: Batch, chunk: Chunk, tokens: ChunkTokens) -> list[pa.ListArray]:
    """The chunk's records of other splits, read again if any were left out, or train's sources rewrite differently."""
    counts = [each for split, each in batch.stats.counts.items() if split != TRAIN]
    is_whole = chunk.split == BENCHMARK or not any(
        each["records_filtered"] or each["records_rejected"] for each in counts
    )
    listed = [tokens.rewrites_of(chunk.source)] * is_whole
    texts = []
    for title, source in tokens.cache.source.members.items() if counts else ():
        if source.split == TRAIN and (rewrites := tokens.rewrites_of(title)) not in listed:
            listed.append(rewrites)
            texts.append(with_compared_texts(tokens.read_unfiltered_evaluation(chunk, rewrites))[COMPARED])
    return texts


def _judge_keys(
    tokens: ChunkTokens, partitions: int, partition: int, batches: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    listed = pa.concat_batches(list(batches))
    if len(short := to_numpy(Keys.SHORT_TEXTS.among(listed)["key"])):
        storage.write(tokens.workspace.path("short_texts", str(partition)), short.astype("<u8").tobytes())
    judged = judge_keys(listed, tokens.comparison.drop_leaks)
    contaminated = int(np.count_nonzero(to_numpy(judged["verdict"]) == Verdict.CONTAMINATED))
    JUDGED.write(tokens.workspace, partition, (len(listed), len(judged) - contaminated, contaminated))
    return by_chunk(judged, "other", partitions)


@lru_cache(maxsize=1)
def _short_text_keys(workspace: Workspace) -> Array:
    files = [file.path for file in storage.list_files(workspace.path("short_texts")) if file.path[-1].isdecimal()]
    return np.unique(np.frombuffer(b"".join(map(storage.read, files)), "<u8"))


# Candidate pairs


def _add_sketches(
    tokens: ChunkTokens, partitions: int, partition: int, batches: Iterable[pa.RecordBatch]
) -> pa.RecordBatch:
    """Mark the contaminated records. For the candidates, send each `other`'s sketch to the chunks that need it."""
    judged = pa.concat_batches(list(batches))
    is_certain = pc.equal(judged["verdict"], int(Verdict.CONTAMINATED))
    mark_places(tokens.workspace, NGRAMS, judged.filter(is_certain))
    pairs = judged.filter(pc.invert(is_certain)).sort_by([("other", "ascending"), ("place", "ascending")])
    other, place, verdict = (to_numpy(pairs[name]) for name in ("other", "place", "verdict"))
    is_new = run_starts(other) | run_starts(place)  # a pair may share several bands
    starts = np.flatnonzero((run_starts(other) | run_starts(place >> 32))[is_new])
    others, row_splits = other[is_new][starts], np.append(starts, np.count_nonzero(is_new))
    sketches = [
        _sketches(tokens.workspace, chunk, row_of(others[others >> 32 == chunk]))
        for chunk in np.unique(others >> 32).tolist()
    ]
    sent = {
        "place": place[is_new][starts],
        "sketch": pa.FixedSizeListArray.from_arrays(
            np.concatenate([np.empty(0, np.uint8), *map(np.ravel, sketches)]), HASHES
        ),
        "places": nest(row_splits, place[is_new]),
        "verdicts": nest(row_splits, verdict[is_new]),
        "pairs": np.diff(np.append(np.flatnonzero(is_new)[starts], len(pairs))),
    }
    return by_chunk(pa.record_batch(sent), "place", partitions)


def _check_pairs(tokens: ChunkTokens, partition: int, batches: Iterable[pa.RecordBatch]) -> None:
    received, confirmed = pa.concat_batches(list(batches)), 0
    for chunk, sent in each_chunk(received, "place"):
        row_splits, places = unnest(sent["places"])
        theirs = to_numpy(sent["sketch"].flatten()).reshape(len(sent), -1)
        rows, senders = row_of(to_numpy(places)), np.repeat(np.arange(len(sent)), np.diff(row_splits))
        distinct, which = np.unique(rows, return_inverse=True)
        own, is_similar = _sketches(tokens.workspace, chunk, distinct), np.zeros(len(rows), bool)
        for block in (slice(start, start + _PAIRS_AT_ONCE) for start in range(0, len(rows), _PAIRS_AT_ONCE)):
            threshold = tokens.comparison.near_duplicates or 1
            is_similar[block] = are_similar(own[which[block]], theirs[senders[block]], threshold)
        verdicts = to_numpy(sent["verdicts"].flatten())
        mark_rows(tokens.workspace, SIMILAR, chunk, rows[is_similar], verdicts[is_similar])
        confirmed += int(is_similar.sum())
    CHECKED.write(tokens.workspace, partition, (int(to_numpy(received["pairs"]).sum()), confirmed))


def _sketches(workspace: Workspace, chunk: int, rows: Array) -> Array:
    """Computed again, since few records are candidates, and a sketch is larger than a short text."""
    distinct, which = np.unique(rows, return_inverse=True)
    texts = deserialize(storage.read(workspace.path("compared", str(chunk))))[COMPARED]
    return np.asarray(sketches(texts.take(distinct))[which])
