"""A manifest -> the dataset card that Hugging Face reads, and the Croissant record."""

import json
import re
from typing import Any

import pyarrow as pa
import yaml

from .manifest import Manifest

CARD, CROISSANT = "README.md", "croissant.json"

_COLUMNS = {
    "input_ids": "The tokens' ids",
    "attention_mask": "1 for a token, 0 for padding",
    "token_type_ids": "Which text of a pair a token is from",
    "labels": "The record's label",
    "overflow_to_sample_mapping": "The record's index in its split",
    "offset_mapping": "Each token's start and end, in characters of the original text",
    "start_positions": "The answer's first token",
    "end_positions": "The answer's last token",
    "example_id": "The question's id",
    "sequence_ids": "0 for the question, 1 for the context, otherwise -1",
    "document_ids": "Which of the row's documents a token is from",
    "tokens": "The tokens before the vocabulary is applied",
    "one_hot": "One vector for each position",
    "source": "The record's file",
    "line": "The record's line",
}
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {name: name for name in (*_INTEGERS, "bool", "string")} | {"float": "float32", "double": "float64"}
_MEDIA_TYPES = {"parquet": "application/x-parquet", "tfrecord": "application/x-tfrecord"}
_CROISSANT_TERMS = (
    "arrayShape citeAs column containedIn equivalentProperty extract field fileObject fileProperty fileSet format "
    "includes isArray isLiveDataset jsonPath key md5 parentField path recordSet references regex repeated replace "
    "samplingRate separator source subField transform"
)
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    **{term: {"@id": f"cr:{term}", "@type": "@json"} for term in ("data", "examples")},
    **{term: {"@container": "@language"} for term in ("name", "description")},
    **{term: f"cr:{term}" for term in _CROISSANT_TERMS.split()},
}


def cards(manifest: Manifest) -> dict[str, bytes]:
    return {
        CARD: f"---\n{yaml.safe_dump(_header(manifest), sort_keys=False)}---\n\n{_prose(manifest)}\n".encode(),
        CROISSANT: json.dumps(_croissant(manifest), ensure_ascii=False, indent=1).encode(),
    }


def _loadable(manifest: Manifest) -> dict[str, str]:
    """Each split's Parquet shards, as a pattern. `datasets` fails on a split with no rows."""
    splits = [split for split, counts in manifest.splits.items() if counts.rows and manifest.shards(split)]
    return {split: f"parquet/{split}-*.parquet" for split in splits}


def _summary(manifest: Manifest) -> str:
    return (
        f"Token ids made by malmoi with a {manifest.config['tokenizer']['kind']} tokenizer. "
        f"The vocabulary has {manifest.vocabulary_size:,} ids"
        + (f", and a row has at most {manifest.max_length:,}." if manifest.max_length else ".")
    )


def _meaning(manifest: Manifest, column: str) -> str:
    return "Copied from the input" if column in manifest.config["input"]["keep"] else _COLUMNS.get(column, "")


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _header(manifest: Manifest) -> dict[str, Any]:
    header: dict[str, Any] = {"pretty_name": manifest.name, "tags": ["malmoi"]}
    if files := [{"split": split, "path": pattern} for split, pattern in _loadable(manifest).items()]:
        header["configs"] = [{"config_name": "default", "data_files": files}]
    if files and (features := _features(manifest)):
        header["dataset_info"] = {"features": features}
    return header


def _features(manifest: Manifest) -> list[dict[str, Any]] | None:
    """Stated only to name the classes. `datasets` needs all columns or none, and otherwise reads the shards' schema."""
    if not manifest.label_names:
        return None
    classes = {"dtype": {"class_label": {"names": {str(id_): name for id_, name in enumerate(manifest.label_names)}}}}
    try:
        return [{"name": f.name, **(classes if f.name == "labels" else _feature(f.type))} for f in manifest.arrow]
    except KeyError:  # a kept column of a rarer type
        return None


def _feature(kind: pa.DataType) -> dict[str, Any]:
    if not _is_list(kind):
        return {"dtype": _DTYPES[str(kind)]}
    item = _feature(kind.value_type)
    return {"list": item.get("dtype", item)} | ({"length": kind.list_size} if hasattr(kind, "list_size") else {})


def _prose(manifest: Manifest) -> str:
    splits = [
        (split, f"{each.records_kept:,}", f"{each.rows:,}", f"{each.tokens:,}", f"{each.oov_rate:.2%}")
        for split, each in manifest.splits.items()
    ]
    columns = [(name, kind, _meaning(manifest, name)) for name, kind in manifest.columns.items()]
    usage = '```python\nfrom datasets import load_dataset\n\nsplits = load_dataset("path/to/this/folder")\n```'
    return "\n\n".join(
        [
            f"# {_escaped(manifest.name)}",
            f"{_summary(manifest)} An embedding needs {manifest.embedding_size:,} rows.",
            f"This is version `{manifest.version}`. [report.html](report.html) shows the data, and "
            "[manifest.json](manifest.json) has the settings and each file's checksum. "
            "The corpus's own licence applies.",
            usage if _loadable(manifest) else "`datasets` cannot load it, as it has no Parquet shard with rows.",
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


def _croissant(manifest: Manifest) -> dict[str, Any]:
    shards = [
        {
            "@type": "cr:FileObject",
            "@id": file.path,
            "contentUrl": file.path,
            "contentSize": f"{file.bytes} B",
            "encodingFormat": media_type,
            "sha256": file.sha256,
        }
        for kind, media_type in _MEDIA_TYPES.items()
        for file in manifest.files
        if file.path.startswith(f"{kind}/")
    ]
    splits = _loadable(manifest)
    file_sets = [
        {"@type": "cr:FileSet", "@id": f"{split}-shards", "encodingFormat": _MEDIA_TYPES["parquet"], "includes": files}
        for split, files in splits.items()
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": manifest.name,
        "description": _summary(manifest),
        "version": f"{manifest.format_version}.0.0+{manifest.version}",
        "distribution": shards + file_sets,
        "recordSet": [_record_set(manifest, split) for split in splits],
    }


def _record_set(manifest: Manifest, split: str) -> dict[str, Any]:
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"{split}/" + re.sub(r"\W", lambda match: f"%{ord(match[0]):02X}", column.name),
            "name": column.name,
            "description": _meaning(manifest, column.name),
            **_data_type(column.type),
            "source": {"fileSet": {"@id": f"{split}-shards"}, "extract": {"column": column.name}},
        }
        for column in manifest.arrow
    ]
    return {"@type": "cr:RecordSet", "@id": split, "name": split, "field": fields}


def _data_type(kind: pa.DataType) -> dict[str, Any]:
    """A kept column that is neither numbers nor booleans, such as a struct, is described as text."""
    shape = []
    while _is_list(kind):
        shape.append(str(getattr(kind, "list_size", -1)))
        kind = kind.value_type
    tests = {"sc:Integer": pa.types.is_integer, "sc:Float": pa.types.is_floating, "sc:Boolean": pa.types.is_boolean}
    name = next((name for name, test in tests.items() if test(kind)), "sc:Text")
    return {"dataType": name} | ({"isArray": True, "arrayShape": ",".join(shape)} if shape else {})
