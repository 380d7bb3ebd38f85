"""The jobs' sizes, and the reading, padding and writing that the scripts share."""

import argparse
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

Array = npt.NDArray[Any]

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
VOCABULARY_SIZE, LENGTH = 50_000, 128
QA_LENGTH, QA_STRIDE = 384, 128
PACKED_LENGTH = 1024
TAGS, CLASSES = ["B-LC", "B-PS", "I-LC", "I-PS", "O"], 20
RESERVED = ["[PAD]", "[UNK]"]
UNKNOWN = 1
BLOCK_ROWS = 4096
# malmoi's own options, which are faster than pyarrow's defaults: no ratio should rest on a flag that anyone can set.
PARQUET_OPTIONS = {
    "compression": "zstd",
    "use_dictionary": False,
    "write_statistics": False,
    "data_page_size": 1 << 18,
    "write_batch_size": 1 << 16,
}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("output", type=Path)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--tokenizer", help="a tokenizer.json")
    return parser.parse_args()


def end_token(tokenizer: str) -> str:
    """The end-of-text token of a tokenizer.json. GPT-2's config names none."""
    config = json.loads(Path(tokenizer).with_name("tokenizer_config.json").read_bytes())
    return str(config.get("eos_token", "<|endoftext|>"))


def lines(files: Iterable[str]) -> Iterator[str]:
    for file in files:
        with open(file, encoding="utf-8-sig", newline="\n") as stream:
            yield from (line.rstrip("\r\n") for line in stream if not line.isspace())


def blocks(files: Iterable[str], rows: int = BLOCK_ROWS) -> Iterator[list[str]]:
    remaining = lines(files)
    while block := list(islice(remaining, rows)):
        yield block


def pad(ids: Array, lengths: Array, width: int = LENGTH) -> dict[str, Array]:
    """The ids of all rows, already truncated and joined -> matrices."""
    mask = np.arange(width) < lengths[:, None]
    padded = np.zeros(mask.shape, np.int32)
    padded[mask] = ids
    return {"input_ids": padded, "attention_mask": mask.astype(np.int32)}


def pad_rows(rows: Sequence[Sequence[int]], token_types: bool = False, width: int = LENGTH) -> dict[str, Array]:
    """Faster than a tokenizer's own padding, which makes a Python int of every zero."""
    lengths = np.fromiter(map(len, rows), np.int32, len(rows))
    columns = pad(np.fromiter(chain.from_iterable(rows), np.int32, lengths.sum()), lengths, width)
    if token_types:
        columns["token_type_ids"] = np.zeros_like(columns["input_ids"])
    return columns


def to_table(columns: Mapping[str, Array]) -> pa.Table:
    return pa.table({name: _to_arrow(values) for name, values in columns.items()})


def _to_arrow(values: Array) -> pa.Array:
    array = pa.array(values.ravel())
    for size in reversed(values.shape[1:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    return array


def shard_path(output: Path, index: int) -> Path:
    return output / f"train-{index:05d}.parquet"


def write_shard(output: Path, index: int, columns: Mapping[str, Array]) -> None:
    pq.write_table(to_table(columns), shard_path(output, index), **PARQUET_OPTIONS)


def write_vocabulary(output: Path, tokens: list[str]) -> None:
    pq.write_table(pa.table({"token": tokens}), output / "vocabulary.parquet")
