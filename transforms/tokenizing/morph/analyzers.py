"""MeCab-ko and konlpy's Java analyzers, guarded against the text on which they crash, hang or lose the rest.

This file is also the program that `analyzer_pool` starts, so it imports nothing else of malmoi.
"""

import os
import pickle
import queue
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

Analyze = Callable[[str], str]
"""Text -> each morpheme followed by a tab, as `form` or `form/TAG`."""

_CONTROLS_AND_SPACES = re.compile(r"[\x00-\x1f\x7f-\x9f\s]")
_SYLLABLES = re.compile("[가-힣]+")
_ASTRAL = re.compile("([\U00010000-\U0010ffff])")
# Kkma's time doubles with each further letter of these.
_KKMA_RUNS = re.compile(r"(?![ㅋㅎㅠㅜ])(?:[ㄱ-ㅣ]{7,}|([가-힣])\1{6,})|([ㄱ-ㅣ가-힣]{2,3})\2{4,}")
_LONGEST_WORD = {"mecab": 1000, "okt": 100, "komoran": 200, "kkma": 50, "hannanum": 100}
_LONGEST_TEXT = {"mecab": 20_000, "okt": 4000, "komoran": 4000, "kkma": 2000, "hannanum": 4000}
_UNKNOWN_TAG = {"okt": "Unknown", "komoran": "NA", "kkma": "UN", "hannanum": "N"}


def load(name: str, tags: bool) -> Analyze:
    analyze = _mecab(tags) if name == "mecab" else _JavaAnalyzer(name, tags)
    longest_word, longest_text = _LONGEST_WORD[name], _LONGEST_TEXT[name]

    def guarded(text: str) -> str:
        if not text.isprintable():
            text = _CONTROLS_AND_SPACES.sub(" ", text)
        if len(text) <= longest_word or (len(text) <= longest_text and max(map(len, text.split(" "))) <= longest_word):
            return analyze(text)
        return "".join(map(analyze, _passages(text, longest_word, longest_text)))

    return guarded


def _passages(text: str, longest_word: int, longest_text: int) -> Iterator[str]:
    """Cut a text into short passages of short words. Analyzers are quadratic in a word, and overflow on a text."""
    spaced = " ".join(re.findall(f"[^ ]{{1,{longest_word}}}", text))
    return (match[0] for match in re.finditer(f"[^ ].{{0,{longest_text - 1}}}(?= |$)", spaced))


def _mecab(tags: bool) -> Analyze:
    import mecab_ko

    node = r"%m/%f[0]\\t" if tags else r"%m\\t"
    parse: Analyze = mecab_ko.Tagger(rf'-F "{node}" -U "{node}" -E "\\t"').parse
    return parse


class _JavaAnalyzer:
    def __init__(self, name: str, tags: bool) -> None:
        from konlpy import tag

        self._name, self._tags = name, tags
        self._tagger = getattr(tag, name.capitalize())()

    def __call__(self, text: str) -> str:
        if self._name == "kkma":
            text = _KKMA_RUNS.sub(lambda run: " ".join(re.findall(".{1,6}", run[0])), text)
        parts = _ASTRAL.split(text) if self._name in ("komoran", "kkma") else [text]  # these two cut emoji in half
        morphemes = [
            morpheme
            for index, part in enumerate(parts)
            for morpheme in ([(part, "SW")] if index % 2 else self._pos(part))
        ]
        return "".join(f"{form}/{tag}\t" if self._tags else f"{form}\t" for form, tag in morphemes)

    def _pos(self, text: str) -> list[tuple[str, str]]:
        """Where the analyzer fails or loses text, each half is tried on its own."""
        words = text.split()
        if not words:
            return []
        try:
            morphemes = [(form.strip(), tag) for form, tag in self._tagger.pos(text) if form.strip()]
        except Exception:
            morphemes = []
        if _covers("".join(form for form, _ in morphemes).replace(" ", ""), "".join(words)):
            return morphemes
        if len(words) == 1:
            return [(words[0], _UNKNOWN_TAG[self._name])]
        middle = len(words) // 2
        return self._pos(" ".join(words[:middle])) + self._pos(" ".join(words[middle:]))


def _covers(forms: str, text: str) -> bool:
    """Restored stems respell syllables, though never into fewer. Any other character must come back as it is."""
    return len(forms) >= len(text) and Counter(_SYLLABLES.sub("", text)) <= Counter(forms)


def serve(name: str, tags: bool) -> None:
    """Answer each pickled list of texts on stdin with the list of their analyses, until stdin closes."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the analyzers print
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    analyze = load(name, tags)
    while True:
        pickle.dump([analyze(text).encode() for text in requests.get()], answers)
        answers.flush()


def _listen(requests: "queue.SimpleQueue[Any]") -> None:
    """Ends the process as soon as the worker is gone, even in the middle of a batch."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2] == "True")
