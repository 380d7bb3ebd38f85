"""The steps that substitute the matches of regular expressions, and keep the way back to the original text."""

import html
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, BeforeValidator

from ...core import Batch
from ...core.arrays import Array, to_numpy
from ...core.columns import TOKEN_SEPARATOR
from ...core.strings import rewrite
from ...settings import Regex
from ..alignment import Stretch, retrace
from ..oniguruma import replacing, translate
from ..step import CleaningStep, NoNormalizerError, Normalizer

# One pass finds them all, so that `&lt;b&gt;` becomes text and not a tag. A tag is ASCII but for its
# values, and its name is in one case: <신과함께> and <The Host> are titles.
_MARKUP = re.compile(
    r"""<(?P<code>script|style)\b[^<>]*>(?:(?!<(?P=code)\b).)*?</(?P=code)\s*>
    | <!--(?:(?!<!--).)*?--> | <[!?][a-z][^<>]*>
    | </?(?P<tag>(?-i:[a-z][-a-zA-Z0-9:]*|[A-Z][-A-Z0-9:]*))
      (?:\s(?:(?<==)[^<>\s"']+|[^<>"'\x80-\U0010ffff]|"[^"<]*"|'[^'<]*'|["'])*+|/)?>
    | &(?:\#[0-9]{1,7}|\#x[0-9a-f]{1,6}|[a-z][a-z0-9]{1,30});""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL | re.ASCII,
)
_BREAKS_LINE = re.compile("br|p|div|li|tr|h[1-6r]|[ou]l|d[dt]|table|title|section|article|header|footer|blockquote|pre")
Replacement = str | Callable[[re.Match[str]], str]

_TEMPLATE_PIECE = re.compile(r"\\[0-7]{3}|\\0[0-7]?|\\g<(\w+)>|\\([1-9]\d?)|\\.|[^\\]+", re.DOTALL)


def _as_pairs(value: Any) -> Any:
    if isinstance(value, dict):
        return list(value.items())
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value or ()):
        raise ValueError("expected a list of pairs, as in [['[^가-힣 ]', '']]")
    return value or ()


def _check_replacement(pair: tuple[str, str]) -> tuple[str, str]:
    try:
        re.sub(*pair, "")
    except (re.error, IndexError) as error:
        raise ValueError(f"the replacement does not fit its regular expression: {error}") from None
    return pair


class Replace(CleaningStep):
    """Regular expressions and their replacements, as `re.sub` takes them."""

    replace: Annotated[
        tuple[Annotated[tuple[Regex, str], AfterValidator(_check_replacement)], ...], BeforeValidator(_as_pairs)
    ] = ()

    changes_ids = respells_tokens = True

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        for pattern, replacement in self.replace:
            batch = _substitute(batch, re.compile(pattern), replacement, offsets)
        return batch

    def serve_text(self, text: str) -> str:
        for pattern, replacement in self.replace:
            text = _substituted(re.compile(pattern), replacement, text)
        return text

    def as_normalizers(self) -> list[Normalizer]:
        if any(group is not None for _, replacement in self.replace for group, _ in _template(replacement)):
            raise NoNormalizerError("a replacement copies a group")
        return [replacing(translate(pattern), re.sub("", replacement, "")) for pattern, replacement in self.replace]


class StripHtml(CleaningStep):
    """Tags go, and entities become their characters."""

    strip_html: bool = False

    changes_ids = respells_tokens = True

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        return _substitute(
            batch, _MARKUP, _as_text, offsets, lambda texts: to_numpy(pc.match_substring_regex(texts, "[<&]"))
        )

    def serve_text(self, text: str) -> str:
        return _substituted(_MARKUP, _as_text, text)


def _as_text(match: re.Match[str]) -> str:
    """Blocks and cells stay apart, by a line break or a space, except at the text's two ends."""
    if match[0].startswith("&"):
        return html.unescape(match[0])
    tag = (match["tag"] or "").lower()
    is_inside = match.start() > 0 and match.end() < len(match.string)
    return ("\n" if _BREAKS_LINE.fullmatch(tag) else " " if tag in ("td", "th") else "") * is_inside


def _substitute(
    batch: Batch,
    pattern: re.Pattern[str],
    replacement: Replacement,
    offsets: bool,
    candidates: Callable[[pa.StringArray], Array] | None = None,
) -> Batch:
    """`pattern.sub` on each text, or on each token where those were given.

    `candidates` may tell, more quickly, whether each text could match at all.
    """
    change = partial(_substituted, pattern, replacement)
    for field in batch.text_fields("text"):
        texts = batch[field.text]
        changed = rewrite(texts, np.flatnonzero(candidates(texts)) if candidates else np.arange(len(texts)), change)
        columns = {field.text: changed}
        if offsets and changed is not texts:
            rows = np.flatnonzero(to_numpy(pc.not_equal(texts, changed)))
            stretches = map(list, map(partial(_stretches, pattern, replacement), texts.take(rows).to_pylist()))
            columns[field.origins] = retrace(texts, batch.get(field.origins), rows, stretches)
        batch = batch.with_columns(columns)
    return batch


def _substituted(pattern: re.Pattern[str], replacement: Replacement, text: str) -> str:
    return TOKEN_SEPARATOR.join([pattern.sub(replacement, token) for token in text.split(TOKEN_SEPARATOR)])


def _stretches(pattern: re.Pattern[str], replacement: Replacement, text: str) -> Iterator[Stretch]:
    """The stretches of the old text of which the new one is made."""
    done = base = 0
    for token in text.split(TOKEN_SEPARATOR):
        for match in pattern.finditer(token):
            yield done, base + match.start(), None
            yield from ((base + start, base + end, size) for start, end, size in _replacing(match, replacement))
            done = base + match.end()
        base += len(token) + 1
    yield done, len(text), None


def _replacing(match: re.Match[str], replacement: Replacement) -> Iterator[Stretch]:
    """A group's characters keep their places. New ones stand for what lies between the groups around them."""
    if not isinstance(replacement, str):
        yield *match.span(), len(replacement(match))
        return
    start, size = match.start(), 0
    for group, length in _template(replacement):
        if group is None:
            size += length
        elif match.start(group) >= 0:
            yield min(start, match.start(group)), match.start(group), size
            yield *match.span(group), None
            start, size = match.end(group), 0
    yield min(start, match.end()), match.end(), size


@cache
def _template(replacement: str) -> list[tuple[int | str | None, int]]:
    """Each piece of a replacement: the group that it copies, or else None and its number of characters."""
    pieces: list[tuple[int | str | None, int]] = []
    for piece in _TEMPLATE_PIECE.finditer(replacement):
        if group := piece[1] or piece[2]:
            pieces.append((int(group) if group.isdecimal() else group, 0))
        else:
            pieces.append((None, len(re.sub("", piece[0], ""))))
    return pieces
