"""The rules of Gopher (Rae et al., 2021) and FineWeb (Penedo et al., 2024), with FineWeb-2's limits for Korean."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import NamedTuple

_FEWEST_WORDS, _MOST_WORDS, _SHORT_LINE = 50, 100_000, 30
_ELLIPSES, _BULLETS = ("...", "…"), ("•", "-")
_LINE_ENDS = tuple(".!?。！？．‼⁇⁈⁉")


class Limits(NamedTuple):
    """A language's words, and for each rule the least or the most that its measure may be."""

    word: re.Pattern[str]
    stop_words: frozenset[str]
    least: Mapping[str, float]
    most: Mapping[str, float]


def _of_ngrams(top: tuple[float, ...], repeated: tuple[float, ...]) -> dict[str, float]:
    names = [*(f"top_{size}_gram" for size in range(2, 5)), *(f"repeated_{size}_grams" for size in range(5, 11))]
    return dict(zip(names, (*top, *repeated), strict=True))


_ANY_LANGUAGE = {"words": _MOST_WORDS, "hashes": 0.1, "ellipses": 0.1, "bullet_lines": 0.9, "ellipsis_lines": 0.3}
LANGUAGES = {
    "en": Limits(
        re.compile(
            r"https?://\S+|\w+?(?=n['’]t\b)|n['’]t\b|['’](?:s|d|m|ll|re|ve)\b|\b(?:Mrs?|Dr|St)\.|\w+(?:[.,]\d+)*|\.{2,}|-{2,}|\S"
        ),
        frozenset(["the", "be", "to", "of", "and", "that", "have", "with"]),
        {
            "words": _FEWEST_WORDS,
            "word_length": 3,
            "words_with_letters": 0.8,
            "stop_words": 2,
            "punctuated_lines": 0.12,
        },
        _ANY_LANGUAGE
        | {
            "word_length": 10,
            "short_lines": 0.67,
            "line_breaks": 0.3,
            "repeated_lines": 0.3,
            "repeated_line_characters": 0.01,
        }
        | {"repeated_paragraphs": 0.3}
        | _of_ngrams((0.2, 0.18, 0.16), (0.15, 0.14, 0.13, 0.12, 0.11, 0.1)),
    ),
    # In place of an analyzer's morphemes: two syllables at a time, and a word's last syllable by itself.
    "ko": Limits(
        re.compile(r"[가-힣]{1,2}(?=[가-힣])|[가-힣]|[^\W\d가-힣]+|\d+(?:[.,]\d+)*|\.{2,}|\S"),
        frozenset("의다이는에을한년하은를했고가있인월로되"),
        {"words": _FEWEST_WORDS, "words_with_letters": 0.791, "stop_words": 2, "punctuated_lines": 0.062},
        _ANY_LANGUAGE
        | {"word_length": 6, "line_breaks": 0.196, "repeated_lines": 0.374, "repeated_line_characters": 0.1}
        | _of_ngrams((0.282, 0.228, 0.185), (0.201, 0.184, 0.168, 0.154, 0.14, 0.127)),
    ),
}


def load(language: str) -> Callable[[str], str | None]:
    """The rules are plain Python, and so run in a child process."""
    return partial(broken_rule, limits=LANGUAGES[language])


def broken_rule(text: str, limits: Limits) -> str | None:
    """The first rule that a text breaks."""
    for rule, value in _measures(text, limits):
        if value < limits.least.get(rule, value):
            return f"{rule}_too_low"
        if value > limits.most.get(rule, value):
            return f"{rule}_too_high"
    return None


def _measures(text: str, limits: Limits) -> Iterator[tuple[str, float]]:
    """Each rule's measure, the quickest first. Marks of punctuation are words too, but for the first two rules."""
    words = limits.word.findall(text, 0, 30 * _MOST_WORDS)  # a longer text has too many words, or too long ones
    counts = Counter(words)
    real = {word: count for word, count in counts.items() if word.isalnum() or any(map(str.isalnum, word))}
    yield "words", sum(real.values())
    yield "word_length", sum(len(word) * count for word, count in real.items()) / sum(real.values())
    yield "words_with_letters", sum(count for word, count in real.items() if any(map(str.isalpha, word))) / len(words)
    yield "stop_words", len(limits.stop_words & counts.keys())
    yield "hashes", text.count("#") / len(words)
    yield "ellipses", sum(map(text.count, _ELLIPSES)) / len(words)

    every_line = text.splitlines()
    lines = [line for line in text.split("\n") if line.strip()]
    yield "bullet_lines", sum(line.lstrip().startswith(_BULLETS) for line in lines) / len(every_line)
    yield "ellipsis_lines", sum(line.rstrip().endswith(_ELLIPSES) for line in lines) / len(every_line)
    yield "punctuated_lines", sum(line.endswith(_LINE_ENDS) for line in lines) / len(lines)
    yield "short_lines", sum(len(line) <= _SHORT_LINE for line in lines) / len(lines)
    yield "line_breaks", text.count("\n") / len(words)
    yield "repeated_lines", 1 - len(set(lines)) / len(lines)
    yield (
        "repeated_line_characters",
        (sum(map(len, lines)) - sum(map(len, set(lines)))) / (len(text) - text.count("\n")),
    )
    paragraphs = re.split(r"\n{2,}", text.strip())
    yield "repeated_paragraphs", 1 - len(set(paragraphs)) / len(paragraphs)

    for size in range(2, 5):
        [(gram, count)] = Counter(_ngrams(words, size)).most_common(1)
        yield f"top_{size}_gram", len(" ".join(gram)) * count / len(text)
    for size in range(5, 11):
        if not (characters := _count_repeated(words, size)):
            return  # and so no longer one is repeated either
        yield f"repeated_{size}_grams", characters / len(text)


def _ngrams(words: list[str], size: int) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(size)), strict=False)


def _count_repeated(words: list[str], size: int) -> int:
    """The characters in the n-grams that stood before. A repeated one is passed over whole, so that none overlap."""
    seen: set[tuple[str, ...]] = set()
    grams, characters = _ngrams(words, size), 0
    for gram in grams:
        if gram in seen:
            characters += sum(map(len, gram))
            next(islice(grams, size - 1, size - 1), None)
        else:
            seen.add(gram)
    return characters
