"""Making the paths in one layer of settings absolute, and filling in their `{date}`."""

import datetime
import glob
import os
import re
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.settings import IsFunction, IsPath

from .parsing import Layer, section_of
from .sections import FEATURES, SECTIONS

_DATE = re.compile(r"\{date(?::([^{}]*))?\}")
_SHARE = re.compile(r"0?\.\d+|\d+(\.\d+)?[eE]-\d+")
_SWITCHES = {"None": False, "off": False, "no": False, "on": True, "yes": True}
_RUNNER_PATHS = dict.fromkeys(
    ("setup_file", "requirements_file", "flink_job_server_jar", "spark_job_server_jar", "prism_location"), IsPath()
)


def resolve_paths(layer: Layer, base: str, day: datetime.date) -> dict[str, str]:
    """Rewrite the layer's paths in place: fill in `day` for `{date}`, and resolve them against the folder `base`.

    Returns each path that had a `{date}` -> the path as it was written.
    """
    undated = {}

    def resolve(path: Any, is_pattern: bool = False) -> Any:
        if isinstance(path, list) and is_pattern:
            return [resolve(each, is_pattern) for each in path]
        if not isinstance(path, str):
            return path
        dated = _DATE.sub(lambda match: day.strftime(match[1] or "%Y-%m-%d"), path)
        is_glob = is_pattern and glob.has_magic(dated) and not os.path.isfile(storage.absolute(dated, base))
        resolved = storage.absolute(dated, storage.escape(storage.absolute(base)) if is_glob else base)
        if dated != path:
            undated[resolved] = path
        return resolved

    inputs = section_of(layer, "input")
    if "paths" in inputs:
        inputs["paths"] = resolve(inputs["paths"] or [], is_pattern=True)
    for name, source in section_of(inputs, "splits").items():
        is_share = isinstance(source, str) and _SHARE.fullmatch(source)
        inputs["splits"][name] = float(source) if is_share else resolve(source, is_pattern=True)
    if weights := section_of(inputs, "weights"):
        inputs["weights"] = {resolve(str(pattern), is_pattern=True): weight for pattern, weight in weights.items()}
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
