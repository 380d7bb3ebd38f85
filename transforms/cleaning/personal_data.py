"""Finding resident registration, phone and card numbers and e-mail addresses, by their patterns."""

import re
import unicodedata
from functools import cache
from itertools import pairwise
from typing import Literal, get_args

import numpy as np

from ..core.arrays import Array, to_row_splits
from ..core.columns import TOKEN_SEPARATOR

Kind = Literal["rrn", "phone", "email", "card"]
Span = tuple[int, int, str]
"""A stretch of a text, and the placeholder to put there."""

MAY_HOLD = r"\p{Nd}{3}[\PLㅡ]{0,4}\p{Nd}{4}|\p{Nd}{6}|[@＠]|%40|\p{Nd}\p{Cf}|\p{Nd}\x1f\p{Nd}\x1f|\\u[0-9a-fA-F]{4}"
"""For Arrow: a quick test that every text with a match passes."""

_DASHES = "-‐-―−－ㅡ─~"  # the vowel is typed for a dash
_DASH, _GAP = f"[{_DASHES}]", rf"[{_DASHES}.·_/ \xa0\u200b\u3000]"
_NO_AMOUNT = "(?! ?(?:원|달러|엔|명|개|건)(?:[은는이가을를에도만과와씩]|으로|입니다|짜리|(?![가-힣])))"
_COUNTRY = rf"(?:\([+＋]?[8][2]\)|[+＋] ?[8][2]|[0][0][8][2]){_GAP}?|[8][2](?:{_GAP}|(?=[1][0]\d{{8}}))"
_YEAR, _BREAK = r"(?:[1][5-9]|[2][0])\d\d", rf"(?: ?{_DASH} ?|{_GAP}|  |\t)"
_NO_YEAR_FIRST = rf"(?!{_YEAR}(?:{_BREAK}?{_YEAR}|(?:{_BREAK}\d{{4}}){{4}}))"
"""Keeps a card's match from starting at two years, or at a year that four groups of digits follow."""
_MORE_GROUPS = (
    r"(?!(?P=gap)[0][05])(?:(?P=gap)\d{4}){0,2}(?P=gap)"
    rf"(?:\d{{6}}(?P=gap)\d{{4,5}}|(?![1][9]|[2][0])\d{{4}}(?!{_BREAK}\d{{4}}))"
)
"""Further groups, any of which may be the card's. A year, a phone number or the next card is left out."""
_NO_ISBN = "(?<![9][7][89]-)"
"""The ten digits behind an ISBN's prefix, as in 978-0316769488, may look like a phone number."""
_PATTERNS = {
    "card": rf"{_NO_YEAR_FIRST}(?:\d{{4}}(?P<gap>{_BREAK})"
    rf"(?:\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}}(?:{_MORE_GROUPS})?|\d{{6}}(?P=gap)\d{{4,5}})|\d{{15,16}}){_NO_AMOUNT}",
    "rrn": rf"\d\d(?:[0][1-9]|[1][0-2])(?:[0][1-9]|[12]\d|[3][01])"
    rf"(?:(?: ?{_DASH} ?|[ \xa0\u3000])[1-8](?:\d{{6}}|\*{{6}})|[1-8]\d{{6}}{_NO_AMOUNT})",
    "phone": rf"{_NO_ISBN}(?:(?:{_COUNTRY})(?:\(?[0]\)?)?|\((?=\d{{2,4}}\))[0]|[0])"
    rf"(?:[1][016-9]|[2]|[3-6][1-5]|[78][0]|[5][0]\d?)(?:\) ?| ?{_GAP} ?)?\d{{3,4}}(?: ?{_GAP} ?)?\d{{4}}",
}
_EMAIL_START = "(?<![-A-Za-z0-9._%+])"
_DOMAIN = r"(?:[@＠](?:[-A-Za-z0-9]+\.)+| @ (?:[-A-Za-z0-9]+(?:\.| \. ))+)[A-Za-z]{2,}"  # the second, in tokenized text
_LOCAL_PART = "[-A-Za-z0-9._%+']{1,256}"
_ADDRESS = rf"[-A-Za-z0-9._%+]++(?:'[-A-Za-z0-9._%+]++)?{_DOMAIN}"
_EMAIL = re.compile(f"{_EMAIL_START}(?:{_ADDRESS})+")  # addresses that touch each other count as one
_INVISIBLE = r"[\u200b-\u200d\u2060\ufeff]"
_ESCAPE = re.compile(r"(?<!\\)\\++(?:u(?P<code>[0-9a-fA-F]{4})|[nrt])|%(?P<url>40)|" + _INVISIBLE + "++(?P<shown>.)")
_AT = "[@＠]|&#0*64;|&#[xX]0*40;|&commat;"
_WORD_WITH_AT = re.compile(rf"(?<![^\s,\"])(?:(?!{_AT})[^\s,\"])*+(?:{_AT})[^\s,\"]*")
_CUT_AT = re.compile(rf"(?<![^\s,\"'])(?:{_AT})|(?:{_AT})(?![^\s,\"'])")
_ICON = r"@\dx\.(?:png|jpe?g|gif|webp)"
_IS_NO_ICON = rf"(?!{_LOCAL_PART}{_ICON}(?![A-Za-z]|\.[A-Za-z]{{2}}|{_ADDRESS}))"
_MOST_DIGITS = 8
END_OF_NUMBER = "\ufdd0"  # a noncharacter, which Unicode sets aside for such use
_MASKED = "[MASKED]"


