"""Names made from content: a version's id, and what the keys of cached tokens have in common."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from malmoi.transforms.cleaning.steps.duplicates import DEDUPLICATE
from malmoi.transforms.libraries import library_versions
from malmoi.transforms.sources.columns import place_columns
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.files.input_file import split_suffix
from malmoi.transforms.sources.source import Source
from malmoi.transforms.sources.weights import weight_of, weights_inside

from ..config.model import Config

RESULTS_REVISION = 16
"""Raise this with any change to what an input gives, or to the cache's files, so that no old result is used again."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def deciding_libraries(config: Config) -> dict[str, str]:
    """The versions of what can change this config's bytes. `unicode` is that of Python's character tables."""
    names = ["malmoi", "pyarrow", "unicode", *config.chosen_task.libraries, *config.source.libraries]
    for encoder in config.preprocessor.encoders:
        names += encoder.tokenizer.libraries
    names += (name for step in config.cleaning_steps for name in step.libraries)
    return library_versions(names)


def describe_source(source: Source) -> list[Any]:
    """All that decides how one source's records are read, cut into splits and cleaned, and not where they lie."""
    keys = source.model_dump(mode="json", include=set(Source.model_fields) - {"paths", "splits", "weights"})
    return [keys, source.shares, list(source.conditions.items()), source.stratify]


def describe_tokenizing(config: Config, tokenizer_files: dict[str, bytes]) -> dict[str, Any]:
    """All that decides a chunk's tokens, but for its source. Where files lie does not, but their content does."""
    return {
        "revision": RESULTS_REVISION,
        "libraries": deciding_libraries(config),
        "task": (config.chosen_task.name, config.tokenizes),
        "columns": (
            config.source.keep,
            config.source.folds,
            config.chosen_task.label_columns,
            config.source.is_weighted,
        ),
        "encoders": [
            (
                [field.name for field in encoder.fields],
                encoder.cleaner.only(lambda step: step.name != DEDUPLICATE).model_dump(mode="json"),
                encoder.tokenizer.without_location(),
            )
            for encoder in config.preprocessor.encoders
        ],
        "files": {name: hashlib.sha256(data).hexdigest() for name, data in tokenizer_files.items()},
    }


def describe_inputs(config: Config, scans: Iterable[Scan]) -> list[Any]:
    """All about these files that decides their rows."""
    return [
        (scan.file.source, scan.file.split, scan.file.format, scan.file.compression, scan.sha256)
        + ((scan.file.name,) if config.output.provenance else ())
        + (
            (scan.file.members, scan.file.other_members, scan.file.sheets),
            [split_suffix(path)[1] for path in scan.file.group],
            place_columns(source, scan.file.path),
            weight_of(source, scan.file.path),
            weights_inside(source, scan.file.path),
        )
        for scan in scans
        for source in [config.source.members[scan.file.source]]
    ]


def hash_settings(config: Config, tokenizer_files: dict[str, bytes], *more: Any) -> str:
    """A hash of all that decides the shards and the card, but for the input. The runner, gates and paths do not."""
    if isinstance(length := config.sequence.max_length, int):
        sequence = config.sequence_for(length).model_dump()
    else:  # a stride that is not given may follow from the measured length
        sequence = config.sequence.model_dump(exclude=set() if config.sequence.is_given("stride") else {"stride"})
    follows_tokenizer = ("padding", "truncating") * config.tokenizer.is_pretrained
    settings = [
        list(map(describe_source, config.source.members.values())),
        config.has_open_length,
        list(filter(config.sequence.is_given, follows_tokenizer)),
        config.clean.deduplicate,
        config.clean.drop_leaks,
        config.vocabulary.model_dump(exclude={"reuse", "extend"}),
        sequence,
        config.output.model_dump(exclude={"path"}),
        config.about.model_dump(),
        [
            (each.model_dump(include={"max_length", "vocabulary"}), each.has_own_vocabulary)
            for each in config.features.values()
        ],
    ]
    return digest([describe_tokenizing(config, tokenizer_files), settings, *more])[:16]
