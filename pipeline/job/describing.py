"""Describing a finished run: its manifest, and the small files that stand beside the shards."""

import datetime
from collections import Counter

from malmoi.transforms.batches import schema_from_hex
from malmoi.transforms.plumbing import library_versions
from malmoi.transforms.reading import Scan
from malmoi.transforms.sequences import Padding

from ..runners import redact
from ..versions import STATISTICS, Input, Manifest, Statistics
from .identity import deciding_libraries
from .job import Job
from .plan import Plan
from .rows import SAMPLE_ROWS
from .writing import Written

_TOKENS_LISTED = 30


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
        files=[
            *(file for shard in written.shards for file in shard.files),
            *(receipt.rejects for receipt in written.receipts if receipt.rejects),
        ],
    )


def small_files(plan: Plan, manifest: Manifest, written: Written) -> dict[str, bytes]:
    """The tokenizer's files, the statistics, the report and the cards, by name."""
    from .. import report  # a run that reuses its version need not load the chart library

    config, vocabulary, statistics = plan.config, written.vocabulary, _statistics(written)
    return {
        **plan.tokenizer_files,
        **config.tokenizer.entry.export(vocabulary, config.tokenizer, config.clean),
        STATISTICS: statistics.model_dump_json().encode(),
        report.CARD: report.render_card(manifest),
        report.CROISSANT: report.render_croissant(manifest),
        report.REPORT: report.render_report(manifest, statistics, vocabulary),
    }


def _statistics(written: Written) -> Statistics:
    def trimmed(name: str, histogram: Counter[str]) -> Counter[str]:
        return Counter(dict(histogram.most_common(_TOKENS_LISTED))) if name in ("known", "unknown") else histogram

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
