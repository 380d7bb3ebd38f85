"""The element of every transform: an Arrow record batch, with a ledger in its schema's metadata.

`columns` names and explains its columns. `arrays` and `strings` have the array work that all transforms share.
"""

from .characters import CharacterTable
from .hashing import KeyIndex
from .ledger import EXCERPTS, Ledger, Source, filter_out, with_provenance
from .metadata import Upstream, on_fields, row_fields, text_fields, without_ledger
from .rejects import (
    REJECTS,
    Reject,
    add_rejects,
    list_rejects,
    reject_rows,
    rejects_of,
    rejects_table,
    rewrite_rejects,
    warn_of_rejects,
)
from .rows import (
    CHUNK_BYTES,
    deserialize,
    for_users,
    optional_column,
    rebatch,
    rows_by_split,
    schema_from_hex,
    schema_to_hex,
    select_rows,
    serialize,
    with_columns,
)
from .tokens import Tokens

__all__ = [
    "CHUNK_BYTES",
    "EXCERPTS",
    "REJECTS",
    "CharacterTable",
    "KeyIndex",
    "Ledger",
    "Reject",
    "Source",
    "Tokens",
    "Upstream",
    "add_rejects",
    "deserialize",
    "filter_out",
    "for_users",
    "list_rejects",
    "on_fields",
    "optional_column",
    "rebatch",
    "reject_rows",
    "rejects_of",
    "rejects_table",
    "rewrite_rejects",
    "row_fields",
    "rows_by_split",
    "schema_from_hex",
    "schema_to_hex",
    "select_rows",
    "serialize",
    "text_fields",
    "warn_of_rejects",
    "with_columns",
    "with_provenance",
    "without_ledger",
]
