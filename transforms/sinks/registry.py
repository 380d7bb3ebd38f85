"""The registry of sinks."""

from .parquet import Parquet
from .sink import Sink
from .tfrecord import TFRecord

_SINKS: list[Sink] = [
    Parquet(),
    TFRecord(),
]
SINKS = {sink.name: sink for sink in _SINKS}
