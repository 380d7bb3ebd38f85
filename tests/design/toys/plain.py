"""A toy sink that holds no ids: a file of cleaned texts, and one of their labels."""

from contextlib import contextmanager

from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.sinks.sink import Sink


class Plain(Sink):
    needs_text = True

    @contextmanager
    def open(self, create, schema):
        files = {TEXT.cleaned: create("txt"), "labels": create("labels")}

        def write(rows):
            for column, file in files.items():
                file.write("".join(f"{value}\n" for value in rows[column].to_pylist()).encode())

        yield write