def placeholder(kind: str) -> str:
    return f"[{kind.upper()}]"


PLACEHOLDERS = tuple(map(placeholder, get_args(Kind)))


@cache
def _numbers(kinds: tuple[Kind, ...]) -> re.Pattern[str]:
    """One expression for the numbers of these kinds."""
    patterns = {kind: pattern for kind, pattern in _PATTERNS.items() if kind in kinds}
    if "card" in kinds and "phone" in kinds:
        patterns["phone"] = _cutting_no_card() + patterns["phone"]
    own = (f"(?P<{kind}>{_with_wide_digits(pattern)})" for kind, pattern in patterns.items())
    return re.compile(_alone("|".join(own) or "(?!)"))


def _cutting_no_card() -> str:
    """A lookahead that keeps a phone number's match from taking the first groups of a card.

    `02 4012 8888 8888 1881` is a day and a card. A phone number that a whole card follows still matches.
    """
    behind, inside = (_alone(_PATTERNS["card"].replace("gap", name)) for name in ("behind", "inside"))
    code, middle = rf"\d{{2,4}}{_BREAK}", rf"\d{{3,4}}{_BREAK}"
    return rf"(?:(?={code}{middle}\d{{4}}{_BREAK}{behind})|(?!{code}(?:{middle})?{inside}))"


def any_number_pattern(kinds: tuple[Kind, ...]) -> str:
    """One pattern for the numbers of these kinds, for where no code can run.

    It decodes no escape, and takes each number whose check digit `_kind_of` would have to test.
    """
    may_be_number = r"(?=[\d(+＋])"
    is_no_fraction = r"(?!(?<=\d\.)\d{9})"
    is_no_address = f"(?!{_IS_NO_ICON}{_LOCAL_PART}{_DOMAIN})" if "email" in kinds else ""
    return may_be_number + is_no_fraction + is_no_address + _numbers(kinds).pattern


def marked_patterns(kinds: tuple[Kind, ...]) -> dict[str, str]:
    """A pattern for each kind, to apply in turn once `END_OF_NUMBER` stands behind each number that was found."""
    patterns = {"email": f"{_EMAIL_START}{_IS_NO_ICON}(?:{_ADDRESS})+|(?<={END_OF_NUMBER}){_DOMAIN}(?:{_ADDRESS})*"}
    patterns |= {kind: _alone(_with_wide_digits(each)) + END_OF_NUMBER for kind, each in _PATTERNS.items()}
    return {kind: f"{_INVISIBLE}{{0,8}}(?:{each})" for kind, each in patterns.items() if kind in kinds}


def _alone(numbers: str) -> str:
    """A number must touch no other digit, and have no decimals."""
    return rf"(?:(?=[(+＋])|(?<!\d))(?:{numbers})(?!\d|\.(?!0\b)\d)"


def find_spans(text: str, kinds: tuple[Kind, ...]) -> list[Span]:
    """The personal data in a text. An escape, of JSON or of a URL, counts as its character."""
    plain = _ESCAPE.sub(_unescape, text)
    found = [
        (*match.span(), placeholder(kind)) for match in _numbers(kinds).finditer(plain) if (kind := _kind_of(match))
    ]
    if "email" in kinds:  # searched apart, since a number may reach into an address
        addresses = (match for match in _EMAIL.finditer(plain) if not re.fullmatch(f"[^@＠]+{_ICON}", match[0]))
        found += [(*match.span(), placeholder("email")) for match in addresses]
    spans = _without_overlaps(found)
    if plain == text or not spans:
        return spans
    places = _places_before_unescaping(text, len(plain))
    return [(int(places[start]), int(places[end]), name) for start, end, name in spans]


