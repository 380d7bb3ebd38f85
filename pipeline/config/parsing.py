"""Reading a config's YAML files and `--set` overrides. Each gives one layer of settings."""

import posixpath
import re
from typing import Any

import yaml

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.settings import IsVerbatim
from malmoi.transforms.sources.fields.parsing import is_template

from .sections import SECTIONS

Layer = dict[str, Any]


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses duplicate keys, and keeps values such as `no`, `007`, `1.10` and dates as text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if keys[index] in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def _only_if(pattern: str, construct: Any) -> Any:
    """A YAML constructor that applies only to values that match the pattern, and leaves others as text."""
    return lambda loader, node: construct(loader, node) if re.fullmatch(pattern, node.value) else node.value


_Loader.add_constructor("tag:yaml.org,2002:bool", _only_if("(?i)true|false", yaml.SafeLoader.construct_yaml_bool))
_Loader.add_constructor("tag:yaml.org,2002:int", _only_if(r"0|-?[1-9]\d*", yaml.SafeLoader.construct_yaml_int))
_Loader.add_constructor(
    "tag:yaml.org,2002:float", _only_if(r"-?\d+\.(0|\d*[1-9])", yaml.SafeLoader.construct_yaml_float)
)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_layer(path: str) -> tuple[Layer, str]:
    """Read a YAML file. Returns its settings, and the folder against which its relative paths resolve."""
    path = storage.absolute(path)
    try:
        layer = yaml.load(storage.read(path), _Loader)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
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


def parse_override(text: str) -> Layer:
    """Parse one `--set section.key=value` into nested settings."""
    key, equals, written = text.partition("=")
    if not equals or not key.strip():
        raise UserError(f"--set {key}: expected key=value, such as sequence.max_length=64")
    value: Any = written
    section, _, name = key.strip().partition(".")
    is_verbatim = section in SECTIONS and name in SECTIONS[section].marked(IsVerbatim)
    is_verbatim |= name.endswith((".where", "sql.query")) or (is_template(written) and not written.startswith("["))
    is_text = is_verbatim and written != "null" and not written.startswith(("'", '"'))
    if not is_text and not written.startswith("{date"):
        try:
            value = yaml.load(written, _Loader)
        except yaml.YAMLError:
            value = written  # such as *.txt
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return dict(value)


def section_of(layer: Layer, name: str) -> Layer:
    """The mapping under this key, or an empty one if there is none."""
    section = layer.get(name)
    return section if isinstance(section, dict) else {}
