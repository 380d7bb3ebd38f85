"""A toy sink that holds no ids: a file of cleaned texts, and one of their labels."""

from contextlib import contextmanager

from malmoi.transforms.sinks.sink import Sink


class Plain(Sink):
    takes_records = True

    @contextmanager
    def open(self, create, schema):
        files = {"text": create("txt"), "label": create("labels")}

        def write(records):
            for column, file in files.items():
                file.write("".join(f"{value}\n" for value in records[column].to_pylist()).encode())

        yield write
