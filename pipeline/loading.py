"""YAML files and `--set` overrides -> a config."""

import datetime
import glob
import logging
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from pydantic import ValidationError

from malmoi.transforms import storage
from malmoi.transforms.cleaning.settings import BUILT_IN_STOPWORDS
from malmoi.transforms.errors import UserError
from malmoi.transforms.tokenizing.pretrained_files import is_hub_name
from malmoi.transforms.tokenizing.settings import KEYS_OF_KIND

from .config import IGNORED_BY_KIND, Config

_log = logging.getLogger(__name__)
_DATE = re.compile(r"\{date(?::([^{}]*))?\}")
_SHARE = re.compile(r"0?\.\d+|\d+(\.\d+)?[eE]-\d+")
_SWITCHES = {"None": False, "off": False, "no": False, "on": True, "yes": True}
_TEXT_KEYS = ("pad_token", "oov_token", "delimiter", "drop_matching", "document_separator", "wordpieces_prefix")
_PATH_KEYS = ("clean.stopwords", "tokenizer.source", "vocabulary.reuse", "vocabulary.extend", "output.path")
_RUNNER_PATHS = ("runner.setup_file", "runner.requirements_file")

Layer = dict[str, Any]


class _Loader(yaml.SafeLoader):
    """Leaves as text what YAML would respell (no, 007, 1.10, dates), and refuses a key that stands twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if keys[index] in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} stands twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _plain_or(pattern: str, construct: Any) -> Any:
    return lambda loader, node: construct(loader, node) if re.fullmatch(pattern, node.value) else node.value


_Loader.add_constructor("tag:yaml.org,2002:bool", _plain_or("(?i)true|false", yaml.SafeLoader.construct_yaml_bool))
_Loader.add_constructor("tag:yaml.org,2002:int", _plain_or(r"0|-?[1-9]\d*", yaml.SafeLoader.construct_yaml_int))
_Loader.add_constructor(
    "tag:yaml.org,2002:float", _plain_or(r"-?\d+\.(0|\d*[1-9])", yaml.SafeLoader.construct_yaml_float)
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def load_config(
    *sources: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Iterable[str] = (),
    date: datetime.date | None = None,
) -> Config:
    """Merge YAML files or mappings, later over earlier, and then `key=value` overrides.

    `date` fills `{date}` in paths, and is today in UTC by default.
    """
    day = date or datetime.datetime.now(datetime.UTC).date()
    layers = [(_plain(each), ".") if isinstance(each, Mapping) else _read(os.fspath(each)) for each in sources]
    merged: Layer = {}
    for layer, base in [*layers, *((_parse_override(text), ".") for text in overrides)]:
        _resolve_paths(layer, base, day)
        _drop_superseded(merged, layer)
        merged = _merge(merged, layer)
    if isinstance(splits := _section(merged, "input").get("splits", {}), dict | None) and "input" in merged:
        _section(merged, "input")["splits"] = {name: each for name, each in (splits or {}).items() if each is not None}
    try:
        config = Config.model_validate(merged)
    except ValidationError as error:
        raise UserError(_explain(error)) from None
    return config.replace({"output.path": storage.absolute(config.output.path)})


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _read(path: str) -> tuple[Layer, str]:
    path = storage.absolute(path)
    try:
        layer = yaml.load(storage.read(path), _Loader)
    except OSError as error:
        raise UserError(f"the config {path} cannot be read: {error.strerror or error}") from None
    except yaml.MarkedYAMLError as error:  # its own message quotes the line, which may hold a secret
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise UserError(
            f"{path}, line {line}: not valid YAML: {error.problem}; quote values with * {{ : or #"
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not a YAML file in UTF-8") from None
    if not isinstance(layer, dict | None):
        raise UserError(f"{path} is not a config; `malmoi init {path}` prints one for a file of data")
    return layer or {}, posixpath.dirname(path)


def _parse_override(text: str) -> Layer:
    key, equals, written = text.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set {key}: expected key=value, such as sequence.max_length=64")
    value: Any = written
    is_text = key.endswith(_TEXT_KEYS) and written != "null" and not written.startswith(("'", '"'))
    if not is_text and not written.startswith("{date"):
        try:
            value = yaml.load(written, _Loader)
        except yaml.YAMLError:
            value = written  # such as *.txt
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return dict(value)


def _section(layer: Layer, name: str) -> Layer:
    section = layer.get(name)
    return section if isinstance(section, dict) else {}


def _resolve_paths(layer: Layer, base: str, day: datetime.date) -> None:
    def resolve(path: Any, is_pattern: bool = False) -> Any:
        if isinstance(path, list) and is_pattern:
            return [resolve(each, is_pattern) for each in path]
        if not isinstance(path, str):
            return path
        path = _DATE.sub(lambda match: day.strftime(match[1] or "%Y-%m-%d"), path)
        is_glob = is_pattern and glob.has_magic(path) and not os.path.isfile(storage.absolute(path, base))
        return storage.absolute(path, storage.escape(storage.absolute(base)) if is_glob else base)

    inputs = _section(layer, "input")
    if "paths" in inputs:
        inputs["paths"] = resolve(inputs["paths"] or [], is_pattern=True)
    for name, source in _section(inputs, "splits").items():
        is_share = isinstance(source, str) and _SHARE.fullmatch(source)
        inputs["splits"][name] = float(source) if is_share else resolve(source, is_pattern=True)
    if "cache" in layer:
        layer["cache"] = _SWITCHES.get(str(layer["cache"]), resolve(layer["cache"]))
    for key in (*_PATH_KEYS, *_RUNNER_PATHS):
        section, name = _section(layer, key.split(".")[0]), key.split(".")[1]
        if isinstance(value := section.get(name), str) and not _is_name(key, value, base):
            section[name] = resolve(value)


def _is_name(key: str, value: str, base: str) -> bool:
    if key == "tokenizer.source":
        return is_hub_name(value, base)
    return (
        value in BUILT_IN_STOPWORDS if key == "clean.stopwords" else key.startswith("vocabulary") and value == "latest"
    )


def _drop_superseded(earlier: Layer, later: Layer) -> None:
    if _section(later, "input").get("paths"):
        _section(_section(earlier, "input"), "splits").pop("train", None)
    if _section(_section(later, "input"), "splits").get("train"):
        _section(earlier, "input").pop("paths", None)

    kind = _section(later, "tokenizer").get("kind")
    if (
        not isinstance(kind, str)
        or kind not in KEYS_OF_KIND
        or kind == _section(earlier, "tokenizer").get("kind", "word")
    ):
        return
    keys = [f"tokenizer.{name}" for name in _section(earlier, "tokenizer") if name != "kind"]
    dropped = [
        key
        for key in (*keys, *IGNORED_BY_KIND.get(kind, ()))
        if _section(earlier, key.split(".")[0]).pop(key.split(".", 1)[1], None) is not None
    ]
    if dropped:
        _log.warning("tokenizer.kind is now %s, so these settings are dropped: %s", kind, ", ".join(dropped))


def _merge(earlier: Layer, later: Layer) -> Layer:
    merged = dict(earlier)
    for key, value in later.items():
        if not isinstance(earlier.get(key), dict):
            merged[key] = value
        elif isinstance(value, dict):
            merged[key] = _merge(earlier[key], value)
        elif value is not None or key == "splits":  # an empty section overrides nothing
            merged[key] = value
    return merged


def _explain(error: ValidationError) -> str:
    problems: dict[str, str] = {}
    for problem in error.errors():
        key = ".".join(str(part) for part in problem["loc"][: 3 if "splits" in problem["loc"] else 2])
        message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if not isinstance(problem["input"], dict) and not key.startswith("runner"):
            message += f" (got {problem['input']!r})"
        problems.setdefault(key, message)
    return "\n".join(f"{key}: {message}" if key else message for key, message in problems.items())
