"""`malmoi inspect` and `malmoi encode`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from ...dataset import Dataset
from ...versions import ShownRow, Statistics, show_row
from ..console import print_json, print_table, say, say_marked
from .summary import print_summary

_TOKENS_SHOWN = 40


def inspect_command(arguments: Namespace) -> None:
    dataset = Dataset.open(arguments.dataset)
    manifest = dataset.manifest
    statistics = Statistics.read(dataset.path)
    vocabularies = dataset.vocabulary, dataset.target_vocabulary
    samples = {
        split: [show_row(row, manifest, *vocabularies) for row in rows] for split, rows in statistics.samples.items()
    }
    if arguments.json:
        summary = manifest.model_dump(mode="json", exclude={"files", "inputs", "arrow_schema", "request"})
        rows = {split: list(map(_as_json, each)) for split, each in samples.items()}
        print_json({"path": dataset.path, **summary, "samples": rows})
        return
    say(f"{manifest.name}@{manifest.version}, built {manifest.created[:19].replace('T', ' ')} UTC: {dataset.path}")
    print_summary(manifest, sys.stdout)
    say(f"columns: {', '.join(manifest.columns)}")
    for warning in manifest.warnings:
        say(f"warning: {warning}")
    for split, spelt in samples.items():
        say()
        shown = [row.readable(*vocabularies) for row in spelt]
        if any(row.trained or row.target is not None for row in shown):
            say(f"first rows of {split}; the model is trained on what stands in ⟦ ⟧")
            for row in shown:
                say_marked(_with_trained(row))
            continue
        skip = 0 if manifest.label_type else 1
        cells = [["" if row.label is None else row.label, _join(row.tokens)][skip:] for row in shown]
        print_table(["label", f"first rows of {split}"][skip:], cells)


def encode_command(arguments: Namespace) -> None:
    dataset = Dataset.open(arguments.dataset)
    encoder, is_chat = dataset.encoder(arguments.trust_code), dataset.manifest.settings.chosen_task.has_prompt
    columns = encoder.encode_prompt(arguments.text) if is_chat else encoder.encode(arguments.text, arguments.pair)
    if arguments.json:
        print_json(columns)
        return
    texts = {"text": arguments.text} | ({} if arguments.pair is None else {"pair": arguments.pair})
    for name, text in () if is_chat else texts.items():
        say(f"{name}: {_join(encoder.tokenize(text), most=None)}")
    for name, values in columns.items():
        say(f"{name}: {values}")


def _as_json(row: ShownRow) -> dict[str, Any]:
    return {name: value for name, value in row._asdict().items() if value is not None or name == "label"}


def _with_trained(row: ShownRow) -> Iterator[tuple[str, bool]]:
    """A row's stretches of tokens, each with whether the model is trained on it."""
    if row.target is not None:
        yield from ((f"{_join(row.tokens)} →", False), (_join(row.target), True))
        return
    for is_trained, run in groupby(zip(row.tokens, row.trained or (), strict=True), lambda each: each[1] is not None):
        yield _join([f"{token}/{tag}" if tag else token for token, tag in run], most=None), is_trained


def _join(tokens: list[str], most: int | None = _TOKENS_SHOWN) -> str:
    shown = " ".join(token.replace(" ", "␣").replace("\n", "\\n") for token in tokens[:most])
    return shown + " ..." * (len(tokens) > (most or len(tokens)))
