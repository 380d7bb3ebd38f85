"""A config's `runner` section as Beam's flags, and without its secrets."""

import argparse
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from malmoi.transforms.beam import internals
from malmoi.transforms.errors import UserError

_SHOWN = ("runner", "project", "region", "num_workers", "max_num_workers", "machine_type", "environment_type")
_SECRET = re.compile("secret|key|token|password|credential", re.IGNORECASE)
_HIDDEN = "(hidden)"


def redact(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options with their values hidden, but for a few that are known to hold no secret."""
    return {name: value if name in _SHOWN else _HIDDEN for name, value in options.items()}


def scrub(message: str, options: Mapping[str, Any]) -> str:
    """`message` without the options' secrets, and without the user and password of any URL."""
    for secret in sorted(_secrets(options), key=len, reverse=True):
        message = message.replace(secret, _HIDDEN)
    return re.sub(r"(?<=://)[^/\s]+@", "", message)


def as_flags(options: Mapping[str, Any]) -> list[str]:
    return [
        flag
        for name, values in options.items()
        for value in (values if isinstance(values, list) else [values])
        for flag in _flags(name, value)
    ]


def unknown_options(options: Mapping[str, Any]) -> list[str]:
    """The names that Beam would pass over in silence. A malformed value is an error."""
    try:
        unknown = internals.options_parser()[0].parse_known_args(as_flags(options))[1]
    except argparse.ArgumentError as error:
        raise UserError(f"runner: {scrub(str(error), options)}") from None
    return [flag.partition("=")[0] for flag in unknown]


def _flags(name: str, value: Any) -> list[str]:
    if not isinstance(value, bool):
        return [f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"]
    actions = internals.options_parser()[1]
    named = next((action for action in actions if f"--{name}" in action.option_strings), None)
    if named and named.nargs != 0:
        return [f"--{name}={str(value).lower()}"]
    if value:
        return [f"--{name}"]
    # Left out, `use_public_ips: false` would mean the default, which is true.
    opposites = (each for each in actions if named and each.dest == named.dest and each.const is (not named.const))
    return [action.option_strings[0] for action in opposites][:1]


def _secrets(value: Any, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _secrets(each, is_secret or bool(_SECRET.search(str(name))))
    elif isinstance(value, list):
        for each in value:
            yield from _secrets(each, is_secret)
    elif isinstance(value, str | int) and not isinstance(value, bool):
        found = [str(value)] if is_secret else re.findall(r"://[^/:\s]*:([^/\s]+)@", str(value))
        yield from (secret for secret in found if len(secret) > 3)
