"""A progress bar for notebooks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .job import Progress


@contextmanager
def notebook_progress() -> Iterator[Progress | None]:
    """In a notebook's kernel, a bar that needs no widgets and is gone at the end. Elsewhere None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not hasattr(shell, "kernel"):
        yield None
        return
    from IPython.display import display

    def show(stage: str, done: int, total: int) -> None:
        bar = f'<progress value="{done}" max="{total}"></progress> {stage}'
        handle.update({"text/html": bar, "text/plain": f"{stage}: {done / total:.0%}"}, raw=True)

    handle = display({"text/plain": ""}, raw=True, display_id=True)
    try:
        yield show
    finally:
        handle.update({"text/plain": ""}, raw=True)
