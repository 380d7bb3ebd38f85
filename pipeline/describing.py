"""A finished run -> its manifest, and the small files that describe the version."""

import datetime
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from malmoi.transforms.plumbing.context import library_versions
from malmoi.transforms.reading.labels import Labels
from malmoi.transforms.reading.pieces import Scan
from malmoi.transforms.sequences.padding import Padding
from malmoi.transforms.vocabulary.export import tokenizer_files
from malmoi.transforms.vocabulary.vocabulary import Vocabulary
from malmoi.transforms.writing.shards import Shard

from .cards import cards
from .config import Config
from .identity import deciding_libraries
from .manifest import STATISTICS, Input, Manifest, SplitCounts, Statistics
from .receipts import Arranged, add_counts, add_histograms
from .request import Request
from .runner_options import redact

_AUDIT = {
    "exact": "answers_exact",
    "inside_token": "answers_inside_token",
    "in_no_window": "answers_in_no_window",
    "unanswerable": "questions_without_answer",
    "questions_cut": "questions_cut",
}
_TOKENS_LISTED = 30


@dataclass(frozen=True)
class Outcome:
    """`config` is resolved: its length is a number."""

    config: Config
    vocabulary: Vocabulary
    labels: Labels | None
    arranged: list[Arranged]
    shards: list[Shard]
    in_train: Counter[str]

    @cached_property
    def counts(self) -> dict[str, Counter[str]]:
        return add_counts(self.arranged, self.config.input.split_names)

    @cached_property
    def splits(self) -> dict[str, SplitCounts]:
        return {split: self._split(split, counts) for split, counts in self.counts.items()}

    def _split(self, split: str, counts: Counter[str]) -> SplitCounts:
        audit = {name: counts[key] for name, key in _AUDIT.items()} if self.config.input.format == "squad" else None
        rows = sum(shard.rows for shard in self.shards if shard.split == split)
        return SplitCounts.model_validate(
            {**counts, "rows": rows, "records_in_train": self.in_train[split], "answers": audit}
        )


def describe(
    request: Request, version: str, scans: list[Scan], outcome: Outcome, warnings: list[str]
) -> tuple[Manifest, dict[str, bytes]]:
    """The manifest, listing the workers' files so far; and the files that the driver adds."""
    from .report.page import REPORT, render_report  # a run that reuses its version need not load the chart library

    config, vocabulary, labels = outcome.config, outcome.vocabulary, outcome.labels
    padding = Padding.of(config.sequence, vocabulary)
    schema = pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(outcome.shards[0].columns)))
    manifest = Manifest(
        name=config.name,
        version=version,
        request=request.id(scans),
        parent=request.parent.manifest.version if request.parent else None,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        config=config.model_dump(mode="json", exclude={"runner"}) | {"runner": redact(config.runner)},
        libraries=deciding_libraries(config) | library_versions(["apache-beam", "numpy"]),
        inputs=[Input(path=s.file.path, bytes=s.file.size, sha256=s.sha256, split=s.file.split) for s in scans],
        vocabulary_size=len(vocabulary),
        embedding_size=padding.embedding_size,
        pad_value=padding.value,
        max_length=config.sequence.limit,
        label_type=labels.type if labels else None,
        label_names=labels.names if labels else None,
        columns={field.name: str(field.type) for field in schema},
        arrow_schema=outcome.shards[0].columns,
        splits=outcome.splits,
        warnings=warnings,
        files=[
            *(file for shard in outcome.shards for file in shard.files),
            *(each.rejects for each in outcome.arranged if each.rejects),
        ],
    )
    statistics = _statistics(outcome)
    files = request.tokenizer_files or tokenizer_files(vocabulary, config.tokenizer, config.clean)
    return manifest, {
        **files,
        **cards(manifest),
        STATISTICS: statistics.model_dump_json().encode(),
        REPORT: render_report(manifest, statistics, vocabulary),
    }


def _statistics(outcome: Outcome) -> Statistics:
    histograms = add_histograms(outcome.arranged, list(outcome.splits))
    for of_split in histograms.values():
        for name in {"known", "unknown"}.intersection(of_split):
            of_split[name] = Counter(dict(of_split[name].most_common(_TOKENS_LISTED)))
    return Statistics(
        histograms=histograms,
        row_tokens={split: counts["row_tokens"] for split, counts in outcome.counts.items()},
        reject_reasons=sum((each.reasons for each in outcome.arranged), Counter[str]()),
        samples={
            split: [row for each in outcome.arranged for row in each.samples.get(split, [])][:5] for split in histograms
        },
    )
