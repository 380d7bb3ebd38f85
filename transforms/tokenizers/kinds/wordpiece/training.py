"""WordPiece training, on a sample of the counted words."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from ....core.arrays import Array, to_numpy
from ....core.strings import code_points
from ....errors import UserError
from ....vocabulary.rules import VocabularyRules
from ...sampling import LONGEST_WORD, MAX_PIECES, Sample
from ...trie import Trie
from .pieces import INSIDE_WORD


def count_characters(counts: pa.RecordBatch) -> Counter[str]:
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


def train_pieces(
    counts: pa.RecordBatch, characters: Counter[str], rules: VocabularyRules, prefix: str, limit_alphabet: int | None
) -> pa.RecordBatch:
    """Learn the pieces, and estimate their counts. The alphabet comes first, and the rest in the order learnt."""
    reserved, settings, sample = [*rules.head, *rules.placeholders], rules.settings, Sample.of(counts)
    size = min(settings.max_size or MAX_PIECES, MAX_PIECES)
    alphabet, continuations = _alphabet(characters, prefix, limit_alphabet, size - len(reserved))
    library = Tokenizer(models.WordPiece(unk_token=settings.oov_token))
    library.pre_tokenizer = pre_tokenizers.CharDelimiterSplit("\t")
    trainer = trainers.WordPieceTrainer(
        vocab_size=size,
        min_frequency=int(np.ceil(settings.min_frequency / sample.scale)),
        # Left to itself the trainer numbers symbols in a hash table's order, and breaks ties by those numbers.
        special_tokens=[*reserved, *alphabet, *continuations],
        limit_alphabet=0,
        continuing_subword_prefix=prefix,
        show_progress=False,
    )
    library.train_from_iterator(sample.texts("\t"), trainer)
    ids = library.get_vocab()
    pieces = pa.array(sorted(ids, key=ids.get), pa.string())
    return pa.record_batch({"token": pieces, "count": _count_pieces(pieces, prefix, *sample)})


def _alphabet(characters: Counter[str], prefix: str, limit: int | None, space: int) -> tuple[list[str], list[str]]:
    """Choose the one-character pieces: the characters, and their prefixed forms for use inside a word."""
    totals = Counter[str]()
    for key, count in characters.items():
        totals[key[-1]] += count
    alphabet = sorted(sorted(totals, key=lambda letter: (-totals[letter], letter))[:limit])
    continuations = [prefix + letter for letter in alphabet if INSIDE_WORD + letter in characters]
    if len(alphabet) + len(continuations) > space:
        raise UserError(
            f"the corpus's alphabet alone takes {len(alphabet) + len(continuations)} ids, and vocabulary.max_size "
            f"leaves {space}; raise it, or set tokenizer.limit_alphabet to keep only the commonest characters"
        )
    return alphabet, continuations


def _count_pieces(pieces: pa.StringArray, prefix: str, words: pa.StringArray, weights: Array) -> Array:
    """Count how often each piece is used when these words, with these weights, are cut into pieces."""
    edges, codes = code_points(pc.utf8_ltrim(words, INSIDE_WORD))
    bounds, ids, _, _ = Trie(pieces, prefix, LONGEST_WORD).split(codes, edges[:-1], edges[1:])
    return np.bincount(ids + 1, np.repeat(weights, np.diff(bounds)), len(pieces) + 1)[1:].round().astype(np.int64)
