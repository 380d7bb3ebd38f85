"""Documents -> full rows. Between the two, a batch has one row a token, so that any stretch of it is a slice."""

import numpy as np
import pyarrow as pa

from ..arrays import nest, ordinals, rows_of, to_numpy, unnest
from ..batches import Ledger

_PER_TOKEN = ("input_ids", "token_type_ids", "tokens", "offset_mapping")


def to_stream(documents: pa.RecordBatch) -> pa.RecordBatch:
    lengths = np.diff(unnest(documents["input_ids"])[0])
    columns = {name: unnest(documents[name])[1] for name in _PER_TOKEN if name in documents.schema.names}
    columns["_starts_document"] = pa.array(ordinals(lengths) == 0)
    if "_split" in documents.schema.names:
        columns["_split"] = documents["_split"].dictionary_encode().take(rows_of(lengths))
    return Ledger(order=Ledger.of(documents).order).attach(pa.record_batch(columns))


def to_rows(stream: pa.RecordBatch, length: int, first_row: int = 0) -> pa.RecordBatch:
    """`document_ids` count from 0 in each row."""
    bounds = np.append(np.arange(0, len(stream), length), len(stream))
    documents = np.cumsum(to_numpy(stream["_starts_document"]), dtype=np.int32)
    columns = {name: nest(bounds, stream[name]) for name in _PER_TOKEN if name in stream.schema.names}
    columns["document_ids"] = nest(bounds, documents - np.repeat(documents[bounds[:-1]], np.diff(bounds)))
    return pa.record_batch(columns | {"_record": first_row + np.arange(len(bounds) - 1)})
