"""The charts, as inline SVG that the page's style sheet colours. They hold numbers, and never corpus text."""

import math
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import canonicalize

import numpy as np
import pygal
from markupsafe import Markup

from malmoi.transforms.core.arrays import Array

from .sizes import Coverage, Lengths

_BARS, _POINTS, _GAP = 64, 60, 0.08
_LOOK = {"height": 270, "margin": 8, "margin_top": 36, "margin_right": 24, "show_legend": False, "show_dots": False}
_WIDE, _NARROW = 960, 470

Marks = Mapping[str, float]
"""Vertical lines: a caption -> its place on the x axis."""


def length_chart(lengths: Lengths, cut: int | None, is_narrow: bool = False) -> Markup:
    """The axis leaves out the far tail, and a cut so distant that the bars would be squeezed."""
    end = max(lengths.percentile(99.8), lengths.recommended)
    end = math.ceil(1.04 * max(end, cut if cut and cut <= 8 * end else 0))
    width = _round_step(end / _BARS)
    # A bar ends on a multiple of its width, so that one which ends at the cut holds only records that fit.
    heights = np.bincount((np.maximum(lengths.values, 1) - 1) // width, lengths.counts)[: -(-end // width)]
    bars = [(int(count), (bar + _GAP) * width, (bar + 1) * width) for bar, count in enumerate(heights) if count]
    fitting = [bar for bar in bars if not cut or bar[1] < cut]
    marks = {"recommended": lengths.recommended} | ({"max_length": cut} if cut and cut <= end else {})
    return _draw(
        pygal.Histogram,
        [fitting, bars[len(fitting) :]],
        {f"{name} {length:,}": length for name, length in marks.items()},
        width=_NARROW if is_narrow else _WIDE,
        x_title="tokens in a record",
        y_title="records",
        x_labels=_ticks(end, 5 if is_narrow else 10),
        y_labels=_ticks(heights.max(), 4),
    )


def score_chart(histogram: Mapping[str, int]) -> Markup:
    values = np.array(list(map(float, histogram)))
    margin = np.abs(values).max() / 1e6 if np.ptp(values) else abs(values[0]) / 2 or 1  # bins need a width
    span = (values.min() - margin * bool(values.min()), values.max() + margin)
    heights, edges = np.histogram(values, min(len(values), 20), span, weights=list(histogram.values()))
    bars = list(zip(heights.tolist(), (edges[:-1] + _GAP * np.diff(edges)).tolist(), edges[1:].tolist(), strict=True))
    places = [{"value": edge, "label": f"{edge:.3g}"} for edge in np.linspace(edges[0], edges[-1], 6).tolist()]
    y_labels = _ticks(heights.max(), 4)
    return _draw(pygal.Histogram, [bars], {}, x_title="label", y_title="records", x_labels=places, y_labels=y_labels)


def coverage_chart(coverage: Coverage, sizes: Marks, estimate: bool = True) -> Markup:
    fractions = [coverage.counted, coverage.expected] if estimate else [coverage.counted]
    points = (coverage.fixed + _ranks(coverage)).tolist()
    return _draw(
        pygal.XY,
        [[(math.log10(size), fraction(size)) for size in points] for fraction in fractions],
        {f"{name} {size:,}": math.log10(size) for name, size in sizes.items()},
        x_title="vocabulary size",
        y_title="tokens covered",
        x_labels=_powers(max(points[-1], *sizes.values()))[int(math.log10(min(points[0], *sizes.values()))) :],
        y_labels=[{"value": quarter / 4, "label": f"{quarter / 4:.0%}"} for quarter in range(5)],
    )


def rank_chart(coverage: Coverage) -> Markup:
    ranks = _ranks(coverage).tolist()
    return _draw(
        pygal.XY,
        [[(math.log10(rank), math.log10(coverage.count_at(rank))) for rank in ranks]],
        {},
        x_title="rank",
        y_title="times seen",
        x_labels=_powers(ranks[-1]),
        y_labels=_powers(coverage.counts[0]),
    )


def expansion_chart(tokens_per_character: Mapping[int, float]) -> Markup:
    steps = _ticks(10 * max(tokens_per_character.values()), 5)
    return _draw(
        pygal.XY,
        [sorted(tokens_per_character.items())],
        {},
        width=_WIDE,
        x_title="new tokens",
        y_title="tokens per character",
        x_labels=_ticks(max(tokens_per_character), 8),
        y_labels=[{"value": each["value"] / 10, "label": f"{each['value'] / 10:g}"} for each in steps],
    )


def _ranks(coverage: Coverage) -> Array:
    return np.unique(np.geomspace(1, coverage.distinct.sum(), _POINTS).round().astype(int))


def _round_step(least: float) -> int:
    """1, 2, 5, 10, 20, ..."""
    return next(step for power in range(19) for digit in (1, 2, 5) if (step := digit * int(10**power)) >= least)


def _ticks(end: float, most: int) -> list[dict[str, Any]]:
    step = _round_step(end / most)
    return [{"value": value, "label": _short(value)} for value in range(0, math.ceil(end) + step, step)]


def _powers(end: float) -> list[dict[str, Any]]:
    return [{"value": power, "label": _short(10**power)} for power in range(max(math.ceil(math.log10(end)), 1) + 1)]


def _short(number: int) -> str:
    units = ((10**9, "G"), (10**6, "M"), (10**3, "k"))
    return next((f"{number / size:g}{unit}" for size, unit in units if number >= size), str(number))


def _draw(kind: Any, series: list[list[Any]], marks: Marks, width: int = _NARROW, **options: Any) -> Markup:
    class Chart(kind):
        def _draw(self) -> None:
            super()._draw()
            # pygal would add a script even with js=[], and take style sheets from the working directory.
            self.svg.add_scripts = self.svg.add_styles = lambda: None
            self.svg.title.text = f"{self.y_title} by {self.x_title}"
            for line, (caption, place) in enumerate(marks.items()):
                _mark(self, caption, self.view.x(place), -22 + 14 * line)

    chart = Chart(js=[], no_prefix=True, truncate_label=-1, width=width, **_LOOK, **options)
    for values in series:
        chart.add("", values)
    svg = chart.render(is_unicode=True, disable_xml_declaration=True)
    # The canonical form has no comments, one of which holds today's date.
    return Markup(canonicalize(svg, exclude_tags=["{http://www.w3.org/2000/svg}desc"], exclude_attrs=["id"]))


def _mark(chart: Any, caption: str, x: float, y: float) -> None:
    group = chart.svg.node(chart.nodes["overlay"], class_=f"mark {caption.split()[0]}")
    chart.svg.node(group, "path", d=f"M{x:.1f} {y - 9} V{chart.view.height:.1f}")
    is_left = x > chart.view.width / 2
    text = chart.svg.node(group, "text", x=round(x + (-5 if is_left else 5)), y=y, class_="left" * is_left)
    text.text = caption
