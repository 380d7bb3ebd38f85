"""What a sink is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO

import pyarrow as pa

Create = Callable[[str], IO[bytes]]
"""Opens one of the shard's files, given its extension. A sink opens them all before it takes rows."""
Write = Callable[[pa.RecordBatch], None]


class Sink:
    """An entry of `SINKS`. It writes each shard as one or more files, in the version's folder of its name."""

    name: str
    media_type = "application/octet-stream"
    needs_text = False
    """Whether its rows are to have each cleaned text too, as the column `TextField.cleaned`, beside the schema's."""

    def open(self, create: Create, schema: pa.Schema) -> AbstractContextManager[Write]:
        """Start a shard whose rows have this schema. What it gives is called with each batch of them, in order."""
        raise NotImplementedError
