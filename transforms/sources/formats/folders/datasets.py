"""`format: arrow`: Arrow's own files, and the folders of them that `save_to_disk` of Hugging Face datasets writes."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import pyarrow as pa

from .... import storage
from ....core import rebatch
from ....errors import UserError
from ...files.file_ranges import Scanner
from ...files.input_file import InputFile
from ...files.stream import HashingReader
from ...format import SAMPLE_RECORDS, Sample
from ..arrow import ROWS_READ_AT_ONCE, ArrowFormat, as_records

_STATE, _SPLITS = "state.json", "dataset_dict.json"
_FILE_MAGIC = b"ARROW1"


class Arrow(ArrowFormat):
    description = "Arrow"
    extensions = (".arrow", ".feather")
    seeks = True

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        with _opened(scanner.file) as reader:
            self.scan_table(reader.schema, lambda _: rebatch(reader, ROWS_READ_AT_ONCE), scanner)

    def sample(self, raw: HashingReader, file: InputFile) -> Sample:
        with _opened(file) as reader:
            records = (record for batch in reader for record in as_records(batch[:SAMPLE_RECORDS]))
            return Sample.of_records(list(islice(records, SAMPLE_RECORDS)))


def select_saved(paths: list[str]) -> dict[str, str | None]:
    """These files without those of a saved dataset that hold none of its rows. A `DatasetDict` gives each its split."""
    listed, selected = set(paths), dict[str, str | None].fromkeys(paths)
    for folder in {posixpath.dirname(path) for path in paths if path.endswith(Arrow.extensions[0])}:
        if (state := storage.join(folder, _STATE)) not in listed:
            continue
        try:
            own = [storage.join(folder, each["filename"]) for each in json.loads(storage.read(state))["_data_files"]]
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{state} is not as save_to_disk writes it; name the .arrow files in input.paths") from None
        for path in set(own) - listed:
            raise UserError(f"{path} is missing, and {_STATE} lists it")
        parent, name = posixpath.split(folder)
        splits = storage.join(parent, _SPLITS)
        selected = {
            path: each for path, each in selected.items() if path != splits and posixpath.dirname(path) != folder
        }
        selected |= dict.fromkeys(own, name if splits in listed else None)
    return selected


@contextmanager
def _opened(file: InputFile) -> Iterator[pa.RecordBatchReader]:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    try:
        with file.open(in_order=False) as stream:
            is_stream = stream.read(len(_FILE_MAGIC)) != _FILE_MAGIC
            stream.seek(0)
            if is_stream:
                yield pa.ipc.open_stream(stream, options=options)
            else:
                reader = pa.ipc.open_file(stream, options=options)
                batches = map(reader.get_batch, range(reader.num_record_batches))
                yield pa.RecordBatchReader.from_batches(reader.schema, batches)
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # the disk or the store failed; Arrow's own errors have no number
            raise
        raise UserError(f"{file.path} cannot be read as Arrow with these columns: {error}") from None
