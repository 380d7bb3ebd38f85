"""A floor: writing the word job's padded arrays on every core. Only the writing is timed."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from . import common, word_polars_tuned

if __name__ == "__main__":
    arguments = common.arguments()
    _, ids = word_polars_tuned.encode(arguments.files)
    blocks = [word_polars_tuned.padded_block(ids, start) for start in range(0, len(ids), common.BLOCK_ROWS)]
    started = time.perf_counter()
    with ThreadPoolExecutor(common.CORES) as pool:
        list(pool.map(partial(common.write_shard, arguments.output), range(len(blocks)), blocks))
    (arguments.output / "seconds").write_text(str(time.perf_counter() - started))
