"""Words with Polars in memory, padded and written on all cores. It splits at plain spaces only."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from . import common
from .common import BLOCK_ROWS, CORES, LENGTH, RESERVED, UNKNOWN, VOCABULARY_SIZE, Array


def encode(files: list[str]) -> tuple[list[str], pl.Series]:
    """The vocabulary, and each line's ids."""
    text = pl.scan_csv(files, has_header=False, separator="\0", quote_char=None, schema={"text": pl.String})
    words = pl.col("text").str.split(" ").list.filter(pl.element() != "")
    rows = text.select(words=words).filter(pl.col("words").list.len() > 0).collect()
    counts = rows.lazy().explode("words").group_by("words", maintain_order=True).len()
    best = counts.sort("len", descending=True, maintain_order=True).head(VOCABULARY_SIZE - len(RESERVED))
    ranked = best.collect()["words"]
    numbers = pl.int_range(len(RESERVED), len(RESERVED) + len(ranked), dtype=pl.Int32, eager=True)
    lookup = pl.element().replace_strict(ranked, numbers, default=UNKNOWN, return_dtype=pl.Int32)
    ids = rows.lazy().select(pl.col("words").list.head(LENGTH).list.eval(lookup)).collect()["words"]
    return RESERVED + ranked.to_list(), ids


def padded_block(ids: pl.Series, start: int) -> dict[str, Array]:
    block = ids.slice(start, BLOCK_ROWS)
    return common.pad(block.explode().to_numpy(), block.list.len().to_numpy())


def main(output: Path, files: list[str]) -> None:
    vocabulary, ids = encode(files)
    common.write_vocabulary(output, vocabulary)

    def write(start: int) -> None:
        common.write_shard(output, start // BLOCK_ROWS, padded_block(ids, start))

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(write, range(0, len(ids), BLOCK_ROWS)))


if __name__ == "__main__":
    arguments = common.arguments()
    main(arguments.output, arguments.files)
