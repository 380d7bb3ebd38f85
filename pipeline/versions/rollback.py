"""Making an earlier version the latest again."""

from malmoi.transforms.errors import UserError

from .folder import Versions
from .huggingface import render_pointer
from .log import SHORT_HASH, Entry, Log
from .manifest import VOCABULARY, Manifest
from .verifying import find_problems

_MOST_UNDONE = 1000


def roll_back(versions: Versions, name: str | None) -> tuple[str | None, str]:
    """Make a version or tag the latest; by default the one that was the latest before. Gives the old and new ids."""
    with versions.lock():
        former = versions.latest_if_known() if name else versions.latest()
        if not (version := versions.resolve(name) if name else versions.previous()):
            raise UserError(f"no version of {versions.root} is left that was the latest before {former}; name one")
        folder = versions.folder(version)
        if problems := find_problems(folder, shards_too=False):
            raise UserError(f"{folder} is damaged: {problems[0]}. Name another version, or build this one again")
        manifest, log = Manifest.read(folder), Log.read(versions)
        if former or log.entries:  # else the log is made anew, once there is a latest version
            entry = log.entries.setdefault(version, Entry.of(manifest, version))
            for undone in _undone_by(entry, manifest, log):
                undone.is_rolled_back = True
            if former in log.entries and (newer := versions.manifest(former)) and log.entries[former].is_rolled_back:
                added = {each.sha256 for each in newer.inputs if each.bytes} - {each.sha256 for each in manifest.inputs}
                log.entries[former].undone_inputs = [each[:SHORT_HASH] for each in sorted(added)[:_MOST_UNDONE]]
            entry.restore()
            log.write()
        versions.set_latest(version, render_pointer(manifest, version), is_rollback=True)
    return former, version


def _undone_by(target: Entry, manifest: Manifest, log: Log) -> list[Entry]:
    """The versions that a rollback to this one leaves behind."""
    history, order = log.versions.history(), list(log.entries)
    names = history[history.index(target.version) + 1 :] if target.version in history else []
    goes_forward = target.is_rolled_back and log.latest in order[: order.index(target.version)]
    names += [] if goes_forward or not log.latest else [log.latest]
    rivals = log.rivals(target.version) if target.is_rolled_back else []
    for tag, version in log.versions.tags().items() if rivals else ():
        other = log.versions.manifest(version)
        if other and any(each.version == version for each in rivals) and _ids_of(other) != _ids_of(manifest):
            raise UserError(
                f"since {target.version} was rolled back, {version} (tagged {tag}) has given its ids to other tokens, "
                "and the two cannot both keep them; delete or move that tag first"
            )
    return [log.entries[name] for name in names if name in log.entries] + rivals


def _ids_of(manifest: Manifest) -> object:
    return [file.sha256 for file in manifest.files if file.path.endswith(VOCABULARY)], manifest.labels
