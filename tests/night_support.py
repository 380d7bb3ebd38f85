"""A scheduled job on made-up reviews."""

import datetime
import json
import random
from dataclasses import dataclass, field
from pathlib import Path

from malmoi.pipeline import Dataset, load_config, run
from support import write_files

SYLLABLES = "가나다라마바사아자차카타파하고노도로모보소오조초"
WORDS = [first + second for first in SYLLABLES for second in SYLLABLES]
CLASSES = ["화남", "슬픔", "보통", "기쁨", "놀람"]


def reviews(seed, count=120):
    """Texts whose words follow Zipf's law, each with a word of its own; and their labels."""
    draw, weights = random.Random(seed), [1 / rank for rank in range(1, len(WORDS) + 1)]
    return [
        (" ".join([*draw.choices(WORDS, weights, k=draw.randint(3, 9)), f"w{seed}x{row}"]), draw.choice(CLASSES))
        for row in range(count)
    ]


def as_tsv(rows):
    return "text\ty\n" + "".join(f"{text}\t{label}\n" for text, label in rows)


def date_of(day):
    return datetime.date(2026, 3, 1) + datetime.timedelta(day - 1)


@dataclass
class Nightly:
    folder: Path
    paths: str = "in/*.tsv"
    settings: dict = field(default_factory=dict)

    def __post_init__(self):
        config = {"vocabulary": {"extend": "latest"}, "sequence": {"max_length": 12}, **self.settings}
        config["input"] = {"paths": self.paths, "label": "y", **config.get("input", {})}
        config["output"] = {"path": "out", **config.get("output", {})}
        write_files(self.folder, {"nightly.yaml": json.dumps(config, ensure_ascii=False)})
        self.config, self.root = self.folder / "nightly.yaml", self.folder / "out/dataset"

    def file(self, day):
        return self.folder / f"in/{date_of(day)}.tsv"

    def deliver(self, day, rows=None):
        content = rows if isinstance(rows, str) else as_tsv(reviews(day) if rows is None else rows)
        write_files(self.folder, {f"in/{date_of(day)}.tsv": content})

    def run(self, day, *overrides, **options):
        return run(load_config(self.config, overrides=overrides, date=date_of(day)), **{"workers": 1, **options})

    def night(self, day, rows=None, *overrides, **options):
        self.deliver(day, rows)
        return self.run(day, *overrides, **options)

    def arguments(self, day):
        return ["run", self.config, "--date", date_of(day), "--workers", "1"]

    @property
    def latest(self):
        return (self.root / "LATEST").read_text().strip()


def tokens_of(result):
    return Dataset.open(result.path).vocabulary.tokens.to_pylist()


def texts_of(path, split="train"):
    """Each row, spelt."""
    dataset = Dataset.open(path)
    rows = dataset.table(split, ["input_ids"])["input_ids"].to_pylist()
    return [" ".join(dataset.vocabulary.spell([each for each in row if each])) for row in rows]
