"""What Hugging Face's `datasets` reads to find a version's shards and classes."""

import posixpath
import re
from typing import Any

import pyarrow as pa
import yaml

from .manifest import Manifest

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {name: name for name in (*_INTEGERS, "bool", "string")} | {"float": "float32", "double": "float64"}


def render_pointer(manifest: Manifest, version: str) -> bytes:
    # A version without such shards gets a pattern that matches nothing, so that loading it fails.
    nothing = {"configs": [{"config_name": "default", "data_files": f"{version}/parquet/no-rows"}]}
    return yaml.safe_dump(nothing | card_header(manifest, f"{version}/"), sort_keys=False).encode()


def loadable_format(manifest: Manifest) -> str:
    """The format whose shards `datasets` is to read."""
    return "parquet" if manifest.settings.output.writes_ids else "jsonl"


def loadable_splits(manifest: Manifest, folder: str = "") -> dict[str, str | list[str]]:
    """Each split's shards, as a pattern or a list, behind `folder`. `datasets` fails on an empty split."""
    kind = loadable_format(manifest)
    shards = {split: manifest.shards(split, kind) for split, counts in manifest.splits.items() if counts.rows}
    if not manifest.has_shared_files:
        return {split: f"{folder}{kind}/{split}-*.{kind}" for split in shards if shards[split]}
    return {
        split: [posixpath.normpath(folder + manifest.relative_path(file.path)) for file in files]
        for split, files in shards.items()
        if files
    }


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def card_header(manifest: Manifest, folder: str = "") -> dict[str, Any]:
    """The metadata of a dataset card. `folder` is put before the shards' paths."""
    header: dict[str, Any] = {"pretty_name": manifest.name, "tags": ["malmoi"]}
    if license_name := manifest.settings.about.license:
        header["license"] = license_name.lower() if re.fullmatch(r"[-\w.]+", license_name) else "other"
    if files := [{"split": split, "path": paths} for split, paths in loadable_splits(manifest, folder).items()]:
        header["configs"] = [{"config_name": "default", "data_files": files}]
    if files and (features := _features(manifest)):
        header["dataset_info"] = {"features": features}
    return header


def _features(manifest: Manifest) -> list[dict[str, Any]] | None:
    """The columns' types, which are stated only to name the classes. Without them `datasets` reads the schema."""
    if not manifest.label_names or "labels" not in manifest.columns or is_list(manifest.arrow.field("labels").type):
        return None
    classes = {"dtype": {"class_label": {"names": {str(id_): name for id_, name in enumerate(manifest.label_names)}}}}
    try:
        return [{"name": f.name, **(classes if f.name == "labels" else _feature(f.type))} for f in manifest.arrow]
    except KeyError:  # a kept column of a rarer type
        return None


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if not is_list(kind):
        return {"dtype": _DTYPES[str(kind)]}
    item = _feature(kind.value_type)
    return {"list": item.get("dtype", item)} | ({"length": kind.list_size} if hasattr(kind, "list_size") else {})
