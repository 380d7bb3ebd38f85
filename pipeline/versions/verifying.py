"""Checking a version's files against its manifest."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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
    sizes = {file.path[len(folder) + 1 :]: file.size for file in storage.list_files(folder)}
    listed = {file.path for file in manifest.files}
    to_hash = [
        file
        for file in manifest.files
        if file.path in sizes and (shards_too or file.rows is None or sizes[file.path] != file.bytes)
    ]
    strays = sizes.keys() - listed - {MANIFEST} if shards_too else set()
    with ThreadPoolExecutor(4) as pool:
        return [
            *(f"{path} is missing" for path in sorted(listed - sizes.keys())),
            *filter(None, pool.map(partial(_check_file, folder), to_hash)),
            *(f"{path} is a stray file" for path in sorted(strays)),
            *_check_counts(manifest),
        ]


def _check_file(folder: str, file: StoredFile) -> str | None:
    with storage.open_read(storage.join(folder, file.path)) as stream:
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
