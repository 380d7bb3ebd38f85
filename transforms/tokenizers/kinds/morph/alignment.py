"""The way back from morphemes: to their spans in the text, and to words.

Some analyzers restore stems, so 갔다 gives 가, 았, 다. Each such form gets the span of the letters that it came from.
"""

import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache

WORDS = re.compile(r"[^\x00-\x1f\x7f-\x9f\s]+")
"""The parts of a text that an analyzer sees: all but white space and control characters."""

Span = tuple[int, int]
# In the Sejong tags, Hannanum's and Okt's: particles, endings, suffixes, the copula and closing punctuation.
_ATTACHED_TAG = re.compile(r"[JE][A-Z]*|XS[A-Z]|VCP|S[FC]|Josa|(Pre)?Eomi|Suffix")
# Without tags: those that are hardly ever words of their own. So 이, 가 and 도 stay apart.
_PARTICLES = "은 는 을 를 의 에 에서 에게 께서 으로 로 으로서 로서 부터 까지 처럼 마다 조차 이라고 라고 이랑 와 과 들"
_ENDINGS = (
    "다 았 었 였 겠 습니다 습니까 입니다 어요 아요 에요 예요 네요 지만 는데 으면 으며 면서 어서 아서 도록 는다 고"
)
_MARKS = frozenset(".,?!")
_ATTACHED_FORMS = _MARKS.union(_PARTICLES.split(), _ENDINGS.split())
_FINALS = dict(zip("ㄴㄹㅁㅂᄂᄅᄆᄇ", "ᆫᆯᆷᆸ" * 2, strict=True))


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


def join_morphemes(morphemes: Iterable[tuple[str, str]]) -> str:
    """Join forms, each with its tag or an empty one. A lone consonant closes a syllable: 가, ㄴ다 is 간다."""
    words: list[str] = []
    for form, tag in morphemes:
        is_attached = _ATTACHED_TAG.fullmatch(re.split("[-+]", tag)[0]) or form in (_MARKS if tag else _ATTACHED_FORMS)
        if words and (is_attached or "ᆨ" <= form[:1] <= "ᇂ"):
            closed = unicodedata.normalize("NFC", words[-1][-1:] + _FINALS.get(form[:1], form[:1]))
            words[-1] = words[-1][:-1] + closed + form[1:] if len(closed) == 1 else words[-1] + form
        else:
            words.append(form)
    return " ".join(words)
