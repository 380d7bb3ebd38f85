"""The summary of a version, as `run` and `inspect` show it."""

from collections.abc import Iterator
from typing import TextIO

from ...versions.manifest import Manifest, SplitCounts
from ..console import print_table, say


def print_summary(manifest: Manifest, stream: TextIO) -> None:
    header = ["split", "records", "kept", "filtered", "rejected", "rows", "tokens", "OOV", "truncated"]
    rows = [
        [
            *(split, each.records_read, each.records_kept, each.records_filtered, each.records_rejected),
            *(each.rows, each.tokens, f"{each.oov_rate:.2%}", f"{each.truncated_rate:.2%}"),
        ]
        for split, each in manifest.splits.items()
    ]
    shown = None if manifest.vocabulary_size else header.index("tokens")
    print_table(header[:shown], [row[:shown] for row in rows], stream)
    for line in _vocabularies(manifest) if manifest.vocabulary_size else ():
        say(line, stream)
    if manifest.label_names:
        say(f"classes: {', '.join(manifest.label_names[:20])}{', ...' * (len(manifest.label_names) > 20)}", stream)
    for split, each in manifest.splits.items():
        if each.filtered:
            steps = ", ".join(f"{count:,} by {step}" for step, count in each.filtered.items())
            say(f"filtered from {split}: {steps}", stream)
        if each.quality:
            say(f"quality of {split}: {', '.join(f'{count:,} {rule}' for rule, count in each.quality.items())}", stream)
        if total := sum(each.sources.values()):
            fractions = ", ".join(f"{count / total:.1%} {name}" for name, count in each.sources.items())
            say(f"tokens of {split}: {fractions}", stream)
        if each.source_records:
            counts = ", ".join(f"{count:,} {name}" for name, count in each.source_records.items())
            say(f"records of {split}: {counts}", stream)
        for audit in manifest.settings.audits:
            counts = ", ".join(f"{getattr(each, audit.name)[name]:,} {words}" for name, words in audit.counts.items())
            say(f"{audit.name} of {split}: {counts}", stream)
    if any(each.records_rejected for each in manifest.splits.values()):
        say("rejected records are in rejects/, each with its file, line and reason", stream)
    if manifest.settings.output.filtered and any(each.records_filtered for each in manifest.splits.values()):
        say("filtered records are in filtered/, each with its file, line and step", stream)


def _vocabularies(manifest: Manifest) -> Iterator[str]:
    length = f"{manifest.max_length:,}" if manifest.max_length else "unlimited"
    yield f"vocabulary {manifest.vocabulary_size:,} ({manifest.settings.tokenizer.kind}), length {length}"
    yield from manifest.tokenizer_notes
    for name, own in manifest.settings.features.items():
        length = f"{own.max_length:,}" if own.max_length else "unlimited"
        yield f"{name}: vocabulary {manifest.vocabulary_size_of(name):,}, length {length}"
    if manifest.settings.vocabulary.extend and manifest.parent_vocabulary_size:
        new = manifest.vocabulary_size - manifest.parent_vocabulary_size
        fraction = SplitCounts.total(manifest.splits.values()).unknown_to_parent_rate
        yield f"{new:,} new ids; the parent {manifest.parent} did not know {fraction:.2%} of the tokens"
