"""What the commands print. Text from a corpus, a path or a config is shown as text, never as escapes or markup."""

import json
import logging
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from malmoi.transforms.errors import MalmoiError

from ..printable import CONTROLS, printable


def say(text: object = "", stream: TextIO | None = None) -> None:
    print(printable(text), file=stream or sys.stdout, flush=True)


def say_marked(stretches: Iterable[tuple[str, bool]], between: str = " ") -> None:
    """Print a line in which some stretches are marked by brackets, and on a terminal in green."""
    mark = "\x1b[32m⟦{}⟧\x1b[0m" if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else "⟦{}⟧"
    print(between.join(mark.format(printable(text)) if is_marked else printable(text) for text, is_marked in stretches))


def print_json(value: Any) -> None:
    print(CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], stream: TextIO | None = None) -> None:
    """Print a table, with numbers aligned right. No cell is cut or wrapped, so the output can be searched."""
    from rich.cells import cell_len

    cells = [
        [f"{cell:,}" if type(cell) is int else printable(cell).replace("\n", "\\n") for cell in row] for row in rows
    ]
    lines = [list(header), *cells]
    for column in range(len(header)):
        width = max(cell_len(line[column]) for line in lines)
        is_number = all(re.fullmatch(r"[-+\d,.%]*", row[column]) for row in cells)
        for line in lines:
            space = " " * (width - cell_len(line[column]))
            line[column] = space + line[column] if is_number else line[column] + space
    say("\n".join("  ".join(line).rstrip() for line in lines), stream)


def report_error(error: MalmoiError, arguments: Namespace) -> int:
    """Print why a command failed, and give its exit status."""
    say(f"error: {error}", sys.stderr)
    if getattr(arguments, "json", False):
        of_gates = {key: value for key in ("gates", "report") if (value := getattr(error, key, None))}
        print_json({"error": str(error), "status": error.exit_status, "code": error.code} | of_gates)
    return error.exit_status


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + self.format(record), sys.stderr)


def show_warnings() -> None:
    """Print our log. Libraries' logs are noisy and may hold secrets, so they are shown only with MALMOI_DEBUG."""
    ours = logging.getLogger("malmoi")
    ours.handlers, ours.propagate = [_Messages()], False
    ours.setLevel(logging.INFO)
    logging.getLogger().addHandler(logging.StreamHandler() if os.environ.get("MALMOI_DEBUG") else logging.NullHandler())
    logging.captureWarnings(True)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # such as that PyTorch is absent
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
