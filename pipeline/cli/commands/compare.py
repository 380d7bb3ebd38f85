"""`malmoi compare`."""

import sys
from argparse import Namespace
from dataclasses import asdict

from malmoi.transforms.processes import close_processes

from ...config import load_config
from ..comparing import Trial, compare_tokenizers
from ..console import print_json, print_table, say

_HEADER = ("tokenizer", "vocabulary", "OOV", "p50", "p90", "p99", "bytes/token", "MB/s", "the sentence")


def compare_command(arguments: Namespace) -> None:
    config = load_config(*arguments.configs, overrides=arguments.set, date=arguments.date)
    try:
        comparison = compare_tokenizers(config, arguments.sample)
    finally:
        close_processes()
    if arguments.json:
        print_json(asdict(comparison))
        return
    say(f"{comparison.records:,} records, {comparison.held_out:,} of them held out to measure OOV.", sys.stderr)
    say(f"p50 to p99 are tokens in a record. The sentence: {comparison.sentence}", sys.stderr)
    print_table(_HEADER, map(_row, comparison.tokenizers))


def _row(trial: Trial) -> list[object]:
    if trial.error:
        return [trial.tokenizer, *"-" * (len(_HEADER) - 2), f"failed: {trial.error}"]
    return [
        trial.tokenizer,
        trial.vocabulary_size,
        "-" if trial.oov_rate is None else f"{trial.oov_rate:.2%}",
        *trial.lengths.values(),
        f"{trial.bytes_per_token:.2f}",
        f"{trial.megabytes_per_second:.1f}",
        " ".join(token.replace(" ", "_") if token.strip() else "_" for token in trial.tokens),
    ]
