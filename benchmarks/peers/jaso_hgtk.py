"""Jaso with hgtk and `Counter`."""

from functools import partial

import hgtk

from . import with_counter

if __name__ == "__main__":
    with_counter.run(partial(hgtk.text.decompose, latin_filter=False))
