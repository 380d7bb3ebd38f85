"""Finding resident registration, phone and card numbers and e-mail addresses, by their patterns."""

import re
import unicodedata
from functools import cache
from typing import Literal, get_args

Kind = Literal["rrn", "phone", "email", "card"]

MAY_HOLD = r"\p{Nd}{3}\PL{0,3}\p{Nd}{4}|\p{Nd}{6}|[@＠]"
"""For Arrow: a quick test that every text with a match passes."""

_DASH, _GAP = "[-‐-―−－]", r"[-‐-―−－. \xa0]"
_NO_AMOUNT = "(?! ?(?:원|달러|엔|명|개|건))"
_PATTERNS = {
    "card": rf"\d{{4}}(?P<gap> ?{_DASH} ?| )"
    rf"(?:\d{{4}}(?P=gap)\d{{4}}(?P=gap)\d{{4}}|\d{{6}}(?P=gap)\d{{5}}){_NO_AMOUNT}"
    rf"|\d{{15,16}}{_NO_AMOUNT}",
    "rrn": rf"\d\d(?:[0][1-9]|[1][0-2])(?:[0][1-9]|[12]\d|[3][01])"
    rf"(?:(?: ?{_DASH} ?| )[1-8](?:\d{{6}}|\*{{6}})|[1-8]\d{{6}}{_NO_AMOUNT})",
    "phone": rf"(?:(?:[+＋][8][2]{_GAP}?|[8][2]{_GAP})(?:\(?[0]\)?)?|\((?=\d{{2,4}}\))[0]|[0])"
    rf"(?:[1][016-9]|[2]|[3-6][1-5]|[78][0]|[5][0]\d?)(?:\) ?| ?{_GAP} ?)?\d{{3,4}}(?: ?{_GAP} ?)?\d{{4}}",
}
_EMAIL = r"(?<![-A-Za-z0-9._%+])[-A-Za-z0-9._%+]++(?:'[-A-Za-z0-9._%+]++)?[@＠](?:[-A-Za-z0-9]+\.)+[A-Za-z]{2,}"
_AT, _MARKUP = "[@＠]|&#0*64;|&#[xX]0*40;|&commat;", r"</?[A-Za-z][^<>]{0,99}>|&#?\w{1,8};"
_DOUBTFUL = re.compile(
    rf"(?<![^\s,\"])(?:(?!{_AT})[^\s,\"])*+(?:{_AT})[^\s,\"]*|\d(?:(?:{_MARKUP}|[^\w\n]){{0,3}}\d){{6,}}"
)


def placeholder(kind: str) -> str:
    return f"[{kind.upper()}]"


PLACEHOLDERS = tuple(map(placeholder, get_args(Kind)))


@cache
def pattern_of(kinds: tuple[Kind, ...]) -> re.Pattern[str]:
    """One expression for these kinds. A number must stand alone, and not within a longer one such as an ISBN."""
    numbers = "|".join(
        f"(?P<{kind}>{_with_wide_digits(pattern)})" for kind, pattern in _PATTERNS.items() if kind in kinds
    )
    alone = rf"(?<!\d)(?<!\d[-.])(?:{numbers})(?!\d|[-.]\d)"
    return re.compile("|".join([f"(?P<email>{_EMAIL})"] * ("email" in kinds) + [alone] * bool(numbers)))


def replacement(match: re.Match[str]) -> str:
    """The match's placeholder; or its own text, if it is four years or a long number that no card has."""
    kind = next(name for name, text in match.groupdict().items() if text and name != "gap")
    if kind == "card":
        digits = unicodedata.normalize("NFKC", match[0])
        if re.fullmatch(r"(?:(?:1[5-9]|20)\d\d\W*){4}", digits) or (
            digits.isdecimal() and not _has_check_digit(digits)
        ):
            return match[0]
    return placeholder(kind)


def mask_text(text: str, kinds: tuple[Kind, ...]) -> str:
    return pattern_of(kinds).sub(replacement, text) if kinds else text


def scrub(text: str, kinds: tuple[Kind, ...]) -> str:
    """As `mask_text`, for text that may be escaped or cut short: any other address or long number goes too."""
    return _DOUBTFUL.sub("[MASKED]", mask_text(text, kinds))


def _with_wide_digits(pattern: str) -> str:
    wide = str.maketrans("0123456789", "０１２３４５６７８９")
    return re.sub(r"\[(\d[-\d]*)\]", lambda digits: f"[{digits[1]}{digits[1].translate(wide)}]", pattern)


def _has_check_digit(digits: str) -> bool:
    """Luhn's test."""
    return sum(sum(divmod(int(digit) << place % 2, 10)) for place, digit in enumerate(reversed(digits))) % 10 == 0
