"""The Croissant record, croissant.json, which describes a version to dataset catalogues."""

import json
import re
from typing import Any

import pyarrow as pa

from malmoi.transforms.sinks.sink import SINKS

from ..versions.huggingface import is_list, loadable_format, loadable_splits
from ..versions.manifest import Manifest
from .card import meaning, summary

CROISSANT = "croissant.json"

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


def render_croissant(manifest: Manifest) -> bytes:
    return json.dumps(_dataset(manifest), ensure_ascii=False, indent=1).encode()


def _dataset(manifest: Manifest) -> dict[str, Any]:
    shards = [
        {
            "@type": "cr:FileObject",
            "@id": file.path,
            "contentUrl": manifest.relative_path(file.path),
            "contentSize": f"{file.bytes} B",
            "encodingFormat": sink.media_type,
            "sha256": file.sha256,
        }
        for name, sink in SINKS.items()
        for file in manifest.files
        if file.path.startswith(f"{name}/")
    ]
    about = manifest.settings.about
    creator = about.creator and {"@type": "sc:Organization", "name": about.creator}
    credits = {"license": about.license, "url": about.url, "creator": creator}
    splits = loadable_splits(manifest)
    file_sets = [
        {
            "@type": "cr:FileSet",
            "@id": f"{split}-shards",
            "encodingFormat": SINKS[loadable_format(manifest)].media_type,
            "includes": files,
        }
        for split, files in splits.items()
    ]
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.1",
        "name": manifest.name,
        "description": " ".join(filter(None, [about.description, summary(manifest)])),
        **{key: value for key, value in credits.items() if value},
        "datePublished": manifest.created[:10],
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
            "description": meaning(manifest, column.name),
            **_data_type(column.type),
            "source": {"fileSet": {"@id": f"{split}-shards"}, "extract": {"column": column.name}},
        }
        for column in manifest.arrow
    ]
    return {"@type": "cr:RecordSet", "@id": split, "name": split, "field": fields}


def _data_type(kind: pa.DataType) -> dict[str, Any]:
    """Describe an Arrow type in Croissant's terms. Whatever is not a number or a boolean is described as text."""
    shape = []
    while is_list(kind):
        shape.append(str(getattr(kind, "list_size", -1)))
        kind = kind.value_type
    tests = {"sc:Integer": pa.types.is_integer, "sc:Float": pa.types.is_floating, "sc:Boolean": pa.types.is_boolean}
    name = next((name for name, test in tests.items() if test(kind)), "sc:Text")
    return {"dataType": name} | ({"isArray": True, "arrayShape": ",".join(shape)} if shape else {})
