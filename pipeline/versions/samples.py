"""Sample rows: taking them from a batch, shortening them, and showing them as `inspect` and the report do."""

from collections.abc import Iterator, Mapping
from itertools import groupby, islice, pairwise, takewhile
from typing import NamedTuple

import pyarrow as pa

from malmoi.transforms.core import Batch
from malmoi.transforms.core.columns import INPUT_IDS, LABELS, TEXT
from malmoi.transforms.tasks.task import Task
from malmoi.transforms.tokenizers.readable import readable_runs
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .manifest import Manifest
from .statistics import Sample

# In words: tokens, or runs of byte-level ones that spell whole characters.
_SAMPLE_WORDS, _PROMPT_START, _PROMPT_END = 200, 12, 28
_MOST_TOKENS_A_WORD = 4


class Word(NamedTuple):
    """A token, or a run of them that spells whole characters; or without ids, a note on what is folded away."""

    text: str
    ids: list[int]
    trained: str | None = None
    """If the model is trained on it: its tag, or an empty caption."""


class ShownRow(NamedTuple):
    label: str | float | None
    words: list[Word]
    features: dict[str, list[Word]]


def sequences_of(rows: pa.RecordBatch, row: int, names: list[str]) -> dict[str, pa.Array]:
    """A row's values in these columns, by what to call each sequence. A list of lists has one for each choice."""
    first, *_ = cells = [rows[name][row].values for name in names]
    if pa.types.is_nested(first.type):
        return {f"choice {index}": each.values for index, each in enumerate(first)}
    return {name.removesuffix("_ids"): cell for name, cell in zip(names, cells, strict=True)}


def to_sample(rows: pa.RecordBatch, row: int, task: Task, most: int | None = None) -> Sample:
    """One row's ids and labels, or the first `most` of them. Of several sequences alike, it has the first."""
    first, *_ = sequences_of(rows, row, [each.name for each in task.id_columns]).values()
    values = {each.ids.name: rows[each.ids.name][row].values[:most].to_pylist() for each in task.features}
    values[INPUT_IDS.name] = first[:most].to_pylist()
    labels = Batch(rows).get(LABELS.name)
    if labels is None or not pa.types.is_nested(labels.type):
        values["label"] = None if labels is None else labels[row].as_py()
    elif task.has_several_labels:
        values["labels"] = [index for index, value in enumerate(labels[row].as_py()) if value == 1]
    else:
        values["labels"] = labels[row].values[:most].to_pylist()
    return Sample(**values)


def short_sample(rows: pa.RecordBatch, row: int, task: Task, vocabulary: Vocabulary) -> Sample:
    """The start of a row. A chat's long prompts lose their middle, so that what is learned shows."""
    whole = to_sample(rows, row, task, None if task.is_chat else _SAMPLE_WORDS * _MOST_TOKENS_A_WORD)
    if len(sequences := sequences_of(rows, row, [each.name for each in task.id_columns])) > 1:
        return _with_endings(whole, {name: ids.to_pylist() for name, ids in sequences.items()}, vocabulary)
    runs, labels = readable_runs(vocabulary.spell(whole.input_ids), vocabulary), whole.labels or []
    if task.is_chat:
        stretches = [(each, list(own)) for each, own in groupby(runs, lambda run: labels[run.stop - 1] >= 0)]
        runs = (
            run
            for is_learned, own in stretches
            for run in (own if is_learned else own[:_PROMPT_START] + own[_PROMPT_START:][-_PROMPT_END:])
        )
    places = [place for run in islice(runs, _SAMPLE_WORDS) for place in range(run.start, run.stop)]
    if task.is_causal or task.labels_words:
        whole.labels = [labels[place] for place in places] if labels else None
    whole.folded = {
        at: after - before - 1 for at, (before, after) in enumerate(pairwise(places), 1) if after > before + 1
    }
    whole.input_ids = [whole.input_ids[place] for place in places]
    return whole


def _with_endings(sample: Sample, sequences: dict[str, list[int]], vocabulary: Vocabulary) -> Sample:
    """The end of what the sequences share, and the start of the rest of each."""
    first, *_ = lists = list(sequences.values())
    shared = sum(1 for _ in takewhile(lambda ids: len(set(ids)) == 1, zip(*lists, strict=False)))
    starts = [run.start for run in readable_runs(vocabulary.spell(first), vocabulary) if run.start <= shared] or [0]
    start, stop = starts[-_PROMPT_START - _PROMPT_END :][0], starts[-1]
    sample.input_ids, sample.folded = first[start:stop], {0: start} if start else {}
    sample.endings = {name: ids[stop : stop + _SAMPLE_WORDS] for name, ids in sequences.items()}
    return sample


def show_row(row: Sample, manifest: Manifest, vocabularies: Mapping[str, Vocabulary]) -> ShownRow:
    """A row's words, given the vocabulary of `text` and of each feature."""
    task, names, labels = manifest.preprocessor.task, manifest.label_names or [], row.labels or []
    label = names[int(row.label)] if names and row.label is not None else row.label
    if task.has_several_labels:
        label = ", ".join(names[index] for index in labels)
    words = _words(row.input_ids, mark_trained(task, labels, names), row.folded, vocabularies[TEXT.name])
    features = {name: list(_words(ids, None, {}, vocabularies[TEXT.name])) for name, ids in row.endings.items()}
    for feature in task.features:
        ids = getattr(row, feature.ids.name)
        trained: list[str | None] = [""] * len(ids) if feature.ids.name == LABELS.name else []
        features[feature.name] = list(_words(ids, trained, {}, vocabularies[feature.name]))
    return ShownRow(label, list(words), features)


def mark_trained(task: Task, labels: list[int], names: list[str]) -> list[str | None] | None:
    """Where labels go by token: a caption, maybe empty, for each token that is trained on."""
    if task.is_causal or task.labels_words:
        return [None if label < 0 else names[label] if task.labels_words else "" for label in labels]
    return None


def _words(
    ids: list[int], trained: list[str | None] | None, folded: dict[int, int], vocabulary: Vocabulary
) -> Iterator[Word]:
    for text, start, stop in readable_runs(vocabulary.spell(ids), vocabulary):
        if start in folded:
            yield Word(f"…{folded[start]:,} tokens…", [])
        yield Word(
            text, ids[start:stop], next((each for each in (trained or [])[start:stop] if each is not None), None)
        )
