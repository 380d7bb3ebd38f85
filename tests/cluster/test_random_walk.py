"""Random nights of runs, failures, kills, tags, prunes, rollbacks and damage, against a small model of a dataset."""

import random
import re
import signal

import pytest

from malmoi.transforms.errors import GateError, UserError
from support import Built, build, malmoi

WORDS = [f"w{number}" for number in range(400)]
KILLED_AT = [r"\.tokens", r"train-\d+-of", "/report.html", "manifest.json", "LATEST", "history.json"]


class Walk:
    def __init__(self, seed, folder, command, faults):
        self.draw, self.folder, self.command, self.faults = random.Random(seed), folder, command, faults
        self.root = folder / "datasets/dataset"
        self.ids = {}  # version -> its words and its classes, each by id
        self.lineages = {}  # version -> itself and all that it builds on, in the order of publishing
        self.history, self.tags, self.parent, self.unannounced = [], {}, None, set()

    def new_night(self, tagged=None):
        """Tonight's input and settings, and the words and classes that the result must have."""
        in_use = {*self.history, *self.unannounced, *(tagged or self.tags.values())} & self.ids.keys()
        heirs = [each for each, own in self.lineages.items() if each in in_use and own & {*self.history[-1:]}]
        self.parent = heirs[-1] if heirs else None
        words, classes = self.ids.get(self.parent, ([], []))
        text, label = self.draw.sample(WORDS, 3), self.draw.choice([None, *"abcdef"])
        settings = {"input": {"label": "y"} if label else {}, "vocabulary": {"extend": "latest"}, "workers": 1}
        files = {"in.csv": f"text,y\n{' '.join(text)},{label}\n"}
        return (
            files,
            settings,
            (list(dict.fromkeys(words + text)), list(dict.fromkeys(classes + [label] * bool(label)))),
        )

    def note(self, version, ids):
        self.ids[version] = ids
        self.lineages.setdefault(version, {version, *self.lineages.get(self.parent, ())})

    def published(self, version, ids):
        self.note(version, ids)
        self.unannounced.discard(version)
        self.history = [*(each for each in self.history if each != version), version]

    def run(self, tagged=None):
        files, settings, ids = self.new_night(tagged)
        self.published(build(self.folder, files, **settings).path.name, ids)

    def failed_run(self):
        files, settings, _ = self.new_night()
        with pytest.raises(GateError):
            build(self.folder, files, gates={"min_records": 2}, **settings)

    def killed_run(self):
        files, settings, ids = self.new_night()
        with pytest.raises(GateError):  # which leaves the config behind
            build(self.folder, files, gates={"min_records": 2}, **settings)
        self.faults.plan(self.draw.choice(KILLED_AT))
        arguments = ["run", self.folder / "config.yaml", "--force", "--set", "gates.min_records=null"]
        assert malmoi(*arguments, env=self.faults.environment).returncode == -signal.SIGKILL
        latest = self.root / "LATEST"
        if latest.exists() and latest.read_text().strip() not in self.history[-1:]:
            self.published(latest.read_text().strip(), ids)
        log = self.root / "log.json"
        for version in {path.parent.name for path in self.root.glob("*/manifest.json")} - self.lineages.keys():
            if log.exists() and version in log.read_text():  # it is whole, and keeps its ids as a backfill does
                self.note(version, ids)
                self.unannounced.add(version)
        if self.draw.random() < 0.5:  # the scheduler's retry
            self.published(build(self.folder, files, **settings).path.name, ids)

    def tag(self):
        tag, version = self.draw.choice(["deployed", "staging"]), self.draw.choice(sorted(self.ids))
        self.command("tag", self.root / version, tag)
        self.tags[tag] = version

    def prune(self):
        self.command("prune", self.root, "--yes")
        kept = {self.history[-1], *self.tags.values()}
        assert {path.parent.name for path in self.root.glob("*/manifest.json")} == kept
        self.ids = {version: self.ids[version] for version in kept}
        self.history = [version for version in self.history if version in kept]

    def rollback(self):
        if len(self.history) < 2 or self.draw.random() < 0.3:
            version = self.draw.choice(sorted(self.ids))
            self.command("rollback", self.root, version)
        elif self.history[-2] not in self.ids:  # it is damaged
            version = self.history[-1]
            self.command("rollback", self.root, status=2)
        else:
            version = self.history[-2]
            self.command("rollback", self.root)
        self.history = [*self.history[: self.history.index(version) if version in self.history else None], version]

    def damaged_latest(self):
        path = self.root / "LATEST"
        path.unlink() if self.draw.random() < 0.3 else path.write_bytes(path.read_bytes()[: self.draw.randrange(15)])
        files, settings, _ = self.new_night()
        with pytest.raises(UserError) as caught:
            build(self.folder, files, **settings)
        self.command("prune", self.root, "--yes", status=2)
        assert re.search("run: malmoi rollback", str(caught.value))
        self.command("rollback", self.root, self.history[-1])

    def damaged_tags(self):
        (self.root / "tags.json").write_text('{"deployed": ')
        self.command("prune", self.root, "--yes", status=2)
        self.run(tagged=self.ids)  # any version may have had a tag
        (self.root / "tags.json").unlink()
        for tag, version in self.tags.items():
            self.command("tag", self.root / version, tag)

    def damaged_old_manifest(self):
        for version in sorted(self.ids.keys() - {self.history[-1], *self.tags.values()})[:1]:
            (self.root / version / "manifest.json").write_text("{")
            del self.ids[version]

    def damaged_latest_version(self):
        files, settings, ids = self.new_night()
        built = build(self.folder, files, **settings)
        self.published(built.path.name, ids)
        self.draw.choice([built.path / "manifest.json", *built.path.rglob("*.parquet")]).write_bytes(b"damaged")
        assert build(self.folder, files, **settings).path == built.path

    def check(self):
        assert self.command("versions", self.root)["latest"] == self.history[-1]
        for name, version in (self.tags | {"latest": self.history[-1]}).items():
            assert self.command("verify", f"{self.root}@{name}")["path"] == str(self.root / version)
            built, (words, classes) = Built(self.root / version), self.ids[version]
            assert built.vocabulary[2:] == words
            assert built.manifest["label_names"] in (None, classes)


@pytest.mark.parametrize("seed", range(2))
def test_the_latest_and_tagged_versions_stay_whole_and_no_id_moves(seed, tmp_path, command, faults):
    walk = Walk(seed, tmp_path, command, faults)
    steps = [walk.run] * 4 + [walk.rollback, walk.killed_run] * 2 + [walk.failed_run, walk.tag, walk.prune]
    steps += [walk.damaged_latest, walk.damaged_tags, walk.damaged_old_manifest, walk.damaged_latest_version]
    if seed % 2:
        walk.killed_run()
    for step in [walk.run, *walk.draw.sample(steps * 2, 2 * len(steps))]:
        step()
        walk.check()
