"""Files, local and in object stores. All other code opens paths through these functions."""

from .checksums import StoredFile, create_checksummed, write_checksummed
from .clients import check_installed, require_extra
from .paths import (
    PARTIAL_SUFFIX,
    absolute,
    configure,
    create,
    delete,
    delete_folder,
    escape,
    exists,
    glob_to_regex,
    is_remote,
    join,
    list_files,
    match,
    open_read,
    read,
    read_buffer,
    read_setting,
    write,
)
from .stores import FileInfo

__all__ = [
    "PARTIAL_SUFFIX",
    "FileInfo",
    "StoredFile",
    "absolute",
    "check_installed",
    "configure",
    "create",
    "create_checksummed",
    "delete",
    "delete_folder",
    "escape",
    "exists",
    "glob_to_regex",
    "is_remote",
    "join",
    "list_files",
    "match",
    "open_read",
    "read",
    "read_buffer",
    "read_setting",
    "require_extra",
    "write",
    "write_checksummed",
]
