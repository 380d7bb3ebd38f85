"""What the Korean scripts share: tokenize once on a process a core, count with `Counter`, then look up and write."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing import Pool
from pathlib import Path

from . import common
from .common import CORES, LENGTH, RESERVED, UNKNOWN, VOCABULARY_SIZE

Tokenize = Callable[[str], Sequence[str]]

_ids: dict[str, int] = {}


def run(tokenize: Tokenize) -> None:
    arguments = common.arguments()
    counts: Counter[str] = Counter()
    tokenized = []
    with Pool(CORES) as pool:
        for block_counts, rows in pool.imap(partial(_count, tokenize), common.blocks(arguments.files)):
            counts.update(block_counts)
            tokenized.append(rows)
    vocabulary = RESERVED + [token for token, _ in counts.most_common(VOCABULARY_SIZE - len(RESERVED))]
    common.write_vocabulary(arguments.output, vocabulary)
    with Pool(CORES, _learn, [vocabulary]) as pool:
        pool.starmap(partial(_write, arguments.output), enumerate(tokenized), chunksize=1)


def _count(tokenize: Tokenize, block: list[str]) -> tuple[Counter[str], list[str]]:
    """A row travels between processes as one string, which is far cheaper than a list of tokens."""
    counts: Counter[str] = Counter()
    rows = []
    for tokens in map(tokenize, block):
        counts.update(tokens)
        rows.append("\n".join(tokens[:LENGTH]))
    return counts, rows


def _learn(vocabulary: list[str]) -> None:
    _ids.update((token, index) for index, token in enumerate(vocabulary))


def _write(output: Path, index: int, rows: list[str]) -> None:
    ids = [[_ids.get(token, UNKNOWN) for token in row.split("\n")] if row else [] for row in rows]
    common.write_shard(output, index, common.pad_rows(ids))
