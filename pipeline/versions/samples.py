"""A sample row as `inspect` and the report show it."""

from typing import NamedTuple

from malmoi.transforms.tokenizing import readable
from malmoi.transforms.vocabulary import Vocabulary

from .manifest import Manifest, Sample


class ShownRow(NamedTuple):
    input_ids: list[int]
    tokens: list[str]
    label: str | float | None
    trained: list[str | None] | None
    """Where labels go by token: for each that the model is trained on, its tag or an empty caption."""
    target: list[str] | None

    def readable(self, vocabulary: Vocabulary, target_vocabulary: Vocabulary) -> "ShownRow":
        target = self.target and readable(self.target, target_vocabulary)
        return self._replace(tokens=readable(self.tokens, vocabulary), target=target)


def show_row(row: Sample, manifest: Manifest, vocabulary: Vocabulary, target_vocabulary: Vocabulary) -> ShownRow:
    config, names, labels = manifest.settings, manifest.label_names or [], row.labels or []
    label = names[int(row.label)] if names and row.label is not None else row.label
    if config.input.has_several_labels:
        label = ", ".join(names[index] for index in labels)
    target = target_vocabulary.spell(labels) if config.has_target else None
    return ShownRow(
        row.input_ids, vocabulary.spell(row.input_ids), label, config.chosen_task.mark_trained(labels, names), target
    )
