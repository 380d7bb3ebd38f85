"""Token labels, sequence to sequence, chat and several labels with transformers and `datasets.map`."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset
from transformers import AutoTokenizer

from . import common, with_datasets
from .common import CLASSES, CORES, LENGTH, TAGS, Array

Batch = dict[str, list[Any]]
TRUNCATED = {"truncation": True, "max_length": LENGTH, "return_attention_mask": False}


def padded_labels(rows: list[list[int]]) -> Array:
    columns = common.pad_rows(rows)
    return np.where(columns["attention_mask"], columns["input_ids"], -100).astype(np.int32)


def tags(batch: Batch, tokenizer: Any) -> dict[str, Array]:
    encoded = tokenizer(batch["tokens"], is_split_into_words=True, return_token_type_ids=False, **TRUNCATED)
    labels = [
        [
            -100 if word in (None, last) else TAGS.index(own[word])
            for word, last in zip(words, [None, *words], strict=False)
        ]
        for own, words in zip(batch["tags"], (each.word_ids for each in encoded.encodings), strict=True)
    ]
    return common.pad_rows(encoded["input_ids"], token_types=True) | {"labels": padded_labels(labels)}


def seq2seq(batch: Batch, tokenizer: Any) -> dict[str, Array]:
    encoded = tokenizer(batch["text"], text_target=batch["summary"], **TRUNCATED)
    return common.pad_rows(encoded["input_ids"]) | {"labels": padded_labels(encoded["labels"])}


def chat(batch: Batch, tokenizer: Any) -> dict[str, Array]:
    """Renders and tokenizes once, and finds the answers by this one template's ids."""
    rows = tokenizer.apply_chat_template(batch["messages"], truncation=True, max_length=4 * LENGTH)["input_ids"]
    columns = common.pad_rows(rows, width=4 * LENGTH)
    ids, end = columns["input_ids"], tokenizer.eos_token_id
    ids[columns["attention_mask"] == 0] = end
    opening = tokenizer.encode("<|im_start|>assistant\n")
    is_start = np.all([np.roll(ids, len(opening) - at, 1) == each for at, each in enumerate(opening)], axis=0)
    starts, ends = (
        np.maximum.accumulate(each * np.arange(4 * LENGTH), 1) for each in (is_start, np.roll(ids == end, 1, 1))
    )
    return columns | {"labels": np.where(starts > ends, ids, -100).astype(np.int32)}


def several(batch: Batch, tokenizer: Any) -> dict[str, Array]:
    labels = np.zeros((len(batch["text"]), CLASSES), np.float32)
    for row, own in enumerate(batch["classes"]):
        labels[row, own] = 1
    ids = tokenizer(batch["text"], return_token_type_ids=False, **TRUNCATED)["input_ids"]
    return common.pad_rows(ids, token_types=True) | {"labels": labels}


if __name__ == "__main__":
    arguments = common.arguments()
    task = {each.__name__: each for each in (tags, seq2seq, chat, several)}[Path(arguments.files[0]).stem]
    loaded = AutoTokenizer.from_pretrained(Path(arguments.tokenizer).parent)

    def to_columns(batch: Batch) -> pa.Table:
        return common.to_table(task(batch, loaded))

    records = Dataset.from_json(arguments.files, cache_dir=str(arguments.output / "cache"))
    options = {"batched": True, "num_proc": CORES, "new_fingerprint": "encoded"}
    with_datasets.write(arguments.output, records.map(to_columns, remove_columns=records.column_names, **options))
