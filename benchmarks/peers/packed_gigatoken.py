"""Packed rows in a bare loop on gigatoken, which reads the files and uses every core by itself."""

from concurrent.futures import ThreadPoolExecutor

import awkward as ak
import gigatoken
import numpy as np

from . import common
from .common import PACKED_LENGTH, Array


def write(index: int, ids: Array) -> None:
    """A shard with malmoi's columns."""
    rows = ids.reshape(-1, PACKED_LENGTH)
    documents = np.zeros_like(rows)
    np.cumsum(rows[:, :-1] == end_of_text, axis=1, out=documents[:, 1:])
    columns = {"input_ids": rows, "attention_mask": np.ones_like(rows), "document_ids": documents}
    common.write_shard(arguments.output, index, columns)


if __name__ == "__main__":
    arguments = common.arguments()
    tokenizer, left = gigatoken.Tokenizer(arguments.tokenizer), np.empty(0, np.int32)
    [end_of_text] = tokenizer.encode(common.end_token(arguments.tokenizer))
    with ThreadPoolExecutor(common.CORES) as pool:
        for index, file in enumerate(arguments.files):
            texts = tokenizer.encode_files(gigatoken.TextFileSource([file], "\n"))
            flat = ak.to_numpy(ak.flatten(texts)).astype(np.int32)
            ids = np.concatenate([left, np.insert(flat, np.cumsum(ak.to_numpy(ak.num(texts))), end_of_text)])
            whole = len(ids) - len(ids) % PACKED_LENGTH
            pool.submit(write, index, ids[:whole])
            left = ids[whole:]
    common.write_shard(arguments.output, len(arguments.files), common.pad(left, np.array([len(left)]), PACKED_LENGTH))
