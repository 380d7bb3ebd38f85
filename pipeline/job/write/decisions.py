"""What the driver decides from the results, once all chunks are tokenized, so that all their rows agree."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from malmoi.transforms.core.columns import KEPT, TEXT
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences.fitting import check_space
from malmoi.transforms.sequences.padding import Padding
from malmoi.transforms.sequences.settings import MAX_LENGTH, SequenceSettings
from malmoi.transforms.sources.kept import common_types
from malmoi.transforms.sources.labels.deciding import decide_labels
from malmoi.transforms.tasks.feature import Feature
from malmoi.transforms.tasks.preprocessor import Preprocessor
from malmoi.transforms.tasks.task import Labels, Task
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.model import Config
from ...versions.drift import nearest_rank
from ..plan import Plan
from ..results import TokenizedChunks, Totals

_LONGEST_UNASKED = 1024
_WAYS_ON = {
    "window": "sequence.overflow: window, to give a long record several rows",
    "pack": "sequence.overflow: pack, to join records without labels into full rows",
}


def label_mapping(plan: Plan, result: TokenizedChunks, declared: list[str]) -> Labels | None:
    """The labels' type and classes."""
    config, inherited = plan.config, plan.inherited_labels
    if not config.chosen_task.label_columns:
        return None
    decided = decide_labels(result.train_labels, result.other_labels, config.chosen_task, inherited, declared)
    if config.sequence.label_all_tokens and decided.names and all(map(str.isdecimal, decided.names)):
        raise UserError(
            "the tags are numbers, so sequence.label_all_tokens cannot tell which of them continues an entity; list "
            "their names in input.label_names"
        )
    is_fixed = config.vocabulary.reuse and plan.parent and plan.parent.labels
    if is_fixed and inherited and (new := (decided.names or [])[len(inherited.names or []) :]):
        raise UserError(
            f"the label {new[0]!r} is not one of the parent's classes; use vocabulary.extend to add it, "
            "or list the parent's classes in input.label_names to reject its rows"
        )
    return decided


def kept_types(result: TokenizedChunks) -> dict[str, pa.DataType]:
    """The one type of each kept column."""
    types = common_types(result.kept, is_final=True)
    for name, kind in types.items():
        if pa.types.is_null(kind):
            raise UserError(f"no record has a value for {name.removeprefix(KEPT)!r}; check input.keep")
    return types


def settled_preprocessor(
    config: Config, vocabularies: Mapping[str, Vocabulary], totals: Totals, measured: Totals
) -> Preprocessor:
    """The config's preprocessor with its task settled, and each `max_length` as a number or None."""
    task = config.chosen_task.settled(sum(totals.counts.values(), Counter[str]()))
    if not config.tokenizes:
        return config.preprocessor.updated(task=task)
    sequences = {TEXT.name: sequence_settings(config, task, vocabularies[TEXT.name], measured)}
    for feature in config.chosen_task.features:
        sequences[feature.name] = _feature_settings(config, feature, vocabularies[feature.name], measured)
    return config.preprocessor.updated(task=task, sequences=sequences)


def sequence_settings(config: Config, task: Task, vocabulary: Vocabulary, measured: Totals) -> SequenceSettings:
    """The `sequence` section with `max_length` as a number or None, checked against the vocabulary."""
    texts = len(task.main_fields)
    specials = task.count_special_tokens(config.sequence_for(MAX_LENGTH), vocabulary)
    if percentile := config.sequence.percentile:
        shortest = texts + config.sequence.stride
        length: int | None = specials + max(_length_at(percentile, config, measured), shortest)
    elif config.has_open_length:
        ways = ["sequence.max_length to a number at which to cut them, or to longest"]
        ways += [way for overflow, way in _WAYS_ON.items() if overflow in task.overflows and not task.is_chat]
        length = _fitting_length(_lengths(measured, "lengths"), specials, task, vocabulary, "records", ways)
    else:
        length = config.sequence.limit
    if (length or 0) > MAX_LENGTH:
        raise UserError(f"sequence.max_length would be {length:,}, past the limit of {MAX_LENGTH:,}; give a number")
    settings = config.sequence_for(length).with_sides_of(vocabulary)
    check_space(settings, specials, texts)
    Padding.of(settings, vocabulary)  # refuses the id of a real token
    return settings


def _feature_settings(config: Config, feature: Feature, vocabulary: Vocabulary, measured: Totals) -> SequenceSettings:
    """The same for a feature."""
    settings, lengths = config.preprocessor.sequences[feature.name], feature.field.column("lengths")
    specials = feature.count_special_tokens(settings, vocabulary)
    if percentile := settings.percentile:
        settings = settings.updated(max_length=specials + max(_length_at(percentile, config, measured, lengths), 1))
    elif not settings.is_given("max_length"):
        ways = [f"{feature.name}.max_length to a number at which to cut them, or to longest"]
        histogram, task = _lengths(measured, lengths), config.chosen_task
        length = _fitting_length(histogram, specials, task, vocabulary, feature.plural, ways)
        settings = settings.updated(max_length=length)
    return Padding.of(settings, vocabulary).settings


def records_before(totals: Totals, restarts: Collection[int]) -> list[dict[str, int]]:
    """For each chunk, how many records of each of its splits come before it, since the last of the `restarts`."""
    total, before = Counter[str](), []
    for order, records in enumerate(totals.chunk_records):
        total = Counter() if order in restarts else total
        before.append({split: total[split] for split in records})
        total.update(records)
    return before


def _length_at(percentile: float, config: Config, measured: Totals, name: str = "lengths") -> int:
    """A percentile of the lengths in the `fit_on` splits. The longest is that of all splits, so that nothing is cut."""
    fitted = [split for split in config.vocabulary.fit_on if split in measured.histograms] if percentile < 100 else []
    return nearest_rank(_lengths(measured, name, fitted), percentile)


def _lengths(measured: Totals, name: str, splits: Sequence[str] = ()) -> Counter[str]:
    """The histogram of these splits, or of all."""
    return sum((measured.histogram(split, name) for split in splits or measured.histograms), Counter[str]())


def _fitting_length(
    lengths: Counter[str], specials: int, task: Task, vocabulary: Vocabulary, what: str, ways: list[str]
) -> int:
    """The task's usual length, or the longest if that is more. Past the model's limit, refuse and name the ways on."""
    own_limit = vocabulary.special_tokens.model_inputs.max_length
    limit = own_limit or _LONGEST_UNASKED
    median, p99, longest = (specials + nearest_rank(lengths, percentile) for percentile in (50, 99, 100))
    if longest <= limit:
        return max(longest, min(task.default_length, limit))
    too_long = sum(count for length, count in lengths.items() if specials + int(length) > limit)
    why = "the model's limit" if own_limit else "as far as an unset length grows"
    raise UserError(
        f"{too_long:,} of the {lengths.total():,} {what} have more than {limit:,} tokens, which is "
        f"{why}: the median is {median:,}, p99 "
        f"{p99:,} and the longest {longest:,}. Nothing is cut unasked, so set one of these:\n  " + "\n  ".join(ways)
    )
