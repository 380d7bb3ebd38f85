"""The dataset card, README.md, from which Hugging Face's `datasets` learns the splits and classes."""

import re
from typing import Any

import pyarrow as pa
import yaml

from ..versions import Manifest
from .contents import is_list, loadable_splits, meaning, summary

CARD = "README.md"

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {name: name for name in (*_INTEGERS, "bool", "string")} | {"float": "float32", "double": "float64"}


def render_card(manifest: Manifest) -> bytes:
    return f"---\n{yaml.safe_dump(_header(manifest), sort_keys=False)}---\n\n{_prose(manifest)}\n".encode()


def _header(manifest: Manifest) -> dict[str, Any]:
    header: dict[str, Any] = {"pretty_name": manifest.name, "tags": ["malmoi"]}
    if files := [{"split": split, "path": pattern} for split, pattern in loadable_splits(manifest).items()]:
        header["configs"] = [{"config_name": "default", "data_files": files}]
    if files and (features := _features(manifest)):
        header["dataset_info"] = {"features": features}
    return header


def _features(manifest: Manifest) -> list[dict[str, Any]] | None:
    """The columns' types, which are stated only to name the classes. Without them `datasets` reads the schema."""
    if not manifest.label_names:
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


def _prose(manifest: Manifest) -> str:
    splits = [
        (split, f"{each.records_kept:,}", f"{each.rows:,}", f"{each.tokens:,}", f"{each.oov_rate:.2%}")
        for split, each in manifest.splits.items()
    ]
    columns = [(name, kind, meaning(manifest, name)) for name, kind in manifest.columns.items()]
    usage = '```python\nfrom datasets import load_dataset\n\nsplits = load_dataset("path/to/this/folder")\n```'
    return "\n\n".join(
        [
            f"# {_escaped(manifest.name)}",
            f"{summary(manifest)} An embedding needs {manifest.embedding_size:,} rows.",
            f"This is version `{manifest.version}`. [report.html](report.html) shows the data, and "
            "[manifest.json](manifest.json) has the settings and each file's checksum. "
            "The corpus's own licence applies.",
            usage if loadable_splits(manifest) else "`datasets` cannot load it, as it has no Parquet shard with rows.",
            "## Splits",
            _table(("Split", "Records", "Rows", "Tokens", "Unknown"), splits),
            "## Columns",
            _table(("Column", "Type", "Holds"), columns),
        ]
    )


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    return "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in [header, ["---"] * len(header), *rows])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
