"""`malmoi versions`, `verify`, `diff`, `rollback`, `tag` and `prune`."""

import posixpath
import re
import sys
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.errors import GateError, UserError
from malmoi.transforms.vocabulary.settings import LATEST

from ...dataset.dataset import Dataset
from ...dataset.diffing import diff
from ...versions.folder import VERSION_ID, Versions, locate, split_name
from ...versions.log import Log
from ...versions.manifest import DamagedError, SplitCounts
from ...versions.pruning import find_prunable, prune
from ...versions.rollback import roll_back
from ...versions.verifying import find_problems
from ..console import print_json, print_table, say


def versions_command(arguments: Namespace) -> None:
    """Lists what it can, whatever is damaged: a repair starts from this list."""
    versions = _versions(arguments.dataset)
    latest, tags, problems = None, {}, []
    try:
        latest = versions.latest()
    except DamagedError as error:
        problems.append(str(error))
    try:
        tags = versions.tags()
    except DamagedError as error:
        problems.append(str(error))
    entries = Log.read(versions).entries
    listed = [
        {
            "version": version,
            **{key: getattr(manifest, key, None) for key in ("date", "created", "parent", "vocabulary_size")},
            "rows": SplitCounts.total(manifest.splits.values()).rows if manifest else None,
            "tags": [tag for tag, tagged in tags.items() if tagged == version],
            "latest": version == latest,
            "rolled_back": version in entries and entries[version].is_rolled_back,
            "path": versions.folder(version),
            "damaged": manifest is None,
        }
        for version, manifest in versions.all().items()
    ]
    problems += [problem for each in listed if each["damaged"] for problem in find_problems(str(each["path"]))]
    for problem in problems:
        say(f"warning: {problem}", sys.stderr)
    if arguments.json:
        print_json({"latest": latest, "versions": listed, "problems": problems})
    else:
        header = ["version", "date", "created (UTC)", "rows", "vocabulary", "parent", "tags"]
        print_table(header, map(_version_row, listed))


def _version_row(version: dict[str, Any]) -> list[object]:
    tags = " ".join([*[LATEST] * version["latest"], *version["tags"], *["(rolled back)"] * version["rolled_back"]])
    if version["damaged"]:
        return [version["version"], "", "(damaged)", "", "", "", tags]
    created = version["created"][:19].replace("T", " ")
    sizes = version["rows"], version["vocabulary_size"]
    return [version["version"], version["date"] or "", created, *sizes, version["parent"] or "", tags]


def rollback_command(arguments: Namespace) -> None:
    versions, in_path = _versions(arguments.dataset), split_name(arguments.dataset)[1]
    former, version = roll_back(versions, arguments.version or (None if in_path == LATEST else in_path))
    if arguments.json:
        print_json({"version": version, "previous": former, "path": versions.folder(version)})
    else:
        say(f"the latest version is now {version}" + (f" (before: {former})" if former else ""))


def verify_command(arguments: Namespace) -> int:
    folder = locate(arguments.dataset)
    problems = find_problems(folder)
    if arguments.json:
        print_json({"path": folder, "ok": not problems, "problems": problems})
    else:
        say("\n".join([*problems, f"{folder} is {'not ' * bool(problems)}whole"]))
    return GateError.exit_status if problems else 0


def diff_command(arguments: Namespace) -> None:
    found = diff(Dataset.open(arguments.a), Dataset.open(arguments.b))
    if arguments.json:
        print_json(found)
        return
    for section in ("settings", "libraries", "counts"):
        if found[section]:
            print_table([section, found["a"], found["b"]], [[key, *pair] for key, pair in found[section].items()])
            say()
    for change, paths in found["inputs"].items():
        if paths:
            say(f"inputs {change}: {len(paths):,} ({', '.join(paths[:10])})")
    for change, tokens in found["tokens"].items():
        say(f"tokens {change}: {tokens['count']:,} {' '.join(map(repr, tokens['examples']))}".rstrip())
    if found["drift"]:
        _print_drift(found["drift"])
    say(f"A model trained on A {'can read B.' if found['compatible'] else 'cannot read B as it is:'}")
    for reason in found["reasons"]:
        say(f"  {reason}")


def _print_drift(drift: dict[str, Any]) -> None:
    say("lengths in train: " + ", ".join(f"{name} {a:,} -> {b:,}" for name, (a, b) in drift["lengths"].items()))
    for name in ("label", "token"):
        if (distance := drift[f"{name}_distance"]) is not None:
            say(f"{name} drift in train: {distance:.3f}")
    for key, title in {
        "labels": "labels",
        "tokens_risen": "tokens that rose",
        "tokens_fallen": "tokens that fell",
    }.items():
        if drift[key]:
            say(f"{title}: " + ", ".join(f"{name!r} {a:.1%} -> {b:.1%}" for name, a, b in drift[key][:5]))


def tag_command(arguments: Namespace) -> None:
    versions, tag = _versions(arguments.dataset), arguments.tag
    root, version = posixpath.split(locate(arguments.dataset))
    if not re.fullmatch(r"\w[-\w.]*", tag) or tag.lower() == LATEST or VERSION_ID.fullmatch(tag):
        raise UserError(f"{tag!r} cannot be a tag; use letters, digits, - _ and ., and neither latest nor an id")
    with versions.lock():
        tags = versions.tags()
        if arguments.delete and tag not in tags:
            raise UserError(f"{root} has no tag {tag}")
        previous = tags.pop(tag, None)
        versions.set_tags(tags if arguments.delete else tags | {tag: versions.resolve(version)})
    if arguments.json:
        print_json({"tag": tag, "version": None if arguments.delete else version, "previous": previous})
    elif arguments.delete:
        say(f"{tag} no longer names {previous}")
    else:
        say(f"{tag} names {version}" + f" (before: {previous})" * (previous not in (None, version)))


def prune_command(arguments: Namespace) -> None:
    versions = _versions(arguments.dataset)
    chosen = find_prunable(versions, arguments.keep, arguments.cache)
    stream = sys.stderr if arguments.json else sys.stdout
    if chosen:
        print_table(["to delete", "bytes", "path"], [[each.kind, each.bytes, each.path] for each in chosen], stream)
    is_agreed = bool(chosen) and not arguments.dry_run and (arguments.yes or _confirmed())
    deleted = prune(versions, chosen) if is_agreed else []
    waiting = "Nothing was deleted; add --yes to delete these." if chosen else "Nothing to delete."
    say(f"Deleted {len(deleted)} of {len(chosen)}." if is_agreed else waiting, stream)
    if arguments.json:
        print_json({"prunable": list(map(asdict, chosen)), "deleted": list(map(asdict, deleted))})


def _confirmed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Delete these? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _versions(dataset: str) -> Versions:
    """The dataset that an argument names, even if its LATEST is damaged."""
    versions, _ = split_name(dataset)
    is_one_version = storage.exists(storage.join(storage.absolute(dataset), "manifest.json"))
    if versions.is_dataset() or (versions.all() and not is_one_version):
        return versions
    if is_one_version:
        raise UserError(f"{dataset} is a copy of one version; give the dataset's own folder, <output.path>/<name>")
    raise UserError(f"{versions.root} is not a dataset; give <output.path>/<name>")
