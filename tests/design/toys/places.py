"""A toy task: each token is labelled with its place in its record."""

import numpy as np

from malmoi.transforms.core.arrays import nest, ordinals, unnest
from malmoi.transforms.core.columns import Column
from malmoi.transforms.tasks.task import Task


class Places(Task):
    places: bool | None = None

    implied_by = ("places",)
    columns = (Column("labels", "Each token's place", pad_value=-100, source="places"),)

    def make_rows(self, batch, settings, vocabulary):
        row_splits = unnest(batch["input_ids"])[0]
        places = nest(row_splits, ordinals(np.diff(row_splits)))
        return super().make_rows(batch.with_columns({"places": places}), settings, vocabulary)
