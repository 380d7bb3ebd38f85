"""Random nights, backfills, retries, rollbacks, tags, prunes and kills, under which dates and ids must hold."""

import itertools
import json
import os
import random
import signal

import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import GateError
from night_support import Nightly, reviews
from support import malmoi

KILLED_AT = [r"train-\d+-", "log.json", "manifest.json", "huggingface", "LATEST", "history.json"]


class Walk:
    def __init__(self, seed, job, command, faults):
        self.draw, self.job, self.command, self.faults = random.Random(seed), job, command, faults
        self.today, self.seeds, self.built = 100, itertools.count(1), {}  # day -> its version
        self.given_up = set()  # rolled back while untagged, so that their ids are free
        self.ids = {}  # version -> its tokens and its classes, even once it is pruned

    def versions(self):
        return {each["version"]: each for each in self.command("versions", self.job.root)["versions"]}

    def deliver(self, day):
        seed = next(self.seeds)
        self.job.deliver(day, [*reviews(seed, 6), ("가가", f"class{seed // 4}")])
        return day

    def run(self, day):
        before = self.versions()[self.job.latest] if self.ids else {"date": ""}
        result = self.job.run(day, accept=self.appends)  # where a rolled-back version's files stay input
        assert result.is_latest == (self.job.latest == result.version) == (result.manifest.date >= before["date"])
        self.built[day] = result.version
        return result

    def night(self):
        self.today += 1
        self.run(self.deliver(self.today))

    def backfill(self):
        self.run(self.deliver(self.draw.randrange(50, 100)))

    def mended_day(self):
        self.run(self.deliver(self.draw.choice(sorted(self.built))))

    def retry(self):
        day, versions, latest = self.draw.choice(sorted(self.built)), self.versions(), self.job.latest
        if self.appends or not (listed := versions.get(self.built[day])):  # then the day's input has grown since
            return
        if listed["rolled_back"]:
            with pytest.raises(GateError, match="rolled back"):
                self.job.run(day)
            assert self.job.latest == latest
        else:
            assert self.run(day).reused and self.built[day] == listed["version"]

    def killed_night(self):
        self.today += 1
        self.faults.plan(self.draw.choice(KILLED_AT))
        arguments = [*self.job.arguments(self.deliver(self.today)), "--accept"]
        assert malmoi(*arguments, env=self.faults.environment).returncode == -signal.SIGKILL
        if self.draw.random() < 0.5:  # the scheduler's retry
            self.check()
            self.run(self.today)

    def tag(self):
        if live := sorted(self.versions().keys() - self.given_up):
            self.command("tag", self.job.root / self.draw.choice(live), self.draw.choice(["deployed", "staging"]))

    def prune(self):
        self.command("prune", self.job.root, "--yes")
        assert self.job.latest in (self.job.root / ".huggingface.yaml").read_text()

    def rollback(self):
        if older := sorted(self.versions().keys() - self.given_up - {self.job.latest}):
            self.command("rollback", self.job.root, self.draw.choice(older))
            self.given_up |= self.ids.keys() - self.versions().keys()  # nothing holds the ids of pruned backfills

    @property
    def appends(self):
        return "output" in self.job.settings

    def check(self):
        versions = self.versions()
        for version, listed in versions.items():
            assert self.command("verify", listed["path"])["ok"]
            dataset = Dataset.open(listed["path"])
            self.ids[version] = dataset.vocabulary.tokens.to_pylist(), dataset.manifest.label_names
        log = json.loads((self.job.root / "log.json").read_text())
        rolled_back = {each["version"] for each in log if each["is_rolled_back"]}
        self.given_up |= {each for each in rolled_back if not versions.get(each, {}).get("tags")}
        in_use = [self.ids[version] for version in self.ids.keys() - self.given_up]
        for first, second in itertools.combinations(in_use, 2):
            assert all(
                a == b for own, other in zip(first, second, strict=True) for a, b in zip(own, other, strict=False)
            )


@pytest.mark.parametrize("seed", range(int(os.environ.get("WALKS", 2))))
def test_latest_never_moves_back_and_an_id_never_names_two_tokens(seed, tmp_path, command, faults):
    settings = {"gates": {"max_drift": 1}}  # seven records a day drift by chance
    job = Nightly(
        tmp_path, *(("in/*.tsv", settings | {"output": {"append": True}}) if seed % 2 else ("in/{date}.tsv", settings))
    )
    walk = Walk(seed, job, command, faults)
    steps = [walk.night, walk.backfill, walk.retry, walk.rollback, walk.tag] * 5
    steps += [walk.mended_day, walk.killed_night, walk.prune] * 3
    for step in [walk.night, *walk.draw.sample(steps, len(steps))]:
        step()
        walk.check()
