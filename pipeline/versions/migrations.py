"""Bringing the manifests and statistics of earlier releases up to date as they are read. The files never change."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.core.rows import first_free_number

_LINEAGE = ("reuse", "extend", "max_new_tokens")


def migrate_manifest(manifest: dict[str, Any], statistics_path: str) -> dict[str, Any]:
    """Add what earlier releases did not store. All other new keys have defaults."""
    if "preprocessor" not in manifest:  # before 0.3
        from ..config.model import Config

        manifest["preprocessor"] = Config.from_stored(manifest["config"]).preprocessor.for_serving()
    if not manifest.get("requested"):  # 0.1 stored only the resolved settings, in which a first version has no parent
        vocabulary = {key: each for key, each in manifest["config"]["vocabulary"].items() if key not in _LINEAGE}
        manifest["requested"] = manifest["config"] | {"vocabulary": vocabulary}
    for counts in manifest["splits"].values():
        counts.setdefault("filtered", _filtered_by_step(counts))
    if "inherited_labels" not in manifest:
        manifest["needs_parent_for_labels"] = bool(manifest["parent"]) and not manifest["label_type"]
    if "missing_values" not in manifest and manifest["label_type"] == "int":
        manifest["missing_values"] = _missing_label(statistics_path)
    return manifest


def migrate_statistics(statistics: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1 listed only the 30 commonest known tokens, and as many unknown ones."""
    train = statistics.get("histograms", {}).get(TRAIN, {})
    if "known" in train and "tokens" not in train:
        train["tokens"], statistics["tokens_listed"] = Counter(train["known"]) + Counter(train.get("unknown", {})), 30
    return statistics


def _filtered_by_step(counts: dict[str, Any]) -> dict[str, int]:
    """Only two steps left records out, so their counts follow from the totals."""
    filtered, duplicates = counts.get("records_filtered", 0), counts.get("duplicates", 0)
    return dict(+Counter(drop_matching=filtered - duplicates, deduplicate=duplicates))


def _missing_label(statistics_path: str) -> dict[str, int]:
    """The statistics counted the labels, and so tell whether -1 is a real one."""
    with suppress(FileNotFoundError, ValueError, LookupError):
        histograms = json.loads(storage.read(statistics_path))["histograms"].values()
        return {
            "labels": first_free_number({int(key) for each in histograms for key in each.get("labels", ())}, pa.int64())
        }
    return {}
