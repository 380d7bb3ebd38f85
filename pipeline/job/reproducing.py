"""Building a version again from its manifest and its own vocabulary, and checking that the rows are the same."""

import datetime
import posixpath
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.errors import MalmoiError, UserError

from ..config.loading import load_config
from ..config.model import Config
from ..dataset.dataset import Dataset
from ..versions.manifest import Manifest, SplitCounts
from .appending.segments import key_of
from .job import Progress, runner_for
from .plan import Plan, make_plan
from .stages import Result, run_plan

_ROWS_AT_ONCE = 4096


class OtherRowsError(MalmoiError):
    exit_status = 3
    code = "other_rows"


def reproduce(
    dataset: str,
    to: str,
    overrides: Iterable[str] = (),
    workers: int | None = None,
    trust_code: bool = False,
    progress: Progress | None = None,
) -> Result:
    """`to` is the `output.path` of the copy. `overrides` are as `--set`, and can tell where the input is now."""
    original = Dataset.open(dataset)
    day = datetime.date.fromisoformat(original.manifest.date) if original.manifest.date else None
    config = load_config(_settings_of(original, to, trust_code), overrides=overrides, date=day)
    if config.root == posixpath.dirname(original.path):
        raise UserError("--to is the dataset's own output.path, where the copy would become the latest; name another")
    runner = runner_for(config, workers)
    result = run_plan(partial(_plan_of, original.manifest, config, runner.is_local), runner, progress)
    if difference := _difference(original, Dataset(result.path)):
        then, now = original.manifest.libraries, result.manifest.libraries
        changed = [f"{name} {then[name]}" for name in then if now.get(name, then[name]) != then[name]]
        hint = f"It was built with {', '.join(changed)}. " if changed else ""
        hint += "Pass the same vocabulary.forget with --set. " * original.manifest.forgets
        raise OtherRowsError(f"{original.path} could not be reproduced: {difference}. {hint}See {result.path}")
    return result


def _settings_of(original: Dataset, to: str, trust_code: bool) -> dict[str, Any]:
    """The keys that the user gave, as they were resolved. The version is its own parent, and has its own tokenizer."""
    manifest = original.manifest
    code = original.stored_code(manifest.settings.functions, trust_code)
    functions = {repr(each): each.from_stored(code) for each in manifest.settings.functions}

    def resolved(given: Any, stored: Any) -> Any:
        if isinstance(given, dict) and isinstance(stored, dict):
            keys = given if given.keys() <= stored.keys() else stored
            return {key: resolved(given.get(key), stored[key]) for key in keys}
        if isinstance(stored, list):
            return [resolved(None, each) for each in stored]
        return functions.get(stored, stored) if isinstance(stored, str) else stored

    requested = {key: each for key, each in manifest.requested.items() if key not in ("runner", "gates")}
    # All of `clean` counts, since a child does not inherit the filters, and their defaults may have changed since.
    settings: dict[str, Any] = resolved(requested | {"clean": manifest.config["clean"]}, manifest.config)
    settings |= {"task": manifest.preprocessor.task.name, "cache": False}
    settings["output"] = settings.get("output", {}) | {"path": to}
    for encoder in manifest.preprocessor.vocabulary_encoders:
        own = settings.setdefault(encoder.name, {}) if encoder.folder else settings
        own["vocabulary"] = own.get("vocabulary") and {
            key: each for key, each in own["vocabulary"].items() if key not in ("reuse", "extend", "max_new_tokens")
        }
        if encoder.tokenizer.is_pretrained and own.get("tokenizer"):
            stored_in = storage.join(original.path, encoder.folder).rstrip("/")
            own["tokenizer"] |= {"source": stored_in, "revision": None, "chat_template": None}
    return settings | {"vocabulary": (settings["vocabulary"] or {}) | {"reuse": original.path}}


def _plan_of(manifest: Manifest, config: Config, is_local: bool) -> Plan:
    """A pattern may name further files by now, and a table may have a later state."""
    plan = make_plan(config, is_local, accept=True)
    inputs = {key_of(each): each for each in manifest.inputs}
    own = [replace(file, snapshot=inputs[key_of(file)].snapshot) for file in plan.files if key_of(file) in inputs]
    return replace(plan, files=own if len(own) == len(inputs) else plan.files, reproduces=manifest)


def _difference(original: Dataset, copy: Dataset) -> str | None:
    formats = original.manifest.settings.output.formats
    for split, counts in original.manifest.splits.items():
        if counts.rows != (rows := copy.manifest.splits.get(split, SplitCounts()).rows):
            return f"{split} had {counts.rows:,} rows, and now has {rows:,}"
        checksums = [
            [file.sha256 for kind in formats for file in each.manifest.shards(split, kind)] for each in (original, copy)
        ]
        if checksums[0] == checksums[1]:
            continue
        if not original.manifest.shards(split):
            return f"the shards of {split} have other bytes"
        # Another release of Arrow may store the same rows in other bytes.
        pairs = zip(original.batches(split, _ROWS_AT_ONCE), copy.batches(split, _ROWS_AT_ONCE), strict=True)
        for index, (then, now) in enumerate(pairs):
            if not then.equals(now) and repr(then.to_pydict()) != repr(now.to_pydict()):  # NaN equals nothing
                return f"the rows of {split} differ, first among the {len(then):,} from row {index * _ROWS_AT_ONCE:,}"
    return None
