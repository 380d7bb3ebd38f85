"""`malmoi init`."""

from argparse import Namespace

from ..suggesting import suggest_config


def init_command(arguments: Namespace) -> None:
    print(suggest_config(arguments.files, arguments.encoding).rstrip("\n"))
