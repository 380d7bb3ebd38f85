"""Describing a finished run: its manifest, and the small files that stand beside the shards."""

import datetime
from collections import Counter, defaultdict
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.core import schema_from_hex
from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.core.rows import first_free_number
from malmoi.transforms.core.stats import Excerpt
from malmoi.transforms.functions.function import working_folders
from malmoi.transforms.libraries import library_versions
from malmoi.transforms.sequences.special_tokens import separator_id
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.tokenizers.huggingface import TOKENIZER_JSON, fitted_to_rows
from malmoi.transforms.tokenizers.tokenizer import Tokenizer
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ..config.model import Config
from ..report.card import CARD, render_card
from ..report.croissant import CROISSANT, render_croissant
from ..runners.options import redact
from ..versions.drift import Drift
from ..versions.manifest import FORMAT_VERSION, STATISTICS, Input, Manifest, vocabulary_size_key
from ..versions.statistics import RecordSample, Statistics
from .job import Job
from .layout import Layout
from .plan import Plan
from .results import TOKENS_LISTED
from .write.stage import Written


def make_manifest(job: Job, plan: Plan, layout: Layout, written: Written) -> Manifest:
    """The version's manifest, so far with only the files that workers wrote."""
    config, preprocessor, labels = plan.config, written.row_format.preprocessor, written.row_format.labels
    sequence, padding = preprocessor.sequence, preprocessor.padding(written.vocabularies)
    resolved = {
        "task": config.chosen_task.name,
        "sequence": sequence.model_dump(mode="json"),
        **{
            name: own.model_dump(mode="json") | {"max_length": preprocessor.sequences[name].limit}
            for name, own in config.features.items()
        },
        "runner": redact(job.runner.given),
    }
    segments = {scan.file: draft.number for draft in layout.drafts for scan in draft.scans}
    return Manifest(
        format_version=FORMAT_VERSION if segments and storage.is_remote(config.root) else 1,
        name=config.name,
        version=plan.version_id,
        request=plan.request_id,
        parent=plan.parent.manifest.version if plan.parent else None,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        date=plan.date,
        config=config.model_dump(mode="json") | resolved,
        preprocessor=preprocessor.for_serving(),
        libraries=plan.libraries | library_versions(["apache-beam", "numpy"]),
        inputs=[_describe_input(scan, segments.get(scan.file)) for scan in plan.scans],
        **_vocabulary_sizes(plan, written.vocabularies),
        embedding_size=padding.embedding_size,
        pad_value=padding.value,
        max_length=sequence.limit,
        label_type=labels.type if labels else None,
        label_names=labels.names if labels else None,
        columns={field.name: str(field.type) for field in schema_from_hex(written.columns)},
        arrow_schema=written.columns,
        splits=written.splits,
        warnings=job.warnings,
        requested=plan.requested.as_requested(),
        inherited_labels=plan.inherited_labels,
        files_read=plan.files_read,
        working_folders=working_folders(plan.config.functions),
        missing_values=_missing_values(written),
        is_accepted=plan.accept,
        forgets=bool(config.vocabulary.forget),
        segments=written.segments,
        settings_id=plan.settings_id if segments else None,
        files=sorted(written.files, key=lambda file: file.path),
    )


def _describe_input(scan: Scan, segment: int | None) -> Input:
    file = scan.file
    return Input(
        path=file.path,
        bytes=file.size,
        sha256=scan.sha256,
        split=file.split,
        source=file.source,
        snapshot=file.snapshot,
        segment=segment,
        modified=None if segment is None else file.modified,
    )


def export_tokenizers(config: Config, vocabularies: dict[str, Vocabulary]) -> tuple[dict[str, bytes], list[str]]:
    """The files with which transformers loads each vocabulary, by name; and notes on what they cannot do."""
    files, notes = dict[str, bytes](), list[str]()
    for encoder in config.preprocessor.vocabulary_encoders if config.tokenizes else ():
        export = encoder.tokenizer.export(vocabularies[encoder.name], encoder.cleaner.for_serving())
        files |= {encoder.folder + name: data for name, data in export.files.items()}
        notes += [f"{encoder.folder}{TOKENIZER_JSON} {export.note}"] if export.note else []
    return files, notes


def small_files(
    plan: Plan,
    manifest: Manifest,
    statistics: Statistics,
    vocabularies: dict[str, Vocabulary],
    exported: dict[str, bytes],
    drift: Drift | None,
) -> dict[str, bytes]:
    """The tokenizer's files, the statistics, the report and the cards, by name."""
    from ..report.page import REPORT, render_report  # a run that reuses its version need not load the chart library

    config = plan.config
    return {
        **fitted_to_rows(
            plan.final_tokenizer_files | exported, manifest.columns, _end_token(config, vocabularies[TEXT.name])
        ),
        **{path: data for function in config.functions for path, data in function.files.items()},
        STATISTICS: statistics.model_dump_json().encode(),
        CARD: render_card(manifest),
        CROISSANT: render_croissant(manifest),
        REPORT: render_report(manifest, statistics, vocabularies, drift),
    }


def make_statistics(written: Written, tokenizer: Tokenizer) -> Statistics:
    """`tokenizer` has the settings that can turn tokens back into text."""

    def as_text(excerpt: Excerpt) -> RecordSample:
        texts = [each if isinstance(each, str) else tokenizer.join(each) for each in excerpt.texts]
        return RecordSample(
            split=excerpt.split, file=str(excerpt.file), line=excerpt.line, text=" | ".join(texts)[:400]
        )

    def trimmed(name: str, histogram: Counter[str]) -> Counter[str]:
        return Counter(dict(histogram.most_common(TOKENS_LISTED[name]))) if name in TOKENS_LISTED else histogram

    totals = written.result.totals
    return Statistics(
        histograms={
            split: {name: trimmed(name, histogram) for name, histogram in totals.histograms.get(split, {}).items()}
            for split in written.splits
        },
        row_tokens={split: totals.counts_of(split)["row_tokens"] for split in written.splits},
        reject_reasons=totals.reject_kinds,
        excerpts={name: list(map(as_text, excerpts)) for name, excerpts in totals.excerpts.items()},
        samples={split: written.result.samples.get(split, []) for split in written.splits},
    )


def _vocabulary_sizes(plan: Plan, vocabularies: dict[str, Vocabulary]) -> dict[str, Any]:
    """The manifest's keys for the sizes of its vocabularies, and of its parent's."""
    sizes = {vocabulary_size_key(name): len(each) for name, each in vocabularies.items()}
    if plan.parent:
        for encoder in plan.config.preprocessor.vocabulary_encoders:
            sizes[vocabulary_size_key(encoder.name, in_parent=True)] = len(plan.parent.vocabularies[encoder.name])
    return sizes


def _end_token(config: Config, vocabulary: Vocabulary) -> str | None:
    """The special token with which a causal model learns to stop, unless its tokenizer is a pretrained one."""
    if not (config.chosen_task.is_causal and config.tokenizes) or config.tokenizer.is_pretrained:
        return None
    index = separator_id(config.sequence, vocabulary)
    return vocabulary.spell([index])[0] if index in vocabulary.special_tokens.reserved else None


def _missing_values(written: Written) -> dict[str, int]:
    """The number for a missing value, for each column in which -1 is a real one."""
    schema, taken = schema_from_hex(written.columns), defaultdict(set)
    for name, number in written.taken_numbers:
        taken[name].add(number)
    return {
        name: first_free_number(numbers, schema.field(name).type) for name, numbers in taken.items() if -1 in numbers
    }
