"""`malmoi inspect` and `malmoi encode`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from malmoi.transforms.tokenizers.readable import readable

from ...dataset.dataset import Dataset
from ...versions.samples import ShownRow, mark_trained, show_row
from ...versions.statistics import Sample, Statistics
from ..console import print_json, print_table, say, say_marked
from .rows import print_rows
from .summary import print_summary

_TOKENS_SHOWN = 40


def inspect_command(arguments: Namespace) -> None:
    dataset = Dataset.open(arguments.dataset)
    if arguments.rows or arguments.split:
        print_rows(dataset, arguments.split or dataset.splits[0], arguments.rows or range(10), arguments.json)
        return
    manifest, samples = dataset.manifest, Statistics.read(dataset.path).samples
    if arguments.json:
        summary = manifest.model_dump(
            mode="json", exclude={"files", "inputs", "arrow_schema", "request", "preprocessor"}
        )
        rows = {split: [_as_json(row, dataset) for row in each] for split, each in samples.items()}
        print_json({"path": dataset.path, **summary, "samples": rows})
        return

    say(f"{manifest.name}@{manifest.version}, built {manifest.created[:19].replace('T', ' ')} UTC: {dataset.path}")
    print_summary(manifest, sys.stdout)
    say(f"columns: {', '.join(manifest.columns)}")
    for warning in manifest.warnings:
        say(f"warning: {warning}")
    for split, stored in samples.items() if manifest.vocabulary_size else ():
        say()
        shown = [show_row(row, manifest, dataset.vocabularies) for row in stored]
        marked = [list(_with_trained(row)) for row in shown]
        has_trained = any(is_trained for row in marked for _, is_trained in row)
        if has_trained or any(row.features for row in shown):
            say(f"first rows of {split}" + "; the model is trained on the text inside ⟦ ⟧" * has_trained)
            for row in marked:
                say_marked(row)
            continue
        skip = 0 if manifest.label_type else 1
        cells = [
            ["" if row.label is None else row.label, _join([word.text for word in row.words])][skip:] for row in shown
        ]
        print_table(["label", f"first rows of {split}"][skip:], cells)


def encode_command(arguments: Namespace) -> None:
    dataset = Dataset.open(arguments.dataset)
    encoder, is_chat = dataset.encoder(arguments.trust_code), dataset.manifest.preprocessor.task.is_chat
    columns = encoder.encode_prompt(arguments.text) if is_chat else encoder.encode(arguments.text, arguments.pair)
    if arguments.json:
        print_json(columns)
        return
    texts = {"text": arguments.text} | ({} if arguments.pair is None else {"pair": arguments.pair})
    for name, text in () if is_chat else texts.items():
        say(f"{name}: {_join(readable(encoder.tokenize(text), dataset.vocabulary), most=None)}")
    for name, values in columns.items():
        say(f"{name}: {values}")


def _as_json(row: Sample, dataset: Dataset) -> dict[str, Any]:
    """`tokens` are the vocabulary's own, one for each id, and `readable` those that people can read."""
    manifest, labels = dataset.manifest, row.labels or []
    shown = show_row(row, manifest, dataset.vocabularies)
    optional = {
        "trained": mark_trained(manifest.preprocessor.task, labels, manifest.label_names or []),
        **{
            feature.name: dataset.vocabularies[feature.name].spell(getattr(row, feature.ids.name))
            for feature in manifest.preprocessor.task.features
        },
        "folded": row.folded or None,
        "endings": {name: dataset.vocabulary.spell(ids) for name, ids in row.endings.items()} or None,
    }
    return {
        "input_ids": row.input_ids,
        "tokens": dataset.vocabulary.spell(row.input_ids),
        "readable": [word.text for word in shown.words],
        "label": shown.label,
        **{name: value for name, value in optional.items() if value is not None},
    }


def _with_trained(row: ShownRow) -> Iterator[tuple[str, bool]]:
    """A row's stretches of tokens, each with whether the model is trained on it."""
    if row.features:
        label = "" if row.label is None else f"{row.label}: "
        texts = [word.text for word in row.words if word.ids]
        yield label + "... " * (len(texts) < len(row.words)) + _join(texts), False
        for name, own in row.features.items():
            yield f"→ {name}:" if len(row.features) > 1 else "→", False
            yield _join([word.text for word in own]), any(word.trained is not None for word in own)
        return
    for (is_trained, is_note), words in groupby(row.words, lambda word: (word.trained is not None, not word.ids)):
        texts = [f"{word.text}/{word.trained}" if word.trained else word.text for word in words]
        yield texts[0] if is_note else _join(texts, most=None), is_trained


def _join(tokens: list[str], most: int | None = _TOKENS_SHOWN) -> str:
    shown = " ".join(token.replace(" ", "␣").replace("\n", "\\n") for token in tokens[:most])
    return shown + " ..." * (len(tokens) > (most or len(tokens)))
