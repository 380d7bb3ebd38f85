"""The dataset card, README.md, from which Hugging Face's `datasets` learns the splits and classes."""

import re
from typing import Any

import yaml

from malmoi.transforms.sources.source import FOLD

from ..versions.huggingface import card_header, loadable_splits
from ..versions.manifest import Manifest

CARD = "README.md"


def render_card(manifest: Manifest) -> bytes:
    return f"---\n{yaml.safe_dump(card_header(manifest), sort_keys=False)}---\n\n{_prose(manifest)}\n".encode()


def _prose(manifest: Manifest) -> str:
    splits = [
        (split, f"{each.records_kept:,}", f"{each.rows:,}", f"{each.tokens:,}", f"{each.oov_rate:.2%}")
        for split, each in manifest.splits.items()
    ]
    columns = [(name, kind, meaning(manifest, name)) for name, kind in manifest.columns.items()]
    about = manifest.settings.about
    credits = {"Creator": about.creator, "Source": about.url, "Licence": about.license or "that of the corpus"}
    usage = '```python\nfrom datasets import load_dataset\n\nsplits = load_dataset("path/to/this/folder")\n```'
    return "\n\n".join(
        [
            f"# {_escaped(manifest.name)}",
            *map(_escaped, filter(None, [about.description])),
            summary(manifest)
            + f" An embedding needs {manifest.embedding_size:,} rows." * bool(manifest.vocabulary_size),
            f"This is version `{manifest.version}`. [report.html](report.html) shows the data, and "
            "[manifest.json](manifest.json) has the settings and each file's checksum.",
            *(f"{name}: {_escaped(value)}" for name, value in credits.items() if value),
            usage if loadable_splits(manifest) else "`datasets` cannot load it, as it has no Parquet shard with rows.",
            "## Splits",
            _table(("Split", "Records", "Rows", "Tokens", "Unknown"), splits),
            "## Columns",
            _table(("Column", "Type", "Holds"), columns),
        ]
    )


def _table(header: tuple[str, ...], rows: list[Any]) -> str:
    return "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in [header, ["---"] * len(header), *rows])


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&#~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def summary(manifest: Manifest) -> str:
    if not manifest.settings.output.writes_ids:
        return "Text cleaned by malmoi."
    return (
        f"Token ids made by malmoi with a {manifest.settings.tokenizer.kind} tokenizer. "
        f"The vocabulary has {manifest.vocabulary_size:,} ids"
        + (f", and a row has at most {manifest.max_length:,}." if manifest.max_length else ".")
    )


def meaning(manifest: Manifest, name: str) -> str:
    """What a column holds."""
    if name in (source := manifest.settings.source).keep:
        return "Copied from the input"
    if source.folds and name == FOLD:
        return f"Which of train's {source.folds} folds the record is in, from 0"
    if name in source.task.text_names and manifest.settings.output.writes_texts:
        return "The cleaned text"
    return next((each.meaning for each in manifest.preprocessor.task.shard_columns if each.name == name), "")
