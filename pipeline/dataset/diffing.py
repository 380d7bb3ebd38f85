"""What changed between two versions, and whether a model trained on the first can read the second."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pydantic_core import to_jsonable_python

from malmoi.transforms.cleaning.normalizing import keeps_ids
from malmoi.transforms.cleaning.settings import keys_of_steps
from malmoi.transforms.tokenizers.kinds.pretrained.files import CHAT_TEMPLATE, read_stored
from malmoi.transforms.tokenizers.kinds.pretrained.tokenizer import is_same_tokenizer
from malmoi.transforms.tokenizers.readable import as_text
from malmoi.transforms.vocabulary.forgetting import erased_spelling, is_erased

from ..config.sections import FEATURES, SECTIONS
from ..versions.drift import Drift
from ..versions.manifest import DamagedError, Manifest
from ..versions.statistics import Statistics
from .dataset import Dataset

_EXAMPLES = 20
_CHANGE_IDS = {
    *(f"clean.{key}" for key in keys_of_steps(lambda step: step.changes_ids)),
    *("sequence.add_special_tokens", "vocabulary.oov", "vocabulary.oov_buckets", "vocabulary.oov_token"),
}


def diff(a: Dataset, b: Dataset) -> dict[str, Any]:
    """Compare two versions. Each changed value is given as [A's, B's]."""
    old, new = ({token: index for index, token in enumerate(each.vocabulary.tokens.to_pylist())} for each in (a, b))
    tokens = {
        "added": [token for token in new if token not in old and not is_erased(token)],
        "dropped": [token for token, index in old.items() if token not in new and erased_spelling(index) not in new],
        "renumbered": [token for token, index in old.items() if new.get(token, index) != index],
    }
    settings = _changes(_resolved(a.manifest), _resolved(b.manifest))
    before, after = ({each.path: each.sha256 for each in version.manifest.inputs} for version in (a, b))
    obstacles = [
        *_obstacles(a.manifest, b.manifest, settings, tokens),
        *_tokenizer_obstacles(a, b),
        *_feature_obstacles(a, b),
    ]
    grown = {
        name: more
        for name in b.manifest.settings.features
        if (more := (b.manifest.vocabulary_size_of(name) or 0) - (a.manifest.vocabulary_size_of(name) or 0)) > 0
    }
    growth = b.manifest.embedding_size - a.manifest.embedding_size
    return {
        "a": a.manifest.version,
        "b": b.manifest.version,
        "settings": _changed_by_user(a.manifest, b.manifest),
        "libraries": _changes(a.manifest.libraries, b.manifest.libraries),
        "inputs": {
            "added": [path for path in after if path not in before],
            "removed": [path for path in before if path not in after],
            "changed": [path for path, sha256 in before.items() if after.get(path, sha256) != sha256],
        },
        "counts": _changes(_counts(a.manifest, b.manifest), _counts(b.manifest, a.manifest)),
        "drift": _drift(a, b),
        "tokens": {
            name: {"count": len(each), "examples": _examples(each, b if name == "added" else a)}
            for name, each in tokens.items()
        },
        "ids_stable": not obstacles,
        "compatible": not (obstacles or grown) and growth <= 0,
        "reasons": obstacles
        + [f"B has {growth:,} more ids; grow the embedding to {b.manifest.embedding_size:,} rows"] * (growth > 0)
        + [
            f"B's {name} has {more:,} more ids; grow its embedding to {b.manifest.vocabulary_size_of(name):,} rows"
            for name, more in grown.items()
        ],
    }


def _examples(tokens: list[str], version: Dataset) -> list[str]:
    return [as_text([token], version.vocabulary) for token in tokens[:_EXAMPLES]]


def _resolved(manifest: Manifest) -> dict[str, Any]:
    """All settings of a version, with the defaults of keys that its release or its tokenizer's kind does not store."""
    settings = manifest.settings
    sections = {name: to_jsonable_python(dict(getattr(settings, name)), fallback=repr) for name in SECTIONS}
    return manifest.config | sections | {"task": settings.chosen_task.name}


