"""Running a subcommand, whose module is imported only then, and turning its failure into one message."""

import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from malmoi.transforms.errors import MalmoiError

from .parser import parse_arguments
from .startup import quick_imports, tune_memory


class _StoppedError(MalmoiError):
    exit_status = 130
    code = "stopped"


def main() -> NoReturn:
    tune_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):  # configs and JSON are UTF-8, whatever a scheduler's locale is
        sys.stdout.reconfigure(encoding="utf-8")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = execute(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            status = status or 1
    os._exit(status)  # tearing Beam's modules down would take longer than a small job does


def execute(argv: Sequence[str]) -> int:
    """Run one command line, and give its exit status."""
    arguments = parse_arguments(argv)
    from .console import report_error, show_warnings

    show_warnings()
    try:
        module, _, function = arguments.handler.partition(":")
        with quick_imports():
            handler = getattr(import_module(f".commands.{module}", __package__), function)
        return int(handler(arguments) or 0)
    except BrokenPipeError:
        return 1
    except KeyboardInterrupt:
        return report_error(_StoppedError("stopped; nothing half-written was published"), arguments)
    except (MalmoiError, OSError) as error:
        if os.environ.get("MALMOI_DEBUG"):
            logging.getLogger("malmoi").exception("the cause")
        return report_error(error if isinstance(error, MalmoiError) else MalmoiError(str(error)), arguments)
