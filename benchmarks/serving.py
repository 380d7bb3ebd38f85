"""Time one `encoder.encode` of a short text, beside one call of transformers' mBERT tokenizer."""

import argparse
import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

from transformers import AutoTokenizer

from jobs import MBERT
from malmoi.pipeline import Dataset, run
from peers.common import LENGTH

TEXT = "배우들의 연기가 좋았고 이야기도 끝까지 재미있었다"
CLEANING = {"strip_html": True, "mask": ["phone", "email"], "replace": [["ㅋ+", "ㅋ"]]}
JOBS: dict[str, dict[str, Any]] = {
    "word, 1,000 ids": {"vocabulary": {"max_size": 1_000}},
    "word, 200,000 ids": {"vocabulary": {"max_size": 200_000}},
    "morph": {"tokenizer": {"kind": "morph"}},
    **{
        f"{kind}, cleaned": {"tokenizer": {"kind": kind}, "clean": CLEANING} for kind in ("wordpiece", "bpe", "unigram")
    },
    "mBERT": {"tokenizer": {"kind": "pretrained", "source": MBERT}},
    "mBERT, cleaned": {"tokenizer": {"kind": "pretrained", "source": MBERT}, "clean": CLEANING},
    "mBERT, a pair": {"tokenizer": {"kind": "pretrained", "source": MBERT}, "input": {"text_pair": "{{ text }}"}},
    "mBERT, windows": {"tokenizer": {"kind": "pretrained", "source": MBERT}, "sequence": {"overflow": "window"}},
}


def microseconds(call: Callable[[], Any]) -> float:
    return statistics.median(timeit.repeat(call, number=200, repeat=5)) / 200 * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="UTF-8 text with at least 200,000 distinct words")
    corpus = parser.parse_args().corpus
    peer = partial(AutoTokenizer.from_pretrained(MBERT), max_length=LENGTH, padding="max_length", truncation=True)
    for name, config in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            keys, sequence = (
                config.get("input", {}) | {"paths": corpus},
                config.get("sequence", {}) | {"max_length": LENGTH},
            )
            built = run(config | {"input": keys, "sequence": sequence, "output": {"path": folder}})
            encode, texts = Dataset.open(built.path).encoder().encode, [TEXT] * (1 + ("text_pair" in keys))
            ours, theirs = microseconds(partial(encode, *texts)), microseconds(partial(peer, *texts))
        print(f"{name}: {ours:.0f} µs, and transformers {theirs:.0f} µs: {ours / theirs:.1f} times")


if __name__ == "__main__":
    main()
