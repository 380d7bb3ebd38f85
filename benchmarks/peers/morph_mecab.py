"""Morphemes with mecab-ko and `Counter`."""

import mecab_ko

from . import with_counter

TAGGER = mecab_ko.Tagger("-Owakati")


def morphemes(line: str) -> list[str]:
    return str(TAGGER.parse(line)).split()


if __name__ == "__main__":
    with_counter.run(morphemes)
