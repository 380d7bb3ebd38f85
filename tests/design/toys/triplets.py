"""A toy task with three sequences: a text, one that is like it, and one that is not."""

from malmoi.transforms.settings import Settings
from malmoi.transforms.tasks.feature import Feature
from malmoi.transforms.tasks.task import Task


class TripletSettings(Settings):
    synonym: str | None = None
    antonym: str | None = None


class Triplets(Task):
    name = "triplets"
    settings = TripletSettings
    features = (Feature("synonym", "synonyms"), Feature("antonym", "antonyms"))
