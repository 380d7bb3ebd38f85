"""Describing a finished run: its manifest, and the small files that stand beside the shards."""

import datetime
from collections import Counter, defaultdict

from malmoi.transforms.batches import schema_from_hex
from malmoi.transforms.plumbing import library_versions
from malmoi.transforms.reading import Scan
from malmoi.transforms.sequences import Padding
from malmoi.transforms.vocabulary import Vocabulary

from ..runners import redact
from ..versions import STATISTICS, Drift, Input, Manifest, Statistics, first_free_number
from .identity import deciding_libraries
from .job import Job
from .plan import Plan
from .rows import SAMPLE_ROWS
from .writing import Written

_TOKENS_LISTED = {"known": 30, "unknown": 30, "tokens": 500}


def make_manifest(job: Job, plan: Plan, scans: list[Scan], written: Written) -> Manifest:
    """The version's manifest, so far with only the files that workers wrote."""
    config, sequence, labels = plan.config, written.row_format.sequence, written.row_format.labels
    padding = Padding.of(sequence, written.vocabulary)
    resolved = {
        "task": config.chosen_task.name,
        "sequence": sequence.model_dump(mode="json"),
        "runner": redact(job.runner.given),
    }
    return Manifest(
        name=config.name,
        version=plan.version_id(scans),
        request=plan.request_id(scans),
        parent=plan.parent.manifest.version if plan.parent else None,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        config=config.model_dump(mode="json") | resolved,
        libraries=deciding_libraries(config) | library_versions(["apache-beam", "numpy"]),
        inputs=[Input(path=s.file.path, bytes=s.file.size, sha256=s.sha256, split=s.file.split) for s in scans],
        vocabulary_size=len(written.vocabulary),
        embedding_size=padding.embedding_size,
        pad_value=padding.value,
        max_length=sequence.limit,
        label_type=labels.type if labels else None,
        label_names=labels.names if labels else None,
        columns={field.name: str(field.type) for field in schema_from_hex(written.shards[0].columns)},
        arrow_schema=written.shards[0].columns,
        splits=written.splits,
        warnings=job.warnings,
        requested=plan.requested.as_requested(),
        inherited_labels=plan.parent.labels if plan.parent else None,
        parent_vocabulary_size=len(plan.parent.vocabulary) if plan.parent else None,
        missing_values=_missing_values(written),
        files=[
            *(file for shard in written.shards for file in shard.files),
            *(receipt.rejects for receipt in written.receipts if receipt.rejects),
        ],
    )


def small_files(
    plan: Plan, manifest: Manifest, statistics: Statistics, vocabulary: Vocabulary, drift: Drift | None
) -> dict[str, bytes]:
    """The tokenizer's files, the statistics, the report and the cards, by name."""
    from .. import report  # a run that reuses its version need not load the chart library

    config = plan.config
    return {
        **plan.tokenizer_files,
        **config.tokenizer.entry.export(vocabulary, config.tokenizer, config.clean),
        STATISTICS: statistics.model_dump_json().encode(),
        report.CARD: report.render_card(manifest),
        report.CROISSANT: report.render_croissant(manifest),
        report.REPORT: report.render_report(manifest, statistics, vocabulary, drift),
    }


def make_statistics(written: Written) -> Statistics:
    def trimmed(name: str, histogram: Counter[str]) -> Counter[str]:
        return Counter(dict(histogram.most_common(_TOKENS_LISTED[name]))) if name in _TOKENS_LISTED else histogram

    return Statistics(
        histograms={
            split: {name: trimmed(name, histogram) for name, histogram in histograms.items()}
            for split, histograms in written.histograms.items()
        },
        row_tokens={split: counts["row_tokens"] for split, counts in written.counts.items()},
        reject_reasons=sum((tally.reject_kinds for tally in written.tallies), Counter[str]()),
        samples={
            split: [row for receipt in written.receipts for row in receipt.samples.get(split, [])][:SAMPLE_ROWS]
            for split in written.counts
        },
    )


def _missing_values(written: Written) -> dict[str, int]:
    """The number for a missing value, for each column in which -1 is a real one."""
    taken: dict[str, set[int]] = defaultdict(set)
    for receipt in written.receipts:
        for name, numbers in receipt.taken_numbers.items():
            taken[name].update(numbers)
    schema = schema_from_hex(written.shards[0].columns)
    return {
        name: first_free_number(numbers, schema.field(name).type) for name, numbers in taken.items() if -1 in numbers
    }
