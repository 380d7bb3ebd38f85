"""`clean.strip_html`: tags go, and entities become their characters."""

import html
import re

import pyarrow.compute as pc

from ...core import Batch
from ...core.arrays import to_numpy
from ...settings import Settings
from ..step import CleaningStep
from ..substituting import substitute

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


class StripHtmlSettings(Settings):
    strip_html: bool = False


class StripHtml(CleaningStep[StripHtmlSettings]):
    name = "strip_html"
    settings = StripHtmlSettings
    changes_ids = respells_tokens = True

    def apply(self, batch: Batch, settings: StripHtmlSettings, offsets: bool) -> Batch:
        return substitute(
            batch, _MARKUP, _as_text, offsets, lambda texts: to_numpy(pc.match_substring_regex(texts, "[<&]"))
        )


def _as_text(match: re.Match[str]) -> str:
    """Blocks and cells stay apart, by a line break or a space, except at the text's two ends."""
    if match[0].startswith("&"):
        return html.unescape(match[0])
    tag = (match["tag"] or "").lower()
    is_inside = match.start() > 0 and match.end() < len(match.string)
    return ("\n" if _BREAKS_LINE.fullmatch(tag) else " " if tag in ("td", "th") else "") * is_inside
