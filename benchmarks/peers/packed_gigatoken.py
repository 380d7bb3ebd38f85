"""Packed rows in a bare loop on gigatoken, which reads the files and uses every core by itself."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import gigatoken
import numpy as np

from . import common
from .common import PACKED_LENGTH, Array


def encode(tokenizer: gigatoken.Tokenizer, file: str, end_of_text: int) -> Array:
    """The ids of a file's lines, each with the end of text behind it."""
    texts = tokenizer.encode_files(gigatoken.TextFileSource([file], "\n"))
    flat = ak.to_numpy(ak.flatten(texts)).astype(np.int32)
    return np.insert(flat, np.cumsum(ak.to_numpy(ak.num(texts))), end_of_text)


def write(output: Path, index: int, ids: Array, end_of_text: int) -> None:
    """A shard with malmoi's columns."""
    rows = ids.reshape(-1, PACKED_LENGTH)
    documents = np.zeros_like(rows)
    np.cumsum(rows[:, :-1] == end_of_text, axis=1, out=documents[:, 1:])
    columns = {"input_ids": rows, "attention_mask": np.ones_like(rows), "document_ids": documents}
    common.write_shard(output, index, columns)


def pack(output: Path, files: Iterable[Array], write_shard: Callable[[int, Array], object]) -> None:
    """Hand each file's whole rows to `write_shard`, and write the last row, padded."""
    left, index = np.empty(0, np.int32), 0
    for index, own in enumerate(files, 1):
        ids = np.concatenate([left, own])
        whole = len(ids) - len(ids) % PACKED_LENGTH
        write_shard(index - 1, ids[:whole])
        left = ids[whole:]
    common.write_shard(output, index, common.pad(left, np.array([len(left)]), PACKED_LENGTH))


if __name__ == "__main__":
    arguments = common.arguments()
    output, tokenizer = arguments.output, gigatoken.Tokenizer(arguments.tokenizer)
    [end] = tokenizer.encode(common.end_token(arguments.tokenizer))
    with ThreadPoolExecutor(common.CORES) as pool:
        files = (encode(tokenizer, file, end) for file in arguments.files)
        pack(output, files, lambda index, ids: pool.submit(write, output, index, ids, end))
