"""Question answering with transformers and datasets: windows, offsets and answer positions."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset
from transformers import PreTrainedTokenizerFast

from . import common, with_datasets
from .common import CORES, QA_LENGTH, QA_STRIDE, Array


def read(file: str) -> Dataset:
    return Dataset.from_list(
        [
            {"id": qa["id"], "question": qa["question"], "context": paragraph["context"], "answers": qa["answers"]}
            for article in json.loads(Path(file).read_bytes())["data"]
            for paragraph in article["paragraphs"]
            for qa in paragraph["qas"]
        ]
    )


def answer_tokens(window: Any, answers: list[dict[str, Any]]) -> tuple[int, int]:
    """The first answer's first and last token, or [CLS] if it is not wholly in the window."""
    if not answers:
        return 0, 0
    start, text = answers[0]["answer_start"], answers[0]["text"]
    first = window.char_to_token(start + len(text) - len(text.lstrip()), 1)
    last = window.char_to_token(start + len(text.rstrip()) - 1, 1)
    return (0, 0) if first is None or last is None else (first, last)


def to_columns(batch: dict[str, list[Any]], indices: list[int], tokenizer: Any) -> pa.Table:
    encoded = tokenizer(
        batch["question"],
        batch["context"],
        truncation="only_second",
        max_length=QA_LENGTH,
        stride=QA_STRIDE,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
        return_token_type_ids=True,
        return_attention_mask=False,
    )
    windows, samples = encoded.encodings, encoded["overflow_to_sample_mapping"]
    mask = np.arange(QA_LENGTH) < np.array([len(window) for window in windows])[:, None]

    def padded(rows: Iterable[Iterable[int]], filler: int = 0, shape: tuple[int, ...] = ()) -> Array:
        matrix = np.full(mask.shape + shape, filler, np.int32)
        matrix[mask] = np.fromiter(chain.from_iterable(rows), np.int32).reshape(-1, *shape)
        return matrix

    answers = [batch["answers"][sample] for sample in samples]
    positions = np.array(list(map(answer_tokens, windows, answers)))
    sides = ([-1 if side is None else side for side in window.sequence_ids] for window in windows)
    return common.to_table(
        {
            "input_ids": padded(encoded["input_ids"]),
            "attention_mask": mask.astype(np.int32),
            "token_type_ids": padded(encoded["token_type_ids"]),
            "overflow_to_sample_mapping": np.array(indices)[samples],
            "offset_mapping": padded(chain.from_iterable(encoded["offset_mapping"]), shape=(2,)),
            "start_positions": positions[:, 0],
            "end_positions": positions[:, 1],
            "example_id": np.array(batch["id"], object)[samples],
            "sequence_ids": padded(sides, filler=-1),
        }
    )


if __name__ == "__main__":
    arguments = common.arguments()
    questions = read(arguments.files[0])
    features = questions.map(
        to_columns,
        fn_kwargs={"tokenizer": PreTrainedTokenizerFast(tokenizer_file=arguments.tokenizer)},
        with_indices=True,
        batched=True,
        num_proc=CORES,
        remove_columns=questions.column_names,
        cache_file_name=str(arguments.output / "features.arrow"),
        new_fingerprint="encoded",
    )
    with_datasets.write(arguments.output, features)
