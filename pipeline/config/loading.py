"""Merging YAML files and `--set` overrides into a config."""

import datetime
import logging
import os
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.tokenizers.tokenizer import DEFAULT_KIND, TOKENIZERS

from .model import Config, explain
from .parsing import Layer, parse_override, read_layer, section_of
from .paths import resolve_paths

_log = logging.getLogger(__name__)


def load_config(
    *sources: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] = (),
    date: datetime.date | None = None,
) -> Config:
    """Merge YAML files or mappings, later over earlier, and then `key=value` overrides.

    `date` fills `{date}` in paths, and is today in UTC by default.
    """
    day = date or datetime.datetime.now(datetime.UTC).date()
    layers = [(_plain(each), ".") if isinstance(each, Mapping) else read_layer(os.fspath(each)) for each in sources]
    merged: Layer = {}
    undated: dict[str, Any] = {}
    for layer, base in [*layers, *((parse_override(text), ".") for text in overrides)]:
        undated |= resolve_paths(layer, base, day)
        _drop_superseded(merged, layer)
        merged = _merge(merged, layer)
    if isinstance(splits := section_of(merged, "input").get("splits", {}), dict | None) and "input" in merged:
        section_of(merged, "input")["splits"] = {
            name: each for name, each in (splits or {}).items() if each is not None
        }
    try:
        config = Config.model_validate(merged)
    except ValidationError as error:
        raise UserError(explain(error)) from None
    config._undated_paths = undated
    return config.with_settings({"output": {"path": storage.absolute(config.output.path)}})


def _plain(value: Any) -> Any:
    """Copy a value into the types that YAML would give: dicts, lists, and strings for paths."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _drop_superseded(earlier: Layer, later: Layer) -> None:
    """Remove the earlier settings that would conflict with the later layer.

    `input.paths` and `input.splits.train` replace each other. A new `tokenizer.kind` drops the old kind's keys, and the
    keys of other sections that it would ignore.
    """
    if section_of(later, "input").get("paths"):
        section_of(section_of(earlier, "input"), "splits").pop("train", None)
    if section_of(section_of(later, "input"), "splits").get("train"):
        section_of(earlier, "input").pop("paths", None)

    kind, former = str(section_of(later, "tokenizer").get("kind")), section_of(earlier, "tokenizer")
    if kind not in TOKENIZERS or kind == (former_kind := str(former.get("kind", DEFAULT_KIND))):
        return
    # A key that only the new kind has was meant for it, whatever the order.
    own = TOKENIZERS[kind].model_fields.keys() - TOKENIZERS.get(former_kind, TOKENIZERS[kind]).model_fields.keys()
    unfit = {"tokenizer": [key for key in former if key not in ("kind", *own)], **TOKENIZERS[kind].ignored}
    dropped = [
        f"{section}.{key}"
        for section, keys in unfit.items()
        for key in keys
        if section_of(earlier, section).pop(key, None) is not None
    ]
    if dropped:
        _log.warning("tokenizer.kind is now %s, so these settings are dropped: %s", kind, ", ".join(dropped))


def _merge(earlier: Layer, later: Layer) -> Layer:
    """Merge two layers section by section. The later one's values win."""
    merged = dict(earlier)
    for key, value in later.items():
        if not isinstance(earlier.get(key), dict):
            merged[key] = value
        elif isinstance(value, dict):
            merged[key] = _merge(earlier[key], value)
        elif value is not None or key == "splits":  # an empty section overrides nothing
            merged[key] = value
    return merged
