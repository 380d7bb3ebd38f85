"""`vocabulary.expand`: learning Korean tokens on top of a pretrained BPE or WordPiece, whose own ids all stay."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

import numpy as np

from ....core.strings import byte_alphabet
from ....errors import UserError
from ...huggingface import TOKENIZER_JSON
from ...sampling import Sample
from ...subwords.merging import Pair, learn_merges
from .tokenizer import LoadedTokenizer

_HANGUL = re.compile("[\u1100-\u11ff\u3130-\u318f가-힣]")
_HANGUL_BYTES = re.compile(rb"[\xea-\xed]|\xe3[\x84-\x86]")
"""The first bytes of a syllable or a letter. A merge without them could change the tokens of another script."""
_BYTE_TOKEN = re.compile(r"<0x[0-9A-F]{2}>")
_BYTE_OF = {character: byte for byte, character in enumerate(byte_alphabet())}
_LEAST_COUNT, _WORDS_AT_ONCE, _POINTS = 2, 10_000, 40


@dataclass(frozen=True)
class Expansion:
    tokenizer_json: str
    old_ids: list[list[int]]
    """For each new token in turn, the ids with which the original tokenizer spelt it."""
    tokens_per_character: dict[int, float]
    """Of the counted text, by the number of new tokens."""


def check_expandable(files: dict[str, bytes]) -> None:
    description = json.loads(files[TOKENIZER_JSON])
    model = description["model"]
    is_plain = not (model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"))
    has_bytes = _is_byte_level(description) or model.get("byte_fallback")
    if not (model["type"] == "WordPiece" or (model["type"] == "BPE" and is_plain and has_bytes)):
        raise UserError(
            "vocabulary.expand needs WordPiece, or a BPE that is byte-level or falls back on bytes; "
            f"tokenizer.source is {'a BPE that is neither' if model['type'] == 'BPE' else model['type']}"
        )


def expand(files: dict[str, bytes], sample: Sample, size: int) -> Expansion:
    """Learn up to `size` tokens from a sample of words, each with any space before it.

    First come the characters that the tokenizer lacks. Then its merges go on, behind all of its own.
    """
    growing = _Growing(files)
    counts = dict(zip(sample.words.to_pylist(), sample.weights.round().astype(int).tolist(), strict=True))
    korean = {word: count for word, count in counts.items() if _HANGUL.search(word)}
    tokens = [_count_tokens(growing.original, counts)]
    for character in growing.missing_characters(korean)[: -(-size // 2)]:
        growing.add(character, growing.old_spelling(character))
    with_characters, characters = growing.load() if growing.old_ids else growing.original, len(growing.old_ids)
    tokens.append(_count_tokens(with_characters, counts) if characters else tokens[0])
    merges = learn_merges(_cut(with_characters, korean), growing.merge, _LEAST_COUNT)
    saved = np.cumsum([0, *(count for _, count in islice(merges, size - characters))])

    points = np.unique(np.linspace(0, len(saved) - 1, _POINTS).astype(int)).tolist()
    totals = {0: tokens[0]} | {characters + point: tokens[1] - int(saved[point]) for point in points}
    length = sum(len(word) * count for word, count in counts.items()) or 1
    return Expansion(growing.to_json(), growing.old_ids, {new: total / length for new, total in totals.items()})


class _Growing:
    """A tokenizer's description, to which tokens are added."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.original, self._files = LoadedTokenizer(files), files
        self._description = json.loads(files[TOKENIZER_JSON])
        self._model, self._tokens = self._description["model"], self.original.pieces.to_pylist()
        self._prefix = self._model.get("continuing_subword_prefix") or ""
        self._is_byte_level = _is_byte_level(self._description)
        # The library numbers an added token behind the model's last, unless the model has it too.
        self._model["vocab"] = dict(sorted(self.original.library.get_vocab().items(), key=lambda each: each[1]))
        unknown = self._model["vocab"].get(self._model.get("unk_token"))
        self._fixed = {*self.original.library.get_added_tokens_decoder(), unknown}
        self.old_ids: list[list[int]] = []

    def add(self, token: str, old_ids: list[int]) -> int:
        self._model["vocab"][token] = len(self._tokens)
        self._tokens.append(token)
        self.old_ids.append(old_ids)
        return len(self._tokens) - 1

    def merge(self, pair: Pair) -> int | None:
        first, second = (self._tokens[index] for index in pair)
        token = first + second.removeprefix(self._prefix)
        is_plain = self._fixed.isdisjoint(pair) and not _BYTE_TOKEN.search(token)
        if not is_plain or token in self._model["vocab"] or not self._has_hangul(token):
            return None
        if (merges := self._model.get("merges")) is not None:
            merges.append(f"{first} {second}" if merges and isinstance(merges[0], str) else [first, second])
        return self.add(token, [*self._old_ids_of(pair[0]), *self._old_ids_of(pair[1])])

    def missing_characters(self, words: dict[str, int]) -> list[str]:
        """The Hangul that has no token, the commonest first. Within a word, WordPiece needs one of its own."""
        library, counts = self.original.library, Counter[str]()
        for word, count in () if self._is_byte_level else words.items():
            text = library.normalizer.normalize_str(word) if library.normalizer else word
            for part, _ in library.pre_tokenizer.pre_tokenize_str(text) if self._prefix else [(text, ())]:
                for found in _HANGUL.finditer(part):
                    counts[self._prefix * bool(found.start()) + found[0]] += count
        missing = (each for each, count in counts.items() if count >= _LEAST_COUNT and each not in self._model["vocab"])
        return sorted(missing, key=lambda each: (-counts[each], each))

    def old_spelling(self, character: str) -> list[int]:
        return [token.id for token in self.original.library.model.tokenize(character.removeprefix(self._prefix))]

    def to_json(self) -> str:
        return json.dumps(self._description, ensure_ascii=False)

    def load(self) -> LoadedTokenizer:
        return LoadedTokenizer(self._files | {TOKENIZER_JSON: self.to_json().encode()})

    def _old_ids_of(self, index: int) -> list[int]:
        new = index - len(self.original.pieces)
        return self.old_ids[new] if new >= 0 else [index]

    def _has_hangul(self, token: str) -> bool:
        if self._is_byte_level:
            return bool(_HANGUL_BYTES.search(bytes(map(_BYTE_OF.__getitem__, token))))
        return bool(_HANGUL.search(token))


def _is_byte_level(description: dict[str, Any]) -> bool:
    return '"ByteLevel"' in json.dumps(description["pre_tokenizer"])


def _cut(tokenizer: LoadedTokenizer, words: dict[str, int]) -> Iterator[tuple[list[int], int]]:
    """The ids of each stretch that the pre-tokenizer makes of the words, with its word's count."""
    items = iter(words.items())
    while some := list(islice(items, _WORDS_AT_ONCE)):
        # Behind a letter, a word's space is read as it is within a text, and not as at its start.
        texts = [f"a{word}" if word[:1].isspace() else word for word, _ in some]
        for (word, count), encoding in zip(
            some, tokenizer.library.encode_batch(texts, add_special_tokens=False), strict=True
        ):
            tokens = zip(encoding.word_ids, encoding.ids, encoding.offsets, strict=True)
            own = (each for each in tokens if each[2][1] > word[:1].isspace() or each[2][0])
            yield from (([index for _, index, _ in run], count) for _, run in groupby(own, lambda each: each[0]))


def _count_tokens(tokenizer: LoadedTokenizer, words: dict[str, int]) -> int:
    return sum(len(ids) * count for ids, count in _cut(tokenizer, words))
