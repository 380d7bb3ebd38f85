"""The token cache: a file for each chunk, with its tokenized batch as Arrow and then a CRC-32 of that."""

import zlib
from dataclasses import dataclass, replace

import pyarrow as pa

from malmoi.transforms import storage
from malmoi.transforms.core import CHUNK_BYTES, Batch
from malmoi.transforms.functions.function import working_folders
from malmoi.transforms.functions.read_files import are_unchanged
from malmoi.transforms.sources.columns import place_columns
from malmoi.transforms.sources.files.file_ranges import Chunk
from malmoi.transforms.sources.source import Source
from malmoi.transforms.sources.weights import weight_of

from ...versions.identity import describe_tokenizing, digest
from ..plan import Plan


@dataclass(frozen=True)
class TokenCache:
    folder: str
    settings_hash: str
    """A hash of everything but the text that decides the tokens."""
    has_offsets: bool
    has_fingerprints: bool
    has_texts: bool
    source: Source

    @classmethod
    def of(cls, plan: Plan, folder: str) -> "TokenCache":
        """The cache for a plan. For a slow tokenizer it stores offsets and fingerprints unasked, to spare a rerun."""
        config = plan.config
        can_have_offsets = all(step.keeps_offsets for step in config.preprocessor.encoder.cleaner.steps)
        has_offsets = config.preprocessor.needs_offsets or (can_have_offsets and config.tokenizer.caches_offsets)
        has_fingerprints = config.comparison.by_fingerprints or plan.chunk_bytes < CHUNK_BYTES
        has_texts = bool(config.output.formats_with_text)
        described = describe_tokenizing(config, plan.tokenizer_files)
        settings_hash = digest(
            [described, has_offsets, has_fingerprints, has_texts, *working_folders(config.functions)]
        )
        return cls(folder, settings_hash, has_offsets, has_fingerprints, has_texts, config.source)

    def store(self, batch: Batch) -> None:
        """Store a chunk's batch, without its place and its files' names, which may differ in a later run."""
        data = replace(batch, order=0, locations=(), cache_file="").serialize()
        with storage.create(batch.cache_file) as stream:
            stream.write(data)
            stream.write(zlib.crc32(data).to_bytes(4))

    def load(self, chunk: Chunk) -> Batch | None:
        """A chunk's batch; None if its file is missing or damaged, or a file that a function read has changed."""
        try:
            data = memoryview(storage.read_buffer(self.path(chunk)))
        except FileNotFoundError:
            return None
        if len(data) <= 4 or zlib.crc32(data[:-4]).to_bytes(4) != bytes(data[-4:]):
            return None
        batch = Batch.deserialize(pa.py_buffer(data[:-4]))
        if not are_unchanged(batch.stats.files_read):
            return None
        return replace(
            batch,
            is_cached=True,
            order=chunk.order,
            locations=tuple(file_range.location for file_range in chunk.file_ranges),
        )

    def path(self, chunk: Chunk) -> str:
        file_ranges = [
            (
                file_range.sha256,
                file_range.parser,
                file_range.layout,
                place_columns(self.source, path),
                weight_of(self.source, path),
            )
            for file_range in chunk.file_ranges
            for path in [file_range.location.path]
        ]
        return storage.join(self.folder, f"{digest([self.settings_hash, chunk.split, file_ranges])[:32]}.tokens")
