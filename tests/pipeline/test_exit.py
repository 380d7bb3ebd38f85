"""A script that has read Parquet ends cleanly. Arrow's pool threads can abort it, so none may start."""

import subprocess
import sys

from support import build

READ_ALL = """
import sys, psutil
from malmoi.pipeline import Dataset
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.formats import parquet

before = psutil.Process().num_threads()
dataset = Dataset.open(sys.argv[1])
dataset.encoder()
dataset.table()
list(parquet.read_rows(InputFile(dataset.files()[0], "", 0, 0, "train", "parquet")))
print(psutil.Process().num_threads() - before)
"""


def test_reading_parquet_starts_no_thread(tmp_path):
    built = build(tmp_path, {"a.txt": "비가 온다\nit rains\n"})
    done = subprocess.run([sys.executable, "-c", READ_ALL, built.path], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout.strip()) == (0, "0"), done.stderr
