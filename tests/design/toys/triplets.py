"""A toy task with three sequences: a text, one that is like it, and one that is not."""

from malmoi.transforms.tasks.feature import Feature
from malmoi.transforms.tasks.task import Task


class Triplets(Task):
    synonym: str | None = None
    antonym: str | None = None

    implied_by = ("synonym", "antonym")
    all_features = (Feature("synonym", "synonyms"), Feature("antonym", "antonyms"))