def _changed_by_user(a: Manifest, b: Manifest) -> dict[str, list[Any]]:
    """The settings that were given differently, and not those that were inherited, implied or measured."""
    resolved = [dict(_flatten(_resolved(each))) for each in (a, b)]
    given = [dict(_flatten(a.requested)), dict(_flatten(b.requested))]
    keys = given[0] | given[1] | {key: None for each in resolved for key in each if key.startswith("runner.")}
    # A key that only one gives is no change if the other came to the same value.
    values = [{key: own.get(key, rest.get(key)) for key in keys} for own, rest in zip(given, resolved, strict=True)]
    return _changes(*values)


def _counts(manifest: Manifest, other: Manifest) -> dict[str, Any]:
    """A version's counts, as far as the other version stores them too."""
    names = {name for counts in other.splits.values() for name in counts.model_fields_set}
    splits = {
        split: counts.model_dump(include=names & counts.model_fields_set) for split, counts in manifest.splits.items()
    }
    return splits | {"max_length": manifest.max_length}


def _drift(a: Dataset, b: Dataset) -> dict[str, Any] | None:
    try:
        drift = Drift.between((a.manifest, Statistics.read(a.path)), (b.manifest, Statistics.read(b.path)))
    except DamagedError:
        return None
    return asdict(drift.readable(b.vocabulary))


def _obstacles(a: Manifest, b: Manifest, settings: dict[str, Any], tokens: dict[str, list[str]]) -> Iterator[str]:
    """The reasons why a model trained on A cannot read B, even with a larger embedding."""
    if tokens["renumbered"]:
        yield f"{len(tokens['renumbered']):,} tokens have other ids"
    elif tokens["dropped"] and tokens["added"]:
        yield "ids of dropped tokens now stand for others"
    tokenizers = _changes(a.settings.tokenizer.without_location(), b.settings.tokenizer.without_location())
    changed = [key for key, values in settings.items() if key in _CHANGE_IDS and not keeps_ids(*values)]
    for key in [*changed, *(f"tokenizer.{key}" for key in tokenizers)]:
        yield f"{key} differs, so the same text gets other ids"
    if (a.settings.sequence.padding == "pre") != (b.settings.sequence.padding == "pre"):
        yield "rows are padded at the other end"
    if a.pad_value != b.pad_value:
        yield f"padding is {b.pad_value} instead of {a.pad_value}"
    if a.max_length and (b.max_length or a.max_length + 1) > a.max_length:
        yield f"rows can be longer than the {a.max_length:,} positions of A"
    if a.label_type and b.label_type:
        names = b.label_names or []
        if a.label_type != b.label_type or (a.label_names or [])[: len(names)] != names:
            yield "the labels' type or classes differ"


def _tokenizer_obstacles(a: Dataset, b: Dataset) -> Iterator[str]:
    configs = [each.manifest.settings for each in (a, b)]
    if all(config.tokenizer.is_pretrained for config in configs):
        old, new = read_stored(a.path), read_stored(b.path)
        if not is_same_tokenizer(old, new):
            yield "the pretrained tokenizers differ"
        if any(config.chosen_task.is_chat for config in configs) and old.get(CHAT_TEMPLATE) != new.get(CHAT_TEMPLATE):
            yield "the chat templates differ"


def _feature_obstacles(a: Dataset, b: Dataset) -> Iterator[str]:
    for name in FEATURES:
        if any(each.manifest.preprocessor.encoder_of(name).folder for each in (a, b)):
            old, new = (each.vocabularies.get(name, each.vocabulary).tokens for each in (a, b))
            if not old[: len(new)].equals(new[: len(old)]):
                yield f"the {name}'s tokens have other ids"


def _changes(a: dict[str, Any], b: dict[str, Any]) -> dict[str, list[Any]]:
    old, new = dict(_flatten(a)), dict(_flatten(b))
    return {key: [old.get(key), new.get(key)] for key in old | new if old.get(key) != new.get(key)}


def _flatten(mapping: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        yield from _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
