"""What the driver decides from the receipts, once all chunks are tokenized, so that all their rows agree."""

from collections import Counter

import pyarrow as pa

from malmoi.transforms.batches.columns import KEPT
from malmoi.transforms.errors import UserError
from malmoi.transforms.reading import Labels, common_types, decide_labels
from malmoi.transforms.sequences import MAX_LENGTH, Padding, SequenceSettings, check_room, template_of
from malmoi.transforms.vocabulary import Vocabulary

from ..config import Config
from ..versions import nearest_rank
from .parent import Parent
from .receipts import Tally, TokenizedChunks


def label_mapping(config: Config, receipt: TokenizedChunks, parent: Parent | None) -> Labels | None:
    """The labels' type and classes."""
    if not config.input.label_columns:
        return None
    inherited = parent.labels if parent else None
    decided = decide_labels(receipt.labels, config.input, inherited)
    if config.vocabulary.reuse and inherited and (new := (decided.names or [])[len(inherited.names or []) :]):
        raise UserError(
            f"the label {new[0]!r} is not one of the parent's classes; use vocabulary.extend to add it, "
            "or list the parent's classes in input.label_names to reject its rows"
        )
    return decided


def kept_types(receipt: TokenizedChunks) -> dict[str, pa.DataType]:
    """The one type of each kept column."""
    types = common_types(receipt.kept, is_final=True)
    for name, kind in types.items():
        if pa.types.is_null(kind):
            raise UserError(f"no record has a value for {name.removeprefix(KEPT)!r}; check input.keep")
    return types


def sequence_settings(config: Config, vocabulary: Vocabulary, measured: Tally) -> SequenceSettings:
    """The `sequence` section with `max_length` as a number or None, checked against the vocabulary."""
    texts = config.input.row_texts
    specials = template_of(config.sequence_for(MAX_LENGTH), vocabulary, texts).size
    if percentile := config.sequence.percentile:
        shortest = texts + config.sequence.stride
        length = specials + max(_length_at(percentile, config, measured), shortest)
        if length > MAX_LENGTH:
            raise UserError(f"sequence.max_length would be {length:,}, past the limit of {MAX_LENGTH:,}; give a number")
    settings = config.sequence_for(length if percentile else config.sequence.limit)
    check_room(settings, specials, texts)
    Padding.of(settings, vocabulary)  # refuses the id of a real token
    return settings


def target_settings(config: Config, vocabulary: Vocabulary, measured: Tally) -> SequenceSettings:
    """The same for a target, given its own vocabulary."""
    settings = config.target_sequence
    if percentile := settings.percentile:
        is_pretrained = config.sides[-1].tokenizer.entry.is_pretrained
        specials = template_of(settings, vocabulary, 1).size if is_pretrained else 1
        return settings.updated(
            max_length=specials + max(_length_at(percentile, config, measured, "target_lengths"), 1)
        )
    return settings


def records_before(tally: Tally) -> list[dict[str, int]]:
    """For each chunk, how many records of each of its splits come before it."""
    total, before = Counter[str](), []
    for records in tally.chunk_records:
        before.append({split: total[split] for split in records})
        total.update(records)
    return before


def _length_at(percentile: float, config: Config, measured: Tally, name: str = "lengths") -> int:
    """A percentile of the lengths in the `fit_on` splits. The longest is that of all splits, so that nothing is cut."""
    fitted = [split for split in config.vocabulary.fit_on if split in measured.histograms] if percentile < 100 else []
    lengths = sum((measured.histogram(split, name) for split in fitted or measured.histograms), Counter[str]())
    return nearest_rank(lengths, percentile)
