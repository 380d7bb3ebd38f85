"""A floor: MeCab parses the corpus on every core, and nothing is kept."""

from itertools import islice
from multiprocessing import Pool

import mecab_ko

from . import common


def parse_share(files: list[str], share: int) -> None:
    tagger = mecab_ko.Tagger("-Owakati")
    for line in islice(common.lines(files), share, None, common.CORES):
        tagger.parse(line)


if __name__ == "__main__":
    files = common.arguments().files
    with Pool(common.CORES) as pool:
        pool.starmap(parse_share, [(files, share) for share in range(common.CORES)])
