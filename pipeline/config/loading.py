"""Merging YAML files and `--set` overrides into a config, with its paths made absolute and their `{date}` filled in."""

import datetime
import glob
import logging
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.settings import IsFunction, IsPath
from malmoi.transforms.sources.sql import SQLITE
from malmoi.transforms.tokenizers.tokenizer import DEFAULT_KIND, TOKENIZERS

from .dates import with_date, with_dates
from .model import Config, explain
from .parsing import Layer, parse_override, read_layer, section_of
from .sections import FEATURES, SECTIONS

_log = logging.getLogger(__name__)
_MOST_DAYS_AHEAD = 366
_SHARE = re.compile(r"0?\.\d+|\d+(\.\d+)?[eE]-\d+")
_SWITCHES = {"None": False, "off": False, "no": False, "on": True, "yes": True}
_RUNNER_PATHS = dict.fromkeys(
    ("setup_file", "requirements_file", "flink_job_server_jar", "spark_job_server_jar", "prism_location"), IsPath()
)


def load_config(
    *sources: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] = (),
    date: datetime.date | None = None,
) -> Config:
    """Merge YAML files or mappings, later over earlier, and then `key=value` overrides.

    `date` is the day to build. It fills in `{date}`, which is today in UTC by default.
    """
    today = datetime.datetime.now(datetime.UTC).date()
    if ((day := date or today) - today).days > _MOST_DAYS_AHEAD:
        raise UserError(f"the date {day} is over a year ahead, and no version of an earlier one could follow it")
    layers = [(_plain(each), ".") if isinstance(each, Mapping) else read_layer(os.fspath(each)) for each in sources]
    merged: Layer = {}
    undated: dict[str, Any] = {}
    for layer, base in [*layers, *((parse_override(text), ".") for text in overrides)]:
        undated |= _resolve_paths(layer, base, day)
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
    config._undated_paths, config._date = undated, day if undated else date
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

    for feature in filter(later.__contains__, FEATURES):
        _drop_superseded(section_of(earlier, feature), section_of(later, feature))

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


def _resolve_paths(layer: Layer, base: str, day: datetime.date) -> dict[str, str]:
    """Rewrite the layer's paths in place: fill in `day` for `{date}`, and resolve them against the folder `base`.

    Returns each path that had a `{date}` -> the path as it was written.
    """
    undated = {}

    def resolve(path: Any) -> Any:
        return located(with_date(path, day), path, False) if isinstance(path, str) else path

    def resolve_patterns(paths: Any) -> Any:
        if isinstance(paths, list):
            resolved = map(resolve_patterns, paths)
            return [path for each in resolved for path in (each if isinstance(each, list) else [each])]
        if not isinstance(paths, str):
            return paths
        found = [located(dated, paths, True) for dated in with_dates(paths, day)]
        return found if len(found) > 1 else found[0]

    def located(path: str, written: str, is_pattern: bool) -> str:
        is_glob = is_pattern and glob.has_magic(path) and not os.path.isfile(storage.absolute(path, base))
        resolved = storage.absolute(path, storage.escape(storage.absolute(base)) if is_glob else base)
        if path != written:
            undated[resolved] = written
        return resolved

    inputs = section_of(layer, "input")
    named = [section_of(inputs, "sources"), section_of(section_of(layer, "clean"), "decontaminate_against")]
    splits = section_of(inputs, "splits")
    for source in [inputs, *(section_of(each, name) for each in [*named, splits] for name in each)]:
        if "paths" in source:
            source["paths"] = resolve_patterns(source["paths"] or [])
        sql = section_of(source, "sql")
        for section, key in ((source, "where"), (sql, "query")):
            if isinstance(text := section.get(key), str) and (dated := with_date(text, day)) != text:
                section[key], undated[dated] = dated, text
        if str(sql.get("url")).startswith(SQLITE):
            sql["url"] = SQLITE + resolve(sql["url"].removeprefix(SQLITE))
    for name, source in section_of(inputs, "splits").items():
        is_share = isinstance(source, str) and _SHARE.fullmatch(source)
        inputs["splits"][name] = float(source) if is_share else resolve_patterns(source)
    if weights := section_of(inputs, "weights"):
        inputs["weights"] = {
            path: weight for pattern, weight in weights.items() for path in resolve_patterns([str(pattern)])
        }
    if "cache" in layer:
        layer["cache"] = _SWITCHES.get(str(layer["cache"]), resolve(layer["cache"]))
    sections = [
        (section_of(each, name), model)
        for each in (layer, *(section_of(layer, feature) for feature in FEATURES))
        for name, model in SECTIONS.items()
    ]
    sections = [(section, model) for section, model in sections if section]
    marked = [(section, model.marked(IsPath)) for section, model in sections]
    for section, markers in [*marked, (section_of(layer, "runner"), _RUNNER_PATHS)]:
        for key, marker in markers.items():
            if isinstance(value := section.get(key), str) and not marker.unless(value, base):
                section[key] = resolve(value)
    for section, model in sections:
        for key in section.keys() & model.marked(IsFunction):
            section[key] = _resolve_function(section[key], base)
    return undated


def _resolve_function(value: Any, base: str) -> Any:
    if isinstance(value, list):
        return [_resolve_function(each, base) for each in value]
    file, _, name = value.rpartition(":") if isinstance(value, str) else ("", "", "")
    return f"{storage.absolute(file, base)}:{name}" if file.endswith(".py") else value
