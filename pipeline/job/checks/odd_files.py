"""Refusing a file whose records are all rejected, or all lack their label. A rate over its split would hide it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import to_numpy
from malmoi.transforms.core.columns import FILE
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources import NO_FIELD, Chunk

from ...config import Config
from ..receipts import OddPiece

_FEW_FILES = 0.01
"""Up to this fraction of a split's files may be odd, if each holds one record, and so counts as no more than that."""


def list_odd_pieces(batch: Batch, split: str) -> Iterator[OddPiece]:
    stats, rejects = batch.stats, batch.rejects
    kept = set(np.unique(to_numpy(batch[FILE])).tolist()) if len(rejects) else set()
    for file, first, count in zip(*np.unique(to_numpy(rejects["file"]), True, return_counts=True), strict=True):
        if file not in kept and count >= stats.source_records[file]:
            yield OddPiece(split, batch.sources[file].place, int(count), rejects["reason"][first].as_py()[:300])
    for file in stats.unlabelled_sources:
        yield OddPiece(split, batch.sources[file].place, stats.source_records[file], None)


def refuse_missing_fields(chunks: list[Chunk], odd: list[OddPiece]) -> None:
    """Blame the config rather than the data if no JSON record of a split has a field."""
    lacking = [piece for piece in odd if (piece.reason or "").startswith(NO_FIELD)]
    pieces = Counter(chunk.split for chunk in chunks for _ in chunk.pieces)
    for split, count in Counter(piece.split for piece in lacking).items():
        if count == pieces[split]:
            first = next(piece for piece in lacking if piece.split == split)
            raise UserError(
                f"no record of {split} has the named field; set input.text, or input.records if the records are an "
                f"array under a key\n  {first.place}: the first {first.reason}"
            )


def refuse_odd_files(config: Config, chunks: list[Chunk], odd: list[OddPiece]) -> None:
    """A whole split may lack its labels. A gate that is switched off lets such files through."""
    pieces = Counter((chunk.split, piece.source.place) for chunk in chunks for piece in chunk.pieces)
    files, gates = Counter(split for split, _ in pieces), config.gates
    for gate, is_rejected in (("max_rejected_rate", True), ("max_unlabelled_rate", False)):
        by_file = defaultdict(list)
        for piece in odd if getattr(gates, gate) not in (None, 1) else ():
            if bool(piece.reason) == is_rejected:
                by_file[piece.split, piece.place].append(piece)
        whole = {file: own for file, own in by_file.items() if len(own) == pieces[file]}
        counts = Counter(split for split, _ in whole)
        for (split, place), own in whole.items():
            records = sum(piece.records for piece in own)
            if counts[split] < files[split] and (records > 1 or counts[split] > _FEW_FILES * files[split]):
                lacks = f"lacks its label {', '.join(map(repr, config.input.label_columns))}"
                what = f"is rejected. The first: {own[0].reason}" if is_rejected else lacks
                raise UserError(
                    f"{place}: every record {what}. Mend the file or leave it out, or set gates.{gate}: null to go on"
                )
