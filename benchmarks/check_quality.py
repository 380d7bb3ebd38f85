"""Compare `clean.quality` with datatrove's filters, and time both together with their near duplicates.

The Korean documents are WikiExtractor's articles. The English ones are cut from a book and from SQuAD's contexts, and
half of them are then spoilt in some way, each to a random degree.
"""

import argparse
import gzip
import json
import random
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from malmoi.pipeline import Dataset, run
from measuring import measure
from peers.common import CORES

HERE = Path(__file__).resolve().parent


def english_documents(book: Path, squad: Path) -> Iterator[str]:
    draw = random.Random(0)
    paragraphs = [" ".join(each.split()) for each in book.read_text("utf-8-sig").split("\n\n") if each.strip()]
    paragraphs += [
        each["context"] for article in json.loads(squad.read_bytes())["data"] for each in article["paragraphs"]
    ]
    spoilers: list[Callable[[str, float], str]] = [
        lambda text, degree: text[: int(600 * degree)],
        lambda text, degree: text + "\n" + text[: int(len(text) * degree / 2)],
        lambda text, degree: text + " click here now" * int(60 * degree),
        lambda text, degree: re.sub(r"\b(?=\w)", lambda _: "#" * (draw.random() < degree / 4), text),
        lambda text, degree: re.sub(" ", lambda _: "\n" if draw.random() < degree / 3 else " ", text),
        lambda text, degree: re.sub(r"\w+", lambda word: "2024" if draw.random() < degree / 4 else word[0], text),
        lambda text, degree: re.sub(
            r"(?m)\W*$", lambda end: "..." if draw.random() < degree else end[0], text, count=50
        ),
        lambda text, degree: re.sub("(?m)^", "- ", text),
    ]
    for _ in range(4000):
        start = len(paragraphs) - draw.randint(1, draw.choice([240, len(paragraphs)]))  # the contexts come last
        text = "\n".join(paragraphs[start : start + draw.randint(2, 8)])
        yield draw.choice(spoilers)(text, draw.random()) if draw.random() < 0.5 else text


def articles(path: Path) -> list[str]:
    text = gzip.decompress(path.read_bytes()).decode()
    return [each.strip() for each in re.findall(r"^<doc .*?\n(.*?)^</doc>", text, re.DOTALL | re.MULTILINE)]


def check(documents: list[str], language: str, python: str, folder: Path) -> None:
    (corpus := folder / "corpus").mkdir()
    records = [
        json.dumps({"id": str(number), "text": text}, ensure_ascii=False) for number, text in enumerate(documents)
    ]
    for part in range(CORES):
        (corpus / f"{part}.jsonl").write_text("\n".join(records[part::CORES]), "utf-8")
    theirs = measure([python, "-m", "peers.with_datatrove", str(folder / "theirs"), str(corpus), language], HERE, 12e9)
    settings = [f"input.paths={corpus}", f"clean.quality={language}", "clean.near_duplicates=0.8", "output.path=timed"]
    ours = measure([sys.executable, "-m", "malmoi.pipeline", "run", "--set", *settings], folder, 12e9)
    if error := ours.error or theirs.error:
        sys.exit(error)

    config = {
        "input": {"paths": corpus, "keep": "id"},
        "clean": {"quality": language},
        "output": {"path": folder / "ours"},
    }
    we_keep = set(Dataset.open(run(config).path).table()["id"].to_pylist())
    they_keep = {
        json.loads(line)["id"] for file in folder.glob("theirs/kept/*") for line in file.read_bytes().splitlines()
    }
    print(
        f"{language}: {len(documents):,} documents, {sum(map(len, map(str.encode, documents))) / 1e6:.1f} MB. "
        f"malmoi keeps {len(we_keep):,} and datatrove {len(they_keep):,}; they agree on "
        f"{1 - len(we_keep ^ they_keep) / len(documents):.1%}. With near duplicates, malmoi takes {ours.seconds:.1f} s "
        f"and {ours.peak_bytes / 1e9:.2f} GB, "
        f"and datatrove {theirs.seconds:.1f} s and {theirs.peak_bytes / 1e9:.2f} GB."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has datatrove, spacy, kiwipiepy, xxhash and orjson")
    for name in ("book", "squad", "wiki"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    for language, documents in (
        ("en", list(english_documents(options.book, options.squad))),
        ("ko", articles(options.wiki)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            check(documents, language, options.python, Path(folder))


if __name__ == "__main__":
    main()
