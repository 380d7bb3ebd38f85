"""`malmoi init`."""

import sys
from argparse import Namespace

from ..console import say
from ..suggesting.config import suggest
from ..suggesting.preview import preview


def init_command(arguments: Namespace) -> None:
    suggestion = suggest(arguments.files, arguments.encoding)
    is_open = suggestion.input.get("text", "") is None
    for line in [
        *([] if is_open else preview(suggestion.input, suggestion.task)),
        *(f"note: {note}" for note in suggestion.notes),
    ]:
        say(line, sys.stderr)
    print(suggestion.config.rstrip("\n"))
