"""Score a trained model on malmoi's shards as they are, and on transformers' own preprocessing of the same file.

    python benchmarks/check_question_answering.py xquad.en.json

Needs torch. Exits with 1 if the two give any question different answers.
"""

import argparse
import json
import re
import string
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

CONFIG = Path(__file__).resolve().parent.parent / "run_configs" / "question_answering.yaml"
MODEL = "distilbert/distilbert-base-cased-distilled-squad"
LONGEST_ANSWER = 30

Row = dict[str, Any]
Model = Callable[[tuple[int, ...]], tuple[np.ndarray, np.ndarray]]


def malmoi_rows(path: Path, model: str) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "malmoi.pipeline", "run", str(CONFIG), "--json"]
        for setting in (f"input.paths={path}", f"tokenizer.source={model}", f"output.path={folder}"):
            command += ["--set", setting]
        version = Path(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["path"])
        return [row for shard in sorted(version.glob("parquet/*")) for row in pq.read_table(shard).to_pylist()]


def transformers_rows(questions: list[Row], model: str) -> Iterator[Row]:
    encoded = AutoTokenizer.from_pretrained(model)(
        [question["question"].lstrip() for question in questions],
        [question["context"] for question in questions],
        truncation="only_second",
        max_length=384,
        stride=128,
        padding="max_length",
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    for row, sample in enumerate(encoded["overflow_to_sample_mapping"]):
        yield {name: column[row] for name, column in encoded.items()} | {
            "sequence_ids": encoded.sequence_ids(row),
            "example_id": questions[sample]["id"],
            "context": questions[sample]["context"],
        }


def load_model(name: str) -> Model:
    """Ids -> start and end logits. A row that both sides have is run once."""
    network = AutoModelForQuestionAnswering.from_pretrained(name).eval()

    @cache
    def logits(ids: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        with torch.inference_mode():
            output = network(input_ids=torch.tensor([ids]))
        return output.start_logits[0].numpy(), output.end_logits[0].numpy()

    return logits


def predict(rows: Iterable[Row], model: Model) -> dict[str, str]:
    """Each question's best span of context, over all its windows."""
    best: dict[str, tuple[float, str]] = {}
    for row in rows:
        visible = np.flatnonzero(row["attention_mask"])  # padding would only cost time
        starts, ends = model(tuple(row["input_ids"][position] for position in visible))
        in_context = np.array([row["sequence_ids"][position] == 1 for position in visible])
        allowed = np.tril(np.triu(np.outer(in_context, in_context)), LONGEST_ANSWER - 1)
        scores = np.where(allowed, starts[:, None] + ends, -np.inf)
        first, last = visible[list(np.unravel_index(scores.argmax(), scores.shape))]
        found = float(scores.max()), row["context"][row["offset_mapping"][first][0] : row["offset_mapping"][last][1]]
        best[row["example_id"]] = max(found, best.get(row["example_id"], found))
    return {identifier: text for identifier, (_, text) in best.items()}


def score(predictions: dict[str, str], questions: list[Row]) -> tuple[float, float]:
    """SQuAD's exact match and F1, in percent."""
    exact = f1 = 0.0
    for question in questions:
        guess = words_of(predictions.get(question["id"], ""))
        answers = [words_of(answer["text"]) for answer in question["answers"]]
        exact += guess in answers
        f1 += max((overlap(guess, answer) for answer in answers), default=0)
    return 100 * exact / len(questions), 100 * f1 / len(questions)


def words_of(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(str.maketrans("", "", string.punctuation))).split()


def overlap(guess: list[str], answer: list[str]) -> float:
    return 2 * (Counter(guess) & Counter(answer)).total() / (len(guess) + len(answer) or 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="questions in SQuAD 1.1's layout")
    path = parser.parse_args().file.resolve()
    questions = [
        question | {"context": paragraph["context"]}
        for article in json.loads(path.read_text("utf-8"))["data"]
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]
    sides = {"malmoi": malmoi_rows(path, MODEL), "transformers": list(transformers_rows(questions, MODEL))}
    model = load_model(MODEL)
    ours, theirs = predictions = [predict(rows, model) for rows in sides.values()]
    for (name, rows), predicted in zip(sides.items(), predictions, strict=True):
        exact, f1 = score(predicted, questions)
        print(f"{name:<12} {len(rows):,} rows  exact match {exact:.2f}  F1 {f1:.2f}")
    differing = sum(ours.get(identifier) != text for identifier, text in theirs.items())
    print(f"{differing:,} of {len(questions):,} questions got different answers")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())
