"""`malmoi inspect` and `malmoi encode`."""

import sys
from argparse import Namespace
from typing import Any

from ...dataset import Dataset
from ...versions import Sample, Statistics
from ..console import print_json, print_table, say
from .summary import print_summary

_TOKENS_SHOWN = 40


def inspect_command(arguments: Namespace) -> None:
    dataset = Dataset.open(arguments.dataset)
    manifest = dataset.manifest
    statistics = Statistics.read(dataset.path)
    samples = {split: [_decoded(row, dataset) for row in rows] for split, rows in statistics.samples.items()}
    if arguments.json:
        summary = manifest.model_dump(mode="json", exclude={"files", "inputs", "arrow_schema", "request"})
        print_json({"path": dataset.path, **summary, "samples": samples})
        return
    say(f"{manifest.name}@{manifest.version}, built {manifest.created[:19].replace('T', ' ')} UTC: {dataset.path}")
    print_summary(manifest, sys.stdout)
    say(f"columns: {', '.join(manifest.columns)}")
    for warning in manifest.warnings:
        say(f"warning: {warning}")
    for split, rows in samples.items():
        say()
        shown = [["" if row["label"] is None else row["label"], _join(row["tokens"])] for row in rows]
        skip = 0 if manifest.label_type else 1
        print_table(["label", f"first rows of {split}"][skip:], [row[skip:] for row in shown])


def encode_command(arguments: Namespace) -> None:
    encoder = Dataset.open(arguments.dataset).encoder(arguments.trust_code)
    columns = encoder.encode(arguments.text, arguments.pair)
    if arguments.json:
        print_json(columns)
        return
    texts = {"text": arguments.text} | ({} if arguments.pair is None else {"pair": arguments.pair})
    for name, text in texts.items():
        say(f"{name}: {_join(encoder.tokenize(text), most=None)}")
    for name, values in columns.items():
        say(f"{name}: {values}")


def _decoded(row: Sample, dataset: Dataset) -> dict[str, Any]:
    names = dataset.manifest.label_names
    label = names[int(row.label)] if names and row.label is not None else row.label
    return {
        "input_ids": row.input_ids,
        "tokens": dataset.vocabulary.spell(row.input_ids),
        "label": label,
    }


def _join(tokens: list[str], most: int | None = _TOKENS_SHOWN) -> str:
    shown = " ".join(token.replace(" ", "␣").replace("\n", "\\n") for token in tokens[:most])
    return shown + " ..." * (len(tokens) > (most or len(tokens)))
