"""WordPiece training from word counts, in bounded time and memory.

The trainer sees a priority sample of at most MAX_WORDS distinct words: the frequent ones with their counts, and a
hashed share of the rare ones, weighted up to stand for the rest. Weights are then scaled to at most MAX_REPEATS words
in all. A corpus below both bounds is trained on exactly.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...batches.arrays import Array, to_numpy
from ...batches.strings import code_points, hash_tokens
from ...errors import UserError
from ...vocabulary import Scheme, VocabularyRules
from ..trie import Trie
from .pieces import INSIDE_WORD, LONGEST_WORD
from .settings import WordPieceSettings

MAX_WORDS = 200_000
MAX_REPEATS = 2_000_000
MAX_PIECES = 600_000
_REPEATS_PER_TEXT = 20_000


@dataclass(frozen=True)
class WordPieceTrainer:
    """The `Trainer` that learns WordPiece pieces, with the tokenizers library."""

    settings: WordPieceSettings

    @property
    def special_tokens(self) -> tuple[str, ...]:
        return self.settings.special_tokens

    def mark(self, scheme: Scheme) -> Scheme:
        return scheme.model_copy(update={"wordpiece_prefix": self.settings.wordpieces_prefix})

    def count_characters(self, counts: pa.RecordBatch) -> Counter[str]:
        """Count the words' characters. One that does not start its word is counted as `INSIDE_WORD + character`."""
        bounds, codes = code_points(counts["token"])
        keys = 2 * codes.astype(np.intp) + 1
        keys[bounds[:-1]] -= 1
        totals = np.bincount(keys, np.repeat(to_numpy(counts["count"]), np.diff(bounds)))
        found = Counter(
            {INSIDE_WORD * (key % 2) + chr(key // 2): int(totals[key]) for key in np.flatnonzero(totals).tolist()}
        )
        del found[INSIDE_WORD]
        return found

    def sample(self, counts: pa.RecordBatch) -> pa.RecordBatch:
        """Keep the `MAX_WORDS` words of highest priority, and one more, which sets the sample's threshold."""
        counts = counts.filter(pc.less_equal(pc.utf8_length(counts["token"]), LONGEST_WORD))
        if len(counts) <= MAX_WORDS + 1:
            return counts
        priorities = _priorities(counts)
        return counts.filter(pa.array(priorities >= np.partition(priorities, -MAX_WORDS - 1)[-MAX_WORDS - 1]))

    def train(self, counts: pa.RecordBatch, characters: Counter[str], rules: VocabularyRules) -> pa.RecordBatch:
        """Learn the pieces, and estimate their counts. The alphabet comes first, and the rest in the order learnt."""
        from tokenizers import Tokenizer, models, pre_tokenizers, trainers

        reserved, settings, tokenizer = rules.head, rules.settings, self.settings
        words = self.sample(counts).sort_by("token")
        weights = to_numpy(words["count"]).astype(float)
        if len(words) > MAX_WORDS:
            weights = np.maximum(weights, _priorities(words).min())
        scale = max(1.0, weights.sum() / MAX_REPEATS)
        repeats = np.diff(np.floor(np.cumsum(weights) / scale + 0.5), prepend=0).astype(np.int64)

        size, prefix = min(settings.max_size or MAX_PIECES, MAX_PIECES), tokenizer.wordpieces_prefix
        alphabet, continuations = _alphabet(characters, tokenizer, size - len(reserved))
        library = Tokenizer(models.WordPiece(unk_token=settings.oov_token))
        library.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\t")
        trainer = trainers.WordPieceTrainer(
            vocab_size=size,
            min_frequency=int(np.ceil(settings.min_frequency / scale)),
            # Left to itself the trainer numbers symbols in a hash table's order, and breaks ties by those numbers.
            special_tokens=[*reserved, *alphabet, *continuations],
            limit_alphabet=0,
            continuing_subword_prefix=prefix,
            show_progress=False,
        )
        library.train_from_iterator(_texts(words["token"].to_pylist(), repeats.tolist()), trainer)
        ids = library.get_vocab()
        pieces = pa.array(sorted(ids, key=ids.get), pa.string())
        return pa.record_batch({"token": pieces, "count": _count_pieces(pieces, prefix, words["token"], weights)})


def _priorities(counts: pa.RecordBatch) -> Array:
    """Give each word its priority for sampling: its count divided by a hash of it in (0, 1]."""
    # Use the hash's low bits, since its high bits chose the partition.
    draws = ((hash_tokens(counts["token"]) & 0xFFFFFFFF) + 1) / 2.0**32
    priorities: Array = to_numpy(counts["count"]) / draws
    return priorities


def _alphabet(characters: Counter[str], tokenizer: WordPieceSettings, room: int) -> tuple[list[str], list[str]]:
    """Choose the one-character pieces: the characters, and their prefixed forms for use inside a word."""
    totals = Counter[str]()
    for key, count in characters.items():
        totals[key[-1]] += count
    alphabet = sorted(sorted(totals, key=lambda letter: (-totals[letter], letter))[: tokenizer.limit_alphabet])
    continuations = [tokenizer.wordpieces_prefix + letter for letter in alphabet if INSIDE_WORD + letter in characters]
    if len(alphabet) + len(continuations) > room:
        raise UserError(
            f"the corpus's alphabet alone takes {len(alphabet) + len(continuations)} ids, and vocabulary.max_size "
            f"leaves {room}; raise it, or set tokenizer.limit_alphabet to keep only the commonest characters"
        )
    return alphabet, continuations


def _texts(words: list[str], repeats: list[int]) -> Iterator[str]:
    """Yield texts in which each word is repeated by its count, since the library's trainer takes no counts."""
    parts: list[str] = []
    held = 0
    for word, count in zip(words, repeats, strict=True):
        parts.append(f"{word}\t" * count)
        held += count
        if held > _REPEATS_PER_TEXT:
            yield "".join(parts)
            parts, held = [], 0
    yield "".join(parts)


def _count_pieces(pieces: pa.StringArray, prefix: str, words: pa.StringArray, weights: Array) -> Array:
    """Count how often each piece is used when these words, with these weights, are cut into pieces."""
    edges, codes = code_points(pc.utf8_ltrim(words, INSIDE_WORD))
    bounds, ids, _, _ = Trie(pieces, prefix, LONGEST_WORD).split(codes, edges[:-1], edges[1:])
    return np.bincount(ids + 1, np.repeat(weights, np.diff(bounds)), len(pieces) + 1)[1:].round().astype(np.int64)
