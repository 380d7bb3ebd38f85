"""What the driver decides between pipelines, from the receipts alone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from malmoi.transforms.batches import KEPT
from malmoi.transforms.errors import UserError
from malmoi.transforms.reading import labels
from malmoi.transforms.reading.columns import common_type
from malmoi.transforms.reading.pieces import Chunk
from malmoi.transforms.sequences.settings import MAX_LENGTH
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .checks import place
from .config import Config
from .manifest import SplitCounts
from .parent import Parent
from .receipts import Tally, Tokenized, add_histograms

_MANY_UNKNOWN, _MOST_WARNINGS = 0.05, 10


def decide_labels(tokenized: Sequence[Tokenized], config: Config, parent: Parent | None) -> labels.Labels | None:
    if not config.input.label:
        return None
    inherited = parent.labels if parent else None
    decided = labels.decide((each.labels for each in tokenized), config.input, inherited)
    if config.vocabulary.reuse and inherited and (new := (decided.names or [])[len(inherited.names or []) :]):
        raise UserError(
            f"the label {new[0]!r} is not one of the parent's classes; use vocabulary.extend to add it, "
            "or list the parent's classes in input.label_names to reject its rows"
        )
    return decided


def decide_kept_types(tokenized: Sequence[Tokenized]) -> dict[str, pa.DataType]:
    schemas = [
        pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(text)))
        for text in dict.fromkeys(each.kept_columns for each in tokenized)
    ]
    types = {name: common_type(schema.field(name).type for schema in schemas) for name in schemas[0].names}
    for name, kind in types.items():
        if pa.types.is_null(kind):
            raise UserError(f"no record has a value for {name.removeprefix(KEPT)!r}; check input.keep")
    return types


def decide_length(measured: Sequence[Tally], config: Config, shortest: int) -> int:
    """`longest` is that of all splits, so nothing is cut. A percentile is of the `fit_on` splits, by nearest rank."""
    histograms, percentile = add_histograms(measured, config.input.split_names), config.sequence.percentile or 100
    fitted = [split for split in config.vocabulary.fit_on if histograms.get(split)] if percentile < 100 else []
    lengths = sum((histograms[split].get("lengths", Counter()) for split in fitted or histograms), Counter[str]())
    length = max(percentile_of(lengths, percentile), shortest)
    if length > MAX_LENGTH:
        raise UserError(f"sequence.max_length would be {length:,}, past the limit of {MAX_LENGTH:,}; give a number")
    return length


def percentile_of(histogram: Mapping[str, int], percentile: float) -> int:
    values = sorted(map(int, histogram))
    below = np.cumsum([histogram[str(value)] for value in values])
    return values[int(np.searchsorted(100 * below, round(percentile * below[-1], 6)))] if values else 0


def number_records(chunks: Sequence[Chunk], tallies: Sequence[Tally]) -> Iterator[tuple[Chunk, dict[str, int]]]:
    """Each chunk, with how many records of each of its splits come before it."""
    before = Counter[str]()
    for chunk, tally in zip(chunks, tallies, strict=True):
        yield chunk, {split: before[split] for split in tally.ledger.counts}
        before.update({split: counts["records"] for split, counts in tally.ledger.counts.items()})


def reading_warnings(tallies: Sequence[Tally], chunks: Sequence[Chunk], of_scans: list[str]) -> list[str]:
    """One for each file, and a count of those past the first few."""
    first: dict[str, str] = {}
    for tally, chunk in zip(tallies, chunks, strict=True):
        for warning in tally.ledger.warnings:
            first.setdefault(chunk.pieces[warning.file].source.path, f"{place(warning, chunk)}: {warning.reason}")
    found = [*of_scans, *first.values()]
    more = len(found) - _MOST_WARNINGS
    return found[:_MOST_WARNINGS] + ([f"{more:,} more files drew warnings like these"] if more > 0 else [])


def result_warnings(
    splits: Mapping[str, SplitCounts], counts: Mapping[str, Counter[str]], vocabulary: Vocabulary, config: Config
) -> Iterator[str]:
    total = SplitCounts.total(splits.values())
    if decomposed := sum(each["decomposed_hangul"] for each in counts.values()):
        yield f"{decomposed:,} texts hold decomposed Hangul, which the tokenizer may not know; set clean.normalize: NFC"
    if config.tokenizer.kind == "pretrained" and total.oov_rate > _MANY_UNKNOWN:
        yield f"{total.oov_rate:.1%} of the tokens are unknown to {config.tokenizer.source}; it may not suit this text"
    if config.vocabulary.extend and vocabulary.census.left_out and len(vocabulary) == config.vocabulary.max_size:
        yield f"the vocabulary is full: {vocabulary.census.left_out:,} new tokens got no id; raise its max_size"
    for split, each in splits.items():
        if not each.rows:
            yield f"the split {split} has no rows"
        if each.records_in_train:
            yield f"{each.records_in_train:,} of the {each.records_kept:,} records of {split} are in train too"
