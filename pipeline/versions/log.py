"""log.json: every version that was published, pruned or not. It answers what else would take all their manifests."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from .folder import Versions
from .manifest import DamagedError, Manifest

_LOG = "log.json"
SHORT_HASH = 16


class Entry(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: str
    request: str
    parent: str | None
    dates: list[str] = []
    """The version's own date, and any for which a run has reused it."""
    is_rolled_back: bool = False
    undone_inputs: list[str] = []
    """While it is rolled back: the start of the hash of some of the inputs that the rollback took out."""

    def restore(self) -> None:
        self.is_rolled_back, self.undone_inputs = False, []

    @classmethod
    def of(cls, manifest: Manifest, version: str) -> Self:
        dates = [manifest.date] if manifest.date else []
        return cls(version=version, request=manifest.request, parent=manifest.parent, dates=dates)

    @property
    def date(self) -> str | None:
        return self.dates[0] if self.dates else None


@dataclass(frozen=True)
class Log:
    """Hold the dataset's lock from reading it to writing it."""

    versions: Versions
    latest: str | None
    entries: dict[str, Entry]
    """By version, the oldest first."""

    @classmethod
    def read(cls, versions: Versions) -> Self:
        """If the file is missing or damaged, the manifests and the history tell all but what was pruned."""
        stored: list[Entry] = []
        with suppress(ValidationError):
            stored = TypeAdapter(list[Entry]).validate_json(versions.read(_LOG) or b"")
        log = cls(versions, versions.latest_if_known(), {entry.version: entry for entry in stored})
        if log.latest and log.latest not in log.entries:
            log._add_unlisted()
        return log

    def write(self) -> None:
        self.versions.write(_LOG, TypeAdapter(list[Entry]).dump_json(list(self.entries.values()), indent=1))

    def add(self, manifest: Manifest, date: str | None) -> None:
        """Note that a run for this date has built or reused a version."""
        entry = self.entries.setdefault(manifest.version, Entry.of(manifest, manifest.version))
        entry.restore()
        if date and entry.dates and date not in entry.dates:
            entry.dates.append(date)
        self.write()

    def is_backfill(self, date: str | None) -> bool:
        """Whether a version of this date is older than the latest, and so must not take its place."""
        latest = self.entries.get(self.latest or "")
        return bool(date and latest and latest.date and date < latest.date)

    def newest_descendant(self) -> str | None:
        """The version that `extend: latest` builds on, since it has all the ids that must stay.

        It is the latest, unless a backfill has added ids since, or a tagged version that was rolled back did.
        """
        tagged = set(self.entries)
        with suppress(DamagedError):  # then any of them may be
            tagged = set(self.versions.tags().values())
        for entry in reversed(self.entries.values()):
            is_in_use = not entry.is_rolled_back or entry.version in (self.latest, *tagged)
            if is_in_use and self.latest in set(self.lineage(entry.version)) and self.versions.has(entry.version):
                return entry.version
        return self.latest

    def lineage(self, version: str | None) -> Iterator[str]:
        """A version, its parent, and so on."""
        seen = set()
        while version and version not in seen:
            yield version
            seen.add(version)
            version = self.entries[version].parent if version in self.entries else None

    def rivals(self, version: str) -> list[Entry]:
        """The versions on other branches from its ancestors, in which its new ids may mean other tokens."""
        own = set(self.lineage(version))
        related, descendants = set(own), {version}
        for entry in self.entries.values():
            for group in (related, descendants):
                group.update([entry.version] if entry.parent in group else ())
        return [entry for name, entry in self.entries.items() if name in related - own - descendants]

    def _add_unlisted(self) -> None:
        unlisted = {name: each for name, each in self.versions.all().items() if each and name not in self.entries}
        self.entries.update({name: Entry.of(manifest, name) for name, manifest in unlisted.items()})
        history = set(self.versions.history())
        for name, manifest in unlisted.items():
            self.entries[name].is_rolled_back = name not in history and not self.is_backfill(manifest.date)
