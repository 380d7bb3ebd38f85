"""What the Hugging Face scripts share: `map` on a process a core, then Parquet."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset
from tokenizers import Tokenizer

from . import common
from .common import BLOCK_ROWS, CORES, LENGTH, PARQUET_OPTIONS


def load(output: Path, files: list[str]) -> Dataset:
    return Dataset.from_text(files, cache_dir=str(output / "cache"))


def encode(output: Path, dataset: Dataset, tokenizer: Tokenizer, token_types: bool) -> None:
    tokenizer.enable_truncation(LENGTH)

    def to_columns(texts: list[str]) -> pa.Table:
        encodings = tokenizer.encode_batch_fast([text for text in texts if text and not text.isspace()])
        return common.to_table(common.pad_rows([encoding.ids for encoding in encodings], token_types))

    # A fingerprint of our own spares datasets from hashing the tokenizer.
    options = {"batched": True, "num_proc": CORES, "new_fingerprint": "encoded"}
    write(output, dataset.map(to_columns, input_columns="text", remove_columns="text", **options))


def write(output: Path, dataset: Dataset) -> None:
    """As `to_parquet`, but on every core."""
    table = dataset.data.table

    def write_block(start: int) -> None:
        path = common.shard_path(output, start // BLOCK_ROWS)
        pq.write_table(table.slice(start, BLOCK_ROWS), path, **PARQUET_OPTIONS)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write_block, range(0, len(table), BLOCK_ROWS)))
