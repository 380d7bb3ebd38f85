"""`malmoi versions`, `verify`, `diff`, `tag` and `prune`."""

import posixpath
import re
import sys
from argparse import Namespace
from dataclasses import asdict

from malmoi.transforms.errors import GateError, UserError
from malmoi.transforms.vocabulary import LATEST

from ...dataset import Dataset, diff
from ...versions import VERSION_ID, SplitCounts, Versions, find_problems, find_prunable, locate, prune
from ..console import print_json, print_table, say


def versions_command(arguments: Namespace) -> None:
    versions = _versions(arguments.dataset)
    latest, tags = versions.latest(), versions.tags()
    listed = [
        {
            **manifest.model_dump(include={"version", "created", "parent", "vocabulary_size"}),
            "rows": SplitCounts.total(manifest.splits.values()).rows,
            "tags": [tag for tag, version in tags.items() if version == manifest.version],
            "latest": manifest.version == latest,
            "path": versions.folder(manifest.version),
        }
        for manifest in versions.all()
    ]
    if arguments.json:
        print_json({"latest": latest, "versions": listed})
        return
    rows = [
        [
            *(each["version"], each["created"][:19].replace("T", " "), each["rows"], each["vocabulary_size"]),
            *(each["parent"] or "", " ".join([LATEST] * each["latest"] + each["tags"])),
        ]
        for each in listed
    ]
    print_table(["version", "created (UTC)", "rows", "vocabulary", "parent", "tags"], rows)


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
    say(f"A model trained on A {'can read B.' if found['compatible'] else 'cannot read B as it is:'}")
    for reason in found["reasons"]:
        say(f"  {reason}")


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
    say(f"Deleted {len(deleted)} of these." if is_agreed else waiting, stream)
    if arguments.json:
        print_json({"prunable": list(map(asdict, chosen)), "deleted": list(map(asdict, deleted))})


def _confirmed() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Delete these? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _versions(dataset: str) -> Versions:
    versions = Versions(posixpath.dirname(locate(dataset)))
    if not versions.latest():
        raise UserError(f"{dataset} is a copy of one version; give the dataset's own folder, <output.path>/<name>")
    return versions
