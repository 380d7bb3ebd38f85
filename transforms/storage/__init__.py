"""Files, local and in object stores. All other code opens paths through these functions."""

from .checksums import ChecksumWriter, StoredFile, create_checksummed, write_checksummed
from .paths import (
    PARTIAL_SUFFIX,
    absolute,
    composed,
    configure,
    create,
    delete,
    delete_folder,
    escape,
    exists,
    glob_to_regex,
    is_remote,
    join,
    link,
    list_files,
    match,
    open_read,
    read,
    read_buffer,
    read_setting,
    with_slashes,
    write,
)
from .stores import FileInfo
