"""Analyzers run in processes of their own, one for each worker thread.

MeCab holds the GIL, and a JVM takes over its process's signals and cannot be forked. Apart, they run on all cores
beside Beam's threads, and a crash is an error at once rather than a hang.
"""

import atexit
import os
import pickle
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress

import pyarrow as pa

from ...errors import MalmoiError, UserError
from . import analyzers


class _Process:
    def __init__(self, name: str, tags: bool) -> None:
        if name != "mecab":
            require_java(name)
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self._process = subprocess.Popen(
            [sys.executable, "-P", analyzers.__file__, name, str(tags)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is the worker's to handle
        )

    def analyze(self, texts: list[str]) -> list[bytes]:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(texts, self._process.stdin)
            self._process.stdin.flush()
            analyses: list[bytes] = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._log.seek(0)
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise MalmoiError(f"the {self._name} process died (status {self.close()}) {last_words}".strip()) from None
        return analyses

    def close(self) -> int:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()
        self._log.close()
        return self._process.wait()


_idle: dict[tuple[int, str, bool], list[_Process]] = defaultdict(list)


def analyze(texts: pa.StringArray, name: str, tags: bool) -> pa.StringArray:
    """Each text's morphemes, with a tab behind each."""
    if not len(texts):
        return texts
    idle = _idle[os.getpid(), name, tags]
    try:
        process = idle.pop()
    except IndexError:
        process = _Process(name, tags)
    analyses = process.analyze(texts.to_pylist())
    idle.append(process)
    return pa.array(analyses, pa.binary()).view(pa.string())


@atexit.register
def close_analyzers() -> None:
    """End the analyzer processes that are not at work."""
    for (owner, _, _), idle in list(_idle.items()):
        while owner == os.getpid() and idle:
            idle.pop().close()


def require_java(name: str) -> None:
    import jpype

    try:
        jpype.getDefaultJVMPath()
    except (jpype.JVMNotFoundException, jpype.JVMNotSupportedException, OSError):
        raise UserError(
            f"the analyzer {name} needs Java, and none was found; install a Java runtime and set JAVA_HOME, "
            "or use tokenizer.analyzer: mecab, which needs nothing"
        ) from None
