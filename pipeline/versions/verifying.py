"""Checking a version's files against its manifest."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.storage import StoredFile

from .manifest import MANIFEST, Manifest


def find_problems(folder: str, shards_too: bool = True) -> list[str]:
    """What is wrong with a version. Without `shards_too`, shards are checked only by size, and stray files pass."""
    try:
        manifest = Manifest.read(folder)
    except UserError as error:
        return [str(error)]
    sizes, places = manifest.sizes_found(folder), {each: manifest.locate(folder, each.path) for each in manifest.files}
    to_hash = {
        file: path
        for file, path in places.items()
        if path in sizes and (shards_too or file.rows is None or sizes[path] != file.bytes)
    }
    inside = storage.join(folder, "")
    unlisted = {path.removeprefix(inside) for path in sizes.keys() - places.values() if path.startswith(inside)}
    with ThreadPoolExecutor(4) as pool:
        return [
            *(f"{manifest.relative_path(file.path)} is missing" for file, path in places.items() if path not in sizes),
            *filter(None, pool.map(_check_file, to_hash.keys(), to_hash.values())),
            *(f"{path} is a stray file" for path in sorted(unlisted - {MANIFEST}) if shards_too),
            *_check_counts(manifest),
        ]


def _check_file(file: StoredFile, path: str) -> str | None:
    with storage.open_read(path) as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != file.sha256:  # type: ignore[call-overload]
            return f"{file.path} does not have its checksum"
        if file.path.startswith("parquet/") and (rows := pq.ParquetFile(stream).metadata.num_rows) != file.rows:
            return f"{file.path} has {rows:,} rows, and the manifest says {file.rows:,}"
    return None


def _check_counts(manifest: Manifest) -> Iterator[str]:
    for split, counts in manifest.splits.items():
        if counts.records_read != counts.records_kept + counts.records_filtered + counts.records_rejected:
            yield f"the record counts of {split} do not add up"
        for kind in manifest.config["output"]["formats"]:
            if (rows := sum(file.rows or 0 for file in manifest.shards(split, kind))) != counts.rows:
                yield f"the {kind} shards of {split} have {rows:,} rows, and the manifest says {counts.rows:,}"
