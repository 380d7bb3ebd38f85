"""Filling in what a config's tokenizer, task and formats imply. This works on its raw sections."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from malmoi.transforms.sinks.sink import SINKS, OutputSettings
from malmoi.transforms.tasks.task import TASKS, implied_task
from malmoi.transforms.tokenizers.tokenizer import TOKENIZERS

from .sections import FEATURES

_OF_LENGTH = ("max_length", "padding", "truncating", "overflow", "stride", "pad_value")


def fill_implied(data: dict[str, Any]) -> None:
    if kind := TOKENIZERS.get(str(data["tokenizer"].get("kind"))):
        for section, defaults in kind.defaults.items():
            data[section] = {**defaults, **data[section]}
    _fill_from_formats(data)
    _fill_from_task(data)
    for feature in FEATURES:
        _share_parent(data, feature)
    sequence = data["sequence"]
    if sequence.get("max_length", 0) is None and sequence.setdefault("padding", "none") in ("pre", "post"):
        sequence["max_length"] = "longest"  # as pad_sequences does with no maxlen


def filters_by_tokens(cleans: Iterable[Mapping[str, Any] | BaseModel | None]) -> bool:
    """Whether any of these `clean` sections judges a record by its tokens."""
    return any(dict(each).get("min_tokens") for each in cleans if isinstance(each, Mapping | BaseModel))


def _fill_from_formats(data: dict[str, Any]) -> None:
    """Leave out the settings that none of the formats has a use for, so that one config serves them all."""
    try:
        output = OutputSettings(formats=data["output"].get("formats", "parquet"))
    except ValidationError:  # which the section will raise again
        return
    sinks = [SINKS[name] for name in output.formats]
    if all(each.takes_records or each.takes_documents for each in sinks):
        data["sequence"] = {key: value for key, value in data["sequence"].items() if key not in _OF_LENGTH}
        data["sequence"]["max_length"] = None
        for feature in FEATURES:
            data[feature].pop("max_length", None)
    if any(each.takes_documents for each in sinks):
        data["sequence"].setdefault("max_length", None)
        is_bare_text = implied_task(data["input"]) == "text" and not any(map(data["input"].get, ("label", "text_pair")))
        if is_bare_text and not data.get("task"):
            data["task"] = "causal_lm"  # so that each document has its end
    if not output.writes_ids and not filters_by_tokens(
        [data["clean"], *(data[each].get("clean") for each in FEATURES)]
    ):
        data["tokenizer"], data["sequence"] = {}, {"max_length": None}
        for section, kept in {"vocabulary": "forget", **dict.fromkeys(FEATURES, "clean")}.items():
            data[section] = {key: value for key, value in data[section].items() if key == kept}


def _fill_from_task(data: dict[str, Any]) -> None:
    """Set what the task implies in a config's raw sections, and refuse what contradicts it."""
    name = str(data["task"]) if str(data.get("task")) in TASKS else implied_task(data["input"])
    task = TASKS[name]
    for section, defaults in task.defaults.items():
        data[section] = {**defaults, **data[section]}
    for section, values in task.required.items():
        for key, value in values.items():
            if data[section].get(key) not in (None, value):
                raise ValueError(f"the task {name} implies {section}.{key}: {str(value).lower()}; remove that key")
            data[section][key] = value
    if (implied := implied_task(data["input"])) not in (name, *task.also_reads):
        keys = " or ".join(f"input.{key}" for key in task.implied_by)
        raise ValueError(
            f"task is {name}, but the input's keys are those of {implied}; remove task"
            + f", or set {keys}" * bool(keys)
        )
    may_inherit_length = data["vocabulary"].get("reuse") or data["vocabulary"].get("extend")
    if task.required.get("sequence", {}).get("overflow") == "window" and not may_inherit_length:
        data["sequence"].setdefault("max_length", task.default_length)


def _share_parent(data: dict[str, Any], feature: str) -> None:
    """A feature's vocabulary follows the text's parent. It may say so again, but not name another."""
    if isinstance(own := data[feature].get("vocabulary"), dict):
        for key in ("reuse", "extend"):
            if own.get(key) not in (None, data["vocabulary"].get(key)):
                raise ValueError(f"{feature}.vocabulary.{key}: both vocabularies have one parent; set vocabulary.{key}")
        if own.get("forget"):
            raise ValueError(f"{feature}.vocabulary.forget: a name goes from both vocabularies; set vocabulary.forget")
        if own.get("max_new_tokens") is not None:
            raise ValueError(f"{feature}.vocabulary.max_new_tokens is not supported; limit it with max_size")
        data[feature]["vocabulary"] = {key: value for key, value in own.items() if key not in ("reuse", "extend")}
