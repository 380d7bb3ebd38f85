from dataclasses import dataclass

import pytest

from malmoi.transforms.core import CHUNK_BYTES, list_rejects
from malmoi.transforms.sources.files.finding import find_files
from malmoi.transforms.sources.files.scanning import check_scans, plan_chunks
from malmoi.transforms.sources.records import read_chunk, scan_part
from malmoi.transforms.sources.settings import InputSettings
from support import write_files


@dataclass
class Reading:
    """Lines count from the top of the file; a reject is (line, reason, raw)."""

    batches: list
    rejects: list
    warnings: list
    lines: list

    def __getitem__(self, name):
        return [value for batch in self.batches for value in batch[name].to_pylist()]

    def count(self, name):
        return sum(counts[name] for batch in self.batches for counts in batch.stats.counts.values())


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Write some files and read them. They are the input, unless the settings name other files."""
    monkeypatch.chdir(tmp_path)

    def read(files, chunk_bytes=CHUNK_BYTES, **given):
        write_files(tmp_path, files)
        settings = InputSettings(
            **given if {"paths", "splits"} & set(given) else given | {"paths": list(files)}
        ).to_source()
        scans = [scan_part(file, settings, str(tmp_path / ".spool"), chunk_bytes) for file in find_files(settings)]
        check_scans(scans, settings)
        batches = [read_chunk(chunk, settings) for chunk in plan_chunks(scans, settings, chunk_bytes)]
        reading = Reading(batches, [], [warning for scan in scans for warning in scan.warnings], [])
        for batch in batches:
            batch.rows.validate(full=True)
            first = [location.first_line for location in batch.locations]
            places = zip(batch["_file"].to_pylist(), batch["_line"].to_pylist(), strict=True)
            reading.lines += [first[file] + line for file, line in places]
            reading.rejects += [(each["line"], each["reason"], each["raw"]) for each in list_rejects(batch)]
        return reading

    return read
