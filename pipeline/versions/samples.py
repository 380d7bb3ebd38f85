"""Sample rows: taking them from a batch, shortening them, and showing them as `inspect` and the report do."""

from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

import pyarrow as pa

from malmoi.transforms.core import Batch
from malmoi.transforms.core.columns import INPUT_IDS, LABELS, TEXT
from malmoi.transforms.tasks.task import Task
from malmoi.transforms.tokenizers.readable import readable_runs
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .manifest import Manifest, Sample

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


def to_sample(rows: pa.RecordBatch, row: int, task: Task, most: int | None = None) -> Sample:
    """One row's ids and labels, or the first `most` of them."""
    sequences = [INPUT_IDS.name, *(feature.ids.name for feature in task.features)]
    values = {name: rows[name][row].values[:most].to_pylist() for name in sequences}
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
    runs, labels = readable_runs(vocabulary.spell(whole.input_ids), vocabulary), whole.labels or []
    if task.is_chat:
        stretches = [(each, list(own)) for each, own in groupby(runs, lambda run: labels[run.stop - 1] >= 0)]
        runs = [
            run
            for is_learned, own in stretches
            for run in (own if is_learned else own[:_PROMPT_START] + own[_PROMPT_START:][-_PROMPT_END:])
        ]
    places = [place for run in runs[:_SAMPLE_WORDS] for place in range(run.start, run.stop)]
    if task.is_causal or task.labels_words:
        whole.labels = [labels[place] for place in places] if labels else None
    whole.folded = {
        at: after - before - 1 for at, (before, after) in enumerate(pairwise(places), 1) if after > before + 1
    }
    whole.input_ids = [whole.input_ids[place] for place in places]
    return whole


def show_row(row: Sample, manifest: Manifest, vocabularies: Mapping[str, Vocabulary]) -> ShownRow:
    """A row's words, given the vocabulary of `text` and of each feature."""
    task, names, labels = manifest.preprocessor.task, manifest.label_names or [], row.labels or []
    label = names[int(row.label)] if names and row.label is not None else row.label
    if task.has_several_labels:
        label = ", ".join(names[index] for index in labels)
    words = _words(row.input_ids, mark_trained(task, labels, names), row.folded, vocabularies[TEXT.name])
    features = {}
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
