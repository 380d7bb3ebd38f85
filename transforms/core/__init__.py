"""What all transforms share: the batch, its columns and its stats, and array work."""

from .batch import NONE_FILTERED, REJECTS, Batch, Location
from .records import (
    EXCERPTS,
    Reject,
    add_excerpts,
    add_filtered,
    add_rejects,
    filter_out,
    keep_texts,
    lines_in_files,
    list_filtered,
    list_rejects,
    reject_rows,
    rejects_table,
    rewrite_rejects,
    with_provenance,
)
from .rows import (
    CHUNK_BYTES,
    LARGEST_CHUNK_BYTES,
    deserialize,
    for_users,
    rebatch,
    schema_from_hex,
    schema_to_hex,
    serialize,
    with_columns,
)
from .stats import Stats
from .tokens import Tokens
