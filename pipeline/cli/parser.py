"""The command's arguments."""

import argparse
import os
import sys
from collections.abc import Sequence
from datetime import date
from typing import Any

_DATASET = "a version's folder, or <output.path>/<name> with an optional @version or @tag"


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """The arguments. `handler` names the subcommand's function, and `runner_options` are those for Beam."""
    ours, runner = _split_runner_options(list(argv))
    return _parser().parse_args(ours, argparse.Namespace(runner_options=runner))


class _PrintVersion(argparse.Action):
    """argparse's own action would look the version up for every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"malmoi {version('malmoi')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("malmoi", description="Raw Korean and English text to training data.")
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print malmoi's version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str, *, json: bool = True, **more: Any) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False, **more)
        sub.set_defaults(handler=f"{module}:{name}_command")
        if json:
            sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub

    def takes_config(sub: argparse.ArgumentParser) -> argparse.ArgumentParser:
        sub.add_argument("configs", nargs="*", metavar="CONFIG.yaml", help="later ones override earlier ones")
        sub.add_argument(
            "--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="override a setting"
        )
        sub.add_argument(
            "--date", type=date.fromisoformat, metavar="YYYY-MM-DD", help="the day to build (default: today in UTC)"
        )
        return sub

    sub = takes_config(command("run", "run", "Build a dataset version.", epilog="Other options go to Beam."))
    sub.add_argument("--workers", type=_positive, metavar="N", help="local workers (default: all cores)")
    sub.add_argument("--dry-run", action="store_true", help="check the config and build the graphs, but run nothing")
    sub.add_argument("--force", action="store_true", help="build again, without the cache, even if nothing changed")
    sub.add_argument("--accept", action="store_true", help="publish in spite of the gates that the config does not set")

    summary = "Build a version again from its manifest, and check that the rows are the same."
    sub = command("reproduce", "run", summary)
    sub.add_argument("dataset", help=_DATASET)
    sub.add_argument("--to", required=True, metavar="PATH", help="the output.path of the new copy")
    sub.add_argument(
        "--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="such as where the input is now"
    )
    sub.add_argument("--workers", type=_positive, metavar="N", help="local workers (default: all cores)")
    sub.add_argument("--trust-code", action="store_true", help="run the functions that are stored in the version")

    sub = command("init", "init", "Print a config that fits these files.", json=False)
    sub.add_argument("files", nargs="+", metavar="FILE")
    sub.add_argument("--encoding", default="utf-8", help="the files' encoding, such as cp949")
    sub = takes_config(command("compare", "compare", "Try the tokenizers side by side on a sample of the corpus."))
    sub.add_argument("--sample", type=_positive, default=20_000, metavar="N", help="records to try (default 20,000)")

    sub = command("inspect", "inspect", "Show a version's summary and its first rows as tokens.")
    sub.add_argument("dataset", help=_DATASET)
    sub.add_argument("--rows", type=_rows, metavar="10:20", help="show these rows instead, whole and as text")
    sub.add_argument("--split", help="the split of those rows (default: train)")
    sub = command("encode", "inspect", "Encode new text exactly as the dataset was.")
    sub.add_argument("dataset", help=_DATASET)
    sub.add_argument("text")
    sub.add_argument("pair", nargs="?")
    sub.add_argument("--trust-code", action="store_true", help="run the functions that are stored in the version")

    command("versions", "versions", "List a dataset's versions.").add_argument("dataset", help="<output.path>/<name>")
    command("verify", "versions", "Check a version's files against its manifest.").add_argument(
        "dataset", help=_DATASET
    )
    sub = command("diff", "versions", "Compare two versions, and say whether a model trained on A can read B.")
    sub.add_argument("a", metavar="A", help=_DATASET)
    sub.add_argument("b", metavar="B")
    sub = command("tag", "versions", "Name a version, which also keeps it from being pruned.")
    sub.add_argument("dataset", help=_DATASET)
    sub.add_argument("tag")
    sub.add_argument("--delete", action="store_true", help="remove the tag")
    sub = command("rollback", "versions", "Make an earlier version the latest again.")
    sub.add_argument("dataset", help="<output.path>/<name>")
    sub.add_argument("version", nargs="?", help="an id or a tag (default: the version that was the latest before)")
    sub = command("prune", "versions", "Delete the versions that are neither tagged nor the latest.")
    sub.add_argument("dataset", help="<output.path>/<name>")
    sub.add_argument("--keep", type=_positive, default=0, metavar="N", help="keep the N newest versions too")
    sub.add_argument("--cache", action="store_true", help="clear the token cache and all that failed runs left too")
    sub.add_argument("--yes", "-y", action="store_true", help="delete without asking")
    sub.add_argument("--dry-run", action="store_true", help="only show what would be deleted")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("expected a whole number above 0")
    return int(text)


def _rows(text: str) -> range:
    """One row's number, or a slice such as `10:20` or `:5`."""
    start, colon, stop = (part.strip() for part in text.partition(":"))
    if (start or stop) and (start + stop).isdecimal():
        first = int(start or 0)
        if rows := range(first, int(stop) if stop else sys.maxsize if colon else first + 1):
            return rows
    raise argparse.ArgumentTypeError("expected a row's number, or START:STOP with the stop behind the start")


def _split_runner_options(argv: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Separate our own arguments, with the configs first, from Beam's options. A repeated option makes a list."""
    if argv[:1] != ["run"]:
        return argv, {}
    flags = ("--help", "--json", "--dry-run", "--force", "--accept")
    with_value = ("--set", "--date", "--workers")
    configs: list[str] = []
    ours: list[str] = []
    runner: dict[str, list[Any]] = {}
    words = argv[1:]
    while words:
        word = words.pop(0)
        if word.startswith("--dry_run"):  # Beam's option of this name does not keep a local run from publishing
            word = "--dry-run"
        name, equals, value = word.partition("=")
        has_value = bool(words) and not equals and not words[0].startswith("--")
        if name in with_value:
            ours += [word, words.pop(0)] if has_value else [word]
        elif name in flags or word == "-h":
            ours.append(word)
        elif not word.startswith("--"):
            is_setting = equals and "--set" in ours and not os.path.exists(word)
            (ours if is_setting else configs).extend(["--set", word] if is_setting else [word])
        else:
            given = (
                words.pop(0) if has_value and not words[0].endswith((".yaml", ".yml")) else value if equals else True
            )
            runner.setdefault(name[2:], []).append(given)
    return ["run", *configs, *ours], {
        name: values[0] if len(values) == 1 else values for name, values in runner.items()
    }
