"""Finding the folders that are one table. Their files are not read one by one, as they hold deleted rows too."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress

from ... import storage
from ...errors import UserError

HUDI = "hudi"
_LOGS = {"delta": "_delta_log/*.json", "iceberg": "metadata/*.metadata.json", HUDI: ".hoodie/hoodie.properties"}
_LOG_FILES = {kind: re.compile(f"(?:.*/)?{storage.glob_to_regex(log).pattern}") for kind, log in _LOGS.items()}
_DEEPEST = 3
"""How many folders may lie between a table's own and its files, not counting partitions such as `day=1`."""


def find_tables(paths: Iterable[str]) -> dict[str, str]:
    """The folders above these files that have a table's log, each with its format."""
    tables: dict[str, str] = {}
    folders = {posixpath.dirname(path) for path in paths if path.endswith((".parquet", ".avro", ".orc"))}
    for folder in sorted({above for each in folders for above in _folders_above(each)}):
        for kind, log in _LOGS.items():
            with suppress(PermissionError):  # a store may grant access to the input's own folder alone
                if storage.match(storage.join(storage.escape(folder), log)):
                    tables.setdefault(folder, kind)
    return tables


def refuse_table_log(archive: str, member: str) -> None:
    """Refuse an archive that has a file of a table's log."""
    for kind, log in _LOG_FILES.items():
        if log.fullmatch(member):
            raise table_refusal(archive, kind, "unpack it")


def table_refusal(path: str, kind: str, remedy: str) -> UserError:
    if kind == HUDI:
        remedy = "read it with its own library, and give the result as `data` or save it as Parquet in another folder"
    return UserError(
        f"{path} holds a table of {kind.title()}'s, whose files still have the rows that were deleted or replaced; "
        + remedy
    )


def _folders_above(folder: str) -> list[str]:
    parts = re.sub(r"(/[^/=]+=[^/]*)+$", "", folder).split("/")
    top = 3 if storage.is_remote(folder) else 1  # a bucket, or the root
    return ["/".join(parts[:end]) for end in range(max(top, len(parts) - _DEEPEST), len(parts) + 1)]