def _without_overlaps(found: list[Span]) -> list[Span]:
    """The spans in order. Each starts no earlier than the one before it ends."""
    spans: list[Span] = []
    for start, end, name in sorted(found, key=lambda span: (span[0], -span[1])):
        if end > (done := spans[-1][1] if spans else 0):
            spans.append((max(start, done), end, name))
    return spans


def _places_before_unescaping(text: str, plain_length: int) -> Array:
    """For each place in the text without its escapes, the place in the text itself."""
    widths, saved = np.ones(plain_length, np.int64), 0
    for escape in _ESCAPE.finditer(text):
        widths[escape.start() - saved] = len(escape[0])
        saved += len(escape[0]) - 1
    return to_row_splits(widths)


def _unescape(escape: re.Match[str]) -> str:
    code = escape["code"] or escape["url"]
    return chr(int(code, 16)) if code else escape["shown"] or "\n"


def find_spans_in_tokens(text: str, kinds: tuple[Kind, ...]) -> list[Span]:
    """As `find_spans`, for tokens with `TOKEN_SEPARATOR` between them. A match may run over several."""
    tokens, spaced, places, start = text.split(TOKEN_SEPARATOR), [], [], 0
    for before, token in pairwise(["", *tokens]):
        if before[-1:].isalnum() and token[:1].isalnum() and len(before + token) > 2:  # two words, and no characters
            spaced.append(" ")
            places.append(start - 1)
        spaced.append(token)
        places += range(start, start + len(token))
        start += len(token) + 1
    return [(places[first], places[end - 1] + 1, name) for first, end, name in find_spans("".join(spaced), kinds)]


def with_placeholders(text: str, spans: list[Span]) -> str:
    parts, done = [], 0
    for start, end, name in spans:
        parts += [text[done:start], name]
        done = end
    return "".join([*parts, text[done:]])


def mask_text(text: str, kinds: tuple[Kind, ...]) -> str:
    return with_placeholders(text, find_spans(text, kinds))


def scrub(text: str, kinds: tuple[Kind, ...]) -> str:
    """As `mask_text`, for a record as its file has it: escaped, cut short, or with a line for each character.

    Any other address goes too, and so do the digits if there are enough for a number.
    """
    if _CUT_AT.search(text := mask_text(text, kinds)):  # an address in pieces, whose ends cannot be told
        return _MASKED
    text = _WORD_WITH_AT.sub(_MASKED, text)
    return re.sub(r"\d", "#", text) if len(re.findall(r"\d", text)) > _MOST_DIGITS else text


def _kind_of(match: re.Match[str]) -> str | None:
    """What a number is; None for a decimal fraction, a barcode, or a number that no card has."""
    kind = next(name for name, text in match.groupdict().items() if text and name in _PATTERNS)
    digits, before = unicodedata.normalize("NFKC", match[0]), match.string[max(match.start() - 2, 0) : match.start()]
    if re.fullmatch(r"\d\.", before) and digits.isdecimal():  # with dashes it is an item of a numbered list
        return None
    if kind == "card" and not _may_be_card(digits):
        return None
    return None if kind == "rrn" and _is_korean_barcode(digits) else kind


def _with_wide_digits(pattern: str) -> str:
    wide = str.maketrans("0123456789", "０１２３４５６７８９")
    return re.sub(r"\[(\d[-\d]*)\]", lambda digits: f"[{digits[1]}{digits[1].translate(wide)}]", pattern)


def _may_be_card(number: str) -> bool:
    """A number in groups is taken for one as it is. An unbroken one must pass Luhn's test."""
    if not number.isdecimal():
        return True
    return sum(sum(divmod(int(digit) << place % 2, 10)) for place, digit in enumerate(reversed(number))) % 10 == 0


def _is_korean_barcode(number: str) -> bool:
    """Whether it has the check digit of an EAN-13, and not that of a resident number of 1988."""
    if not (number.isdecimal() and number.startswith("880")):
        return False
    *digits, check = map(int, number)
    as_resident = (11 - sum(digit * (2 + place % 8) for place, digit in enumerate(digits)) % 11) % 10
    return check == -(sum(digits[::2]) + 3 * sum(digits[1::2])) % 10 and check != as_resident
