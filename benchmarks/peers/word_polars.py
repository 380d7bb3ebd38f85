"""Words with Polars as one would first write it: in memory, to one file, with Polars's own Parquet writer."""

from pathlib import Path

import polars as pl

from . import common
from .common import LENGTH, RESERVED, UNKNOWN, VOCABULARY_SIZE


def main(output: Path, files: list[str]) -> None:
    text = pl.scan_csv(files, has_header=False, separator="\0", quote_char=None, schema={"text": pl.String})
    words = text.select(pl.col("text").str.split(" ")).collect()["text"]
    counts = words.explode().value_counts(sort=True, parallel=True)
    ranked = counts["text"].head(VOCABULARY_SIZE - len(RESERVED))
    common.write_vocabulary(output, RESERVED + ranked.to_list())

    numbers = pl.int_range(len(RESERVED), len(RESERVED) + len(ranked), dtype=pl.Int32, eager=True)
    kept = words.list.head(LENGTH)
    ids = kept.explode().replace_strict(ranked, numbers, default=UNKNOWN, return_dtype=pl.Int32)
    pl.DataFrame(common.pad(ids.to_numpy(), kept.list.len().to_numpy())).write_parquet(common.shard_path(output, 0))


if __name__ == "__main__":
    arguments = common.arguments()
    main(arguments.output, arguments.files)
