"""Finding the spans of morphemes that the text does not spell out.

Some analyzers restore stems, so 갔다 gives 가, 았, 다. Each such form gets the span of the letters that it came from.
"""

import re
import unicodedata
from difflib import SequenceMatcher
from functools import lru_cache

WORDS = re.compile(r"[^\x00-\x1f\x7f-\x9f\s]+")
"""The parts of a text that an analyzer sees: all but white space and control characters."""

Span = tuple[int, int]


def align(text: str, forms: list[str]) -> list[Span]:
    """Find the (start, end) in `text` of each of its morphemes' `forms`. Spans may overlap."""
    places = [place for word in WORDS.finditer(text) for place in range(*word.span())]
    letters, bare = "".join(text[place] for place in places), [form.replace(" ", "") for form in forms]
    spans: list[Span] = []
    cursor = 0
    while (index := len(spans)) < len(bare):
        if letters.startswith(bare[index], cursor):
            spans.append((cursor, cursor + len(bare[index])))
        else:
            count, end = _next_agreement(letters, cursor, bare, index)
            first = max(min(cursor, end - 1), 0)  # forms with no letter of their own share the one before
            shares = _share(letters[first : max(end, 1)], tuple(bare[index : index + count]))
            spans += [(first + start, first + stop) for start, stop in shares]
        cursor = spans[-1][1]
    return [(places[start], places[end - 1] + 1) for start, end in spans]


def _next_agreement(letters: str, cursor: int, forms: list[str], index: int) -> tuple[int, int]:
    """Find where the forms and the text agree again after a mismatch.

    Returns how many forms to skip, and the position in `letters` at which to go on. Short skips are preferred, and so
    are places where the next two forms both match.
    """
    options = []
    for count in range(1, min(8, len(forms) - index) + 1):
        spelt = sum(map(len, forms[index : index + count]))
        for end in range(cursor, min(cursor + spelt + 1, len(letters)) + 1):
            following = forms[index + count : index + count + 2]
            if letters.startswith(following[0], end) if following else end == len(letters):
                doubt = not letters.startswith("".join(following), end)
                options.append((count + abs(end - cursor - spelt / 2) + 2 * doubt + (end == cursor), count, end))
    return min(options)[1:] if options else (1, min(cursor + len(forms[index]), len(letters)))


@lru_cache(maxsize=10_000)
def _share(letters: str, forms: tuple[str, ...]) -> list[Span]:
    """Divide the letters among the forms by the jamo that they have in common. Returns each form's span."""
    (written, letter_of), (restored, form_of) = _jamo(tuple(letters)), _jamo(forms)
    matched: list[list[int]] = [[] for _ in forms]
    for left, right, size in SequenceMatcher(None, written, restored, autojunk=False).get_matching_blocks():
        for step in range(size):
            matched[form_of[right + step]].append(letter_of[left + step])
    starts, ends = [0], [max(matched[0], default=0) + 1]
    for own in matched[1:]:
        starts.append(min(own, default=ends[-1] - 1))
        ends.append(max(own, default=ends[-1] - 1) + 1)
    return list(zip(starts, map(max, ends, [*starts[1:], len(letters)]), strict=True))


def _jamo(parts: tuple[str, ...]) -> tuple[str, list[int]]:
    """Decompose the parts into one string of jamo. Also returns the index of the part that each jamo came from."""
    decomposed = [unicodedata.normalize("NFD", part) for part in parts]
    return "".join(decomposed), [index for index, part in enumerate(decomposed) for _ in part]
