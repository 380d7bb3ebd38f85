"""A dataset's folder: its versions, LATEST, the earlier values of LATEST, and the tags."""

import json
import posixpath
import re
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.vocabulary.settings import LATEST

from .manifest import MANIFEST, DamagedError, Manifest

VERSION_ID = re.compile(r"[0-9a-f]{16}")
_LATEST, _TAGS, _HISTORY = "LATEST", "tags.json", "history.json"
_POINTER = ".huggingface.yaml"
"""In a dataset's folder, it leads `load_dataset` to the latest version, where that would otherwise join them all."""


def scratch_folder(output: str, *names: str) -> str:
    """A folder for what lies below the output's path but is part of no version, such as the cache."""
    return storage.join(output, ".malmoi", *names)


@dataclass(frozen=True)
class Versions:
    """`root` is `<output.path>/<name>`. Hold `lock()` while changing anything."""

    root: str

    @property
    def name(self) -> str:
        return posixpath.basename(self.root)

    def scratch(self, *names: str) -> str:
        return scratch_folder(posixpath.dirname(self.root), *names)

    def lock(self) -> AbstractContextManager[Any]:
        from .locking import lock  # which no reader needs

        return lock(self.scratch("locks", self.name))

    def folder(self, version: str) -> str:
        return storage.join(self.root, version)

    def has(self, version: str) -> bool:
        return storage.exists(storage.join(self.root, version, MANIFEST))

    def manifest(self, version: str | None) -> Manifest | None:
        """A version's manifest; None if it is missing or cannot be read."""
        with suppress(UserError):
            return Manifest.read(self.folder(version)) if version and self.has(version) else None
        return None

    def all(self) -> dict[str, Manifest | None]:
        """Each version's manifest, or None if that cannot be read. The oldest comes first, and those before it."""
        manifests = {version: self.manifest(version) for version in self._ids()}
        return dict(sorted(manifests.items(), key=lambda item: item[1].created if item[1] else ""))

    def is_dataset(self) -> bool:
        """Whether the job has published here, rather than someone having copied a version in."""
        return any(storage.exists(storage.join(self.root, name)) for name in (_LATEST, _HISTORY, _TAGS))

    def latest(self) -> str | None:
        """The latest version; None before the first. Refuses to guess if LATEST is missing or damaged."""
        if version := self.latest_if_known():
            return version
        text = self.read(_LATEST)
        was_cut_short = text is None and self._stored_history() == []  # see `expect_first_version`
        if was_cut_short or not ((text or b"").strip() or self._ids()):
            return None
        fault = "is missing" if text is None else "names no version" if text.strip() else "is empty"
        if VERSION_ID.fullmatch(named := (text or b"").decode(errors="replace").strip()):
            fault = f"names {named}, whose {MANIFEST} is missing"
        last = next((each for each in reversed(self._stored_history() or ()) if self.has(each)), None)
        hint = f" (it was last {last})" if last else ""
        raise DamagedError(
            f"{storage.join(self.root, _LATEST)} {fault}, so the latest version is not known. Choose it from "
            f"`malmoi versions`{hint}, and run: malmoi rollback {self.root} {last or 'VERSION'}"
        )

    def latest_if_known(self) -> str | None:
        version = (self.read(_LATEST) or b"").decode("utf-8-sig", "replace").strip()
        return version if re.fullmatch(r"[^/\\\0.][^/\\\0]{0,200}", version) and self.has(version) else None

    def history(self) -> list[str]:
        """The versions that were the latest in turn, up to the present one, without those that were rolled back.

        Some may have been pruned since.
        """
        latest, history = self.latest_if_known(), self._stored_history()
        if history is None:  # the versions then go by their age
            history = [version for version, manifest in self.all().items() if manifest]
        return [*history[: history.index(latest) if latest in history else None], latest] if latest else history

    def previous(self) -> str | None:
        """The version that was the latest before this one. Refuses to guess if the history is damaged."""
        if self.read(_HISTORY) is not None and self._stored_history() is None:
            raise DamagedError(
                f"{storage.join(self.root, _HISTORY)} is damaged, so the version before the latest is not known; "
                "name one from `malmoi versions`"
            )
        return next(filter(self.has, self.history()[-2::-1]), None)

    def expect_first_version(self) -> None:
        """Note that there is no latest version yet, in case the run is killed between its manifest and LATEST."""
        if not self.is_dataset() and not self._ids():
            self.write(_HISTORY, b"[]")

    def set_latest(self, version: str, pointer: bytes, is_rollback: bool = False) -> None:
        """Make a version the latest. A rollback also forgets the versions that were the latest since it was."""
        history = self.history()
        if version in history:
            del history[history.index(version) : None if is_rollback else history.index(version) + 1]
        self.write(_POINTER, pointer)  # first, so that no kill leaves it behind LATEST
        self.write(_LATEST, f"{version}\n".encode())
        self.write(_HISTORY, json.dumps([*history, version], indent=2).encode())

    def tags(self) -> dict[str, str]:
        try:
            return TypeAdapter(dict[str, str]).validate_json(self.read(_TAGS, b"{}") or b"")
        except ValidationError:
            raise DamagedError(
                f'{storage.join(self.root, _TAGS)} is damaged. Mend it, to JSON such as {{"deployed": "VERSION"}}, or '
                "delete it and tag the versions again"
            ) from None

    def set_tags(self, tags: dict[str, str]) -> None:
        self.write(_TAGS, json.dumps(tags, indent=2, ensure_ascii=False).encode())

    def resolve(self, name: str) -> str:
        """The id of the version that an id, a tag or `latest` names."""
        is_id = VERSION_ID.fullmatch(name)
        version = self.latest() if name == LATEST else name if is_id else self.tags().get(name, name)
        if version is None:
            raise UserError(f"{self.root} is not a dataset; give a version's folder, or <output.path>/<name>")
        if not self.has(version):
            raise UserError(f"{self.root} has no version or tag {version}; `malmoi versions` lists them")
        return version

    def _ids(self) -> list[str]:
        found = storage.match(storage.join(storage.escape(self.root), "*", MANIFEST))
        return [file.path.split("/")[-2] for file in found]

    def _stored_history(self) -> list[str] | None:
        with suppress(ValidationError):
            return TypeAdapter(list[str]).validate_json(self.read(_HISTORY) or b"")
        return None

    def read(self, name: str, default: bytes | None = None) -> bytes | None:
        """One of the small files beside the versions."""
        path = storage.join(self.root, name)
        return storage.read(path) if storage.exists(path) else default

    def write(self, name: str, data: bytes) -> None:
        if self.read(name) != data:
            storage.write(storage.join(self.root, name), data)


def split_name(dataset: str) -> tuple[Versions, str]:
    """The dataset in a version's folder or in `<output.path>/<name>@which`, and which version: an id, tag or latest."""
    path = storage.absolute(dataset).rstrip("/")
    if storage.exists(storage.join(path, MANIFEST)):
        root, name = posixpath.split(path)
    else:
        root, name = path.rsplit("@", 1) if "@" in posixpath.basename(path) else (path, LATEST)
    return Versions(root), name


def locate(dataset: str) -> str:
    """The folder of a version, given as that folder or as `<output.path>/<name>` with an optional `@id` or `@tag`."""
    path = storage.absolute(dataset).rstrip("/")
    if storage.exists(storage.join(path, MANIFEST)):
        return path
    versions, name = split_name(dataset)
    return versions.folder(versions.resolve(name))
