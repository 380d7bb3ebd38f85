"""What `vocabulary.expand` gains on other Korean text, and that English and code keep their ids."""

import argparse
import gzip
import inspect
import tempfile
import time
from pathlib import Path

from transformers import AutoTokenizer

from malmoi.pipeline import run

MODELS = ["HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM3-3B", "google-bert/bert-base-multilingual-cased"]


def first_lines(path: Path, size: int) -> list[str]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as stream:
        return list(filter(str.strip, stream.read(size).decode("utf-8-sig", "ignore").splitlines()[:-1]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("korean", "other_korean", "english"):
        parser.add_argument(name, type=Path, help="a text file, which may be gzipped")
    parser.add_argument("--tokens", type=int, default=8000)
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    held_out = first_lines(arguments.other_korean, 2_000_000)
    unchanged = [*first_lines(arguments.english, 1_000_000), *map(inspect.getsource, (argparse, inspect, tempfile))]
    print("| Tokenizer | Tokens per character before | After | Fraction | English and code | Run, s |")
    print("|---|--:|--:|--:|---|--:|")
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "in.txt").write_text("\n".join(first_lines(arguments.korean, 10_000_000)), "utf-8")
            config = {
                "input": {"paths": f"{folder}/in.txt"},
                "tokenizer": {"kind": "pretrained", "source": model},
                "vocabulary": {"expand": arguments.tokens},
                "sequence": {"max_length": 128},
                "output": {"path": f"{folder}/out"},
            }
            started = time.perf_counter()
            version, seconds = run(config).path, time.perf_counter() - started
            tokenizers = [AutoTokenizer.from_pretrained(each, model_max_length=10**9) for each in (model, version)]
        before, after = (sum(map(len, each(held_out, add_special_tokens=False)["input_ids"])) for each in tokenizers)
        is_same = tokenizers[0](unchanged)["input_ids"] == tokenizers[1](unchanged)["input_ids"]
        characters = sum(map(len, held_out))
        figures = f"{before / characters:.2f} | {after / characters:.2f} | {after / before:.2f}"
        print(f"| {model} | {figures} | {'same ids' if is_same else 'OTHER IDS'} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
