"""Bringing the manifests of earlier releases up to date as they are read. The stored files never change."""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.core.rows import first_free_number

from ..config.features import FEATURES


def migrate(manifest: dict[str, Any], statistics_path: str) -> dict[str, Any]:
    """Add what release 0.1 did not store, and the sections of newer features. All other new keys have defaults."""
    manifest["config"] = {section: {} for section in ("about", *FEATURES)} | manifest["config"]
    for counts in manifest["splits"].values():
        counts.setdefault("filtered", _filtered_by_step(counts))
    if "inherited_labels" not in manifest:
        manifest["needs_parent_for_labels"] = bool(manifest["parent"]) and not manifest["label_type"]
    if "missing_values" not in manifest and manifest["label_type"] == "int":
        manifest["missing_values"] = _missing_label(statistics_path)
    return manifest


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
