"""The program of a child process. It loads a function, and then applies it to each pickled list that it is sent."""

import os
import pickle
import queue
import runpy
import sys
import threading
from typing import IO, Any


def serve() -> None:
    # The pipes move aside, since the function may print, or ask for input.
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(questions, requests), daemon=True).start()

    def answer(value: object) -> None:
        pickle.dump(value, answers)
        answers.flush()

    path, arguments, sys.path[:] = requests.get()
    try:
        function = runpy.run_path(path)["load"](*arguments)
    except BaseException as error:
        answer(f"{type(error).__name__}: {error}")
        return
    answer(None)
    while True:
        answer(list(map(function, requests.get())))


def _listen(questions: IO[bytes], requests: "queue.SimpleQueue[Any]") -> None:
    """Ends the process as soon as the worker is gone, even in the middle of a batch."""
    try:
        while True:
            requests.put(pickle.load(questions))
    finally:
        os._exit(0)


if __name__ == "__main__":
    try:
        serve()
    except BaseException as error:
        print(repr(error), file=sys.stderr, flush=True)
    os._exit(1)  # a JVM's threads would keep the process alive
