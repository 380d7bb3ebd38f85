"""A floor: writing the rows of malmoi's shards again, on every core. Only the writing is timed.

It starts with a copy of malmoi's output, and holds a few row groups at a time.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from . import common

GROUPS_AT_ONCE = 16 * common.CORES


def write(index: int, rows: pa.Table) -> None:
    pq.write_table(rows, common.shard_path(output, index), **common.PARQUET_OPTIONS)


if __name__ == "__main__":
    output, seconds, written = common.arguments().output, 0.0, 0
    shards = map(pq.ParquetFile, sorted(output.glob("dataset/*/parquet/*.parquet")))
    groups = (shard.read_row_group(group) for shard in shards for group in range(shard.num_row_groups))
    with ThreadPoolExecutor(common.CORES) as pool:
        while held := list(islice(groups, GROUPS_AT_ONCE)):
            started = time.perf_counter()
            list(pool.map(write, range(written, written + len(held)), held))
            seconds, written = seconds + time.perf_counter() - started, written + len(held)
    (output / "seconds").write_text(str(seconds))
