"""`kind: unigram`: SentencePiece's Unigram model, learnt from the corpus."""

import io
import re
from collections import Counter
from typing import Any

from ...errors import UserError
from ...vocabulary.vocabulary import Vocabulary
from ..sampling import Sample
from ..subwords.unigram import METASPACE, WORD_MARK
from .spaced import Spaced

_NEVER = -1000.0
"""The score of a reserved token, so that text which spells one is cut like any other."""
_RESERVED_LETTERS = "[PAD][UNK][CLS][SEP][MASK]"
"""These are always known, since any token outscores unknown letters."""
_WORD = re.compile(r" ?[^\s▁\0]+")


class Unigram(Spaced):
    @property
    def libraries(self) -> tuple[str, ...]:
        return (*super().libraries, "sentencepiece")

    def learn(self, sample: Sample, characters: Counter[str], size: int, least_count: int) -> dict[str, float]:
        """SentencePiece trains, as it takes counts and gives the same pieces each time, and tokenizers does neither."""
        alphabet = sorted({WORD_MARK, *characters, *_RESERVED_LETTERS} - {" "})
        if size <= len(alphabet):
            raise UserError(
                f"the alphabet alone takes {len(alphabet)} ids, and vocabulary.max_size leaves {size}; raise it"
            )
        words = Counter[str]()
        for text, weight in zip(sample.words.to_pylist(), sample.weights.round().tolist(), strict=True):
            for word in _WORD.findall(text):
                words[word] += int(weight)
        unseen = set(alphabet).difference(*words) - {WORD_MARK}
        scores = _train(words, size - len(unseen)) if words else {}
        least = min(scores.values(), default=0)
        longer = [piece for piece in scores if len(piece) > 1][: size - len(alphabet)]
        return {piece: scores.get(piece, least) for piece in (*alphabet, *longer)}

    @staticmethod
    def describe_model(vocabulary: Vocabulary) -> dict[str, Any]:
        assert vocabulary.details is not None
        scores = [score or _NEVER for score in vocabulary.details.tolist()]
        model = {
            "type": "Unigram",
            "unk_id": vocabulary.special_tokens.unknown_id,
            "vocab": list(zip(vocabulary.tokens.to_pylist(), scores, strict=True)),
        }
        return {"version": "1.0", "model": model, "pre_tokenizer": METASPACE, "decoder": METASPACE}

    def join(self, tokens: list[str]) -> str:
        return "".join(tokens).replace(WORD_MARK, " ").removeprefix(" ")


def _train(words: Counter[str], size: int) -> dict[str, float]:
    """Each piece with its score, the likeliest first."""
    import sentencepiece

    stored = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{word}\t{count}" for word, count in words.items()),
        input_format="tsv",
        model_writer=stored,
        vocab_size=size + 1,  # with its unknown piece
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        num_threads=2,  # fixed, as the order of its sums follows from it
        minloglevel=2,
        **dict.fromkeys(["bos_id", "eos_id"], -1),
        **dict.fromkeys(
            ["add_dummy_prefix", "remove_extra_whitespaces", "split_by_unicode_script", "split_by_number"], False
        ),
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=stored.getvalue())
    return {model.id_to_piece(index): model.get_score(index) for index in range(1, len(model))}
