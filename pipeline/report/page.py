"""report.html: one page that needs no network and no script, made from what the stages already counted."""

import logging
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.settings import IsPath
from malmoi.transforms.tokenizers.readable import as_text
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ..printable import printable
from ..versions.drift import Drift
from ..versions.huggingface import is_list
from ..versions.manifest import IN_TRAIN, Manifest, SplitCounts
from ..versions.samples import ShownRow, Word, show_row
from ..versions.statistics import Statistics
from . import charts
from .sizes import Coverage, Lengths

REPORT = "report.html"
_log = logging.getLogger(__name__)
_MOST_CLASSES, _LONGEST_TEXT = 24, 40


def render_report(
    manifest: Manifest,
    statistics: Statistics,
    vocabularies: Mapping[str, Vocabulary],
    drift: Drift | None = None,
) -> bytes:
    """A version's report. If that cannot be made, a page that says so: a report must never cost a dataset."""
    try:
        return _render_report(manifest, statistics, vocabularies, drift)
    except Exception as error:
        _log.warning("the report could not be made (%r); the dataset is whole", error)
        return b"<!doctype html><title>malmoi</title><p>The report could not be made. See statistics.json.</p>"


def render_failure(
    name: str,
    failures: Sequence[tuple[str, str, str]],
    examples: Mapping[tuple[str, str], Sequence[Any]],
    splits: Mapping[str, SplitCounts],
    unknown: Mapping[str, Mapping[str, int]],
    drift: Drift | None,
) -> bytes:
    """The page on a run that failed gates, each given as the gate, the split or file, and a message."""
    values = {"failures": failures, "examples": examples, "splits": splits, "unknown": unknown, "drift": drift}
    return _render("failure.html.jinja", name=name, total=SplitCounts.total(splits.values()), **values)


def _render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: files(__package__).joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,
    )
    environment.filters |= {"number": "{:,}".format, "percent": _percent, "visible": _visible, "printable": printable}
    return environment.get_template(template).render(values).lstrip().encode(errors="backslashreplace")


def _chart(draw: Callable[..., Markup], *arguments: Any) -> Markup:
    """A chart, or a line in its place if it cannot be drawn."""
    try:
        return draw(*arguments)
    except Exception as error:
        _log.warning("a chart of the report could not be drawn (%r); the dataset is whole", error)
        return Markup("<p>This chart could not be drawn.</p>")


def _render_report(
    manifest: Manifest, statistics: Statistics, vocabularies: Mapping[str, Vocabulary], drift: Drift | None
) -> bytes:
    histograms = {split: statistics.histograms.get(split, {}) for split in manifest.splits}
    vocabulary = vocabularies[TEXT.name]
    in_windows = manifest.settings.sequence.overflow == "window"
    return _render(
        "page.html.jinja",
        in_train=IN_TRAIN,
        drift=drift,
        chart=_chart,
        manifest=manifest,
        config=manifest.settings,
        statistics=statistics,
        histograms=histograms,
        total=SplitCounts.total(manifest.splits.values()),
        tokenizer=manifest.settings.tokenizer,
        is_trained=bool(vocabulary.special_tokens.trained_by),
        warnings=_without_folders(manifest),
        padding=_padding(manifest, statistics),
        lengths=Lengths.of((each.get("lengths", {}) for each in histograms.values()), in_windows),
        coverage=Coverage.of(vocabulary),
        commonest=lambda counts: [(as_text([token], vocabulary), count) for token, count in counts.most_common(12)],
        labels=dict(_labels(manifest, statistics)),
        samples={
            split: [_sample(show_row(row, manifest, vocabularies), vocabulary) for row in rows]
            for split, rows in statistics.samples.items()
            if rows
        },
        charts=charts,
    )


def _percent(fraction: float) -> str:
    """A fraction as a percentage that is never rounded to 0% or 100%."""
    return f"{fraction:.0%}" if fraction in (0, 1) else "<0.1%" if fraction < 0.001 else f"{min(fraction, 0.999):.1%}"


def _visible(text: str) -> str:
    shown = printable(text[:_LONGEST_TEXT]).replace("\n", "\\n") + "…" * (len(text) > _LONGEST_TEXT)
    return shown if shown.strip() else "␣"


def _without_folders(manifest: Manifest) -> list[str]:
    """The warnings without the folders in their paths, since the report may be passed on."""
    tokenizer = manifest.settings.tokenizer
    paths = [file.path for file in manifest.inputs] + [
        value for key in tokenizer.marked(IsPath) if isinstance(value := getattr(tokenizer, key), str)
    ]
    warnings = manifest.warnings
    for folder in sorted({posixpath.dirname(path) for path in paths} - {""}, key=len, reverse=True):
        warnings = [warning.replace(posixpath.join(folder, ""), "") for warning in warnings]
    return warnings


def _padding(manifest: Manifest, statistics: Statistics) -> float:
    """The fraction of the written positions that hold no token."""
    positions = sum(each.rows for each in manifest.splits.values()) * (manifest.max_length or 0)
    if not positions or manifest.settings.sequence.padding == "none":
        return 0
    kind = manifest.arrow.field(manifest.preprocessor.task.id_columns[0].name).type
    positions *= kind.list_size if is_list(kind.value_type) else 1  # a sequence for each choice
    return 1 - sum(statistics.row_tokens.values()) / positions


def _labels(manifest: Manifest, statistics: Statistics) -> Iterator[tuple[str, Any]]:
    """Each split's classes as (name, records), the rarest of many summed; or a chart, where labels are scores."""
    for split, histograms in statistics.histograms.items():
        if not (counts := histograms.get("labels")):
            continue
        if manifest.label_names:
            classes = [(name, counts[str(index)]) for index, name in enumerate(manifest.label_names)]
        elif manifest.label_type == "int" and len(counts) <= _MOST_CLASSES:
            classes = [(value, counts[value]) for value in sorted(counts, key=int)]
        else:
            yield split, _chart(charts.score_chart, counts)
            continue
        if len(classes) > _MOST_CLASSES:
            classes.sort(key=lambda each: -each[1])
            rest = classes[_MOST_CLASSES - 1 :]
            classes[_MOST_CLASSES - 1 :] = [(f"{len(rest):,} others", sum(count for _, count in rest))]
        yield split, classes


def _sample(row: ShownRow, vocabulary: Vocabulary) -> tuple[str, list[tuple[Word, str]], dict[str, list[Word]]]:
    """A row's label, each word with its style, and the words of each feature."""
    special_tokens, has_trained = vocabulary.special_tokens, any(word.trained is not None for word in row.words)

    def style(place: int, word: Word) -> str:
        if has_trained or not word.ids:
            return "special" if word.trained is None else "trained"
        if (
            word.ids[0] == special_tokens.unknown_id
            or 0 <= word.ids[0] - special_tokens.first_bucket < special_tokens.buckets
        ):
            return "unknown"
        return "special" if word.ids[0] in special_tokens.reserved else f"tint{place % 4}"

    label = "" if row.label is None else f"{row.label:g}" if isinstance(row.label, float) else str(row.label)
    return label, [(word, style(place, word)) for place, word in enumerate(row.words)], row.features
