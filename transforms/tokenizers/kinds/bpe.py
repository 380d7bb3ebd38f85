"""`kind: bpe`: byte-level BPE, learnt from the corpus. Any text has tokens, and they decode to that text."""

import json
from collections import Counter
from math import ceil
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from ...errors import UserError
from ...vocabulary.vocabulary import Vocabulary
from ..sampling import Sample
from .spaced import Spaced

_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
_BETWEEN_WORDS = "\x1f"


class Bpe(Spaced):
    def learn(self, sample: Sample, characters: Counter[str], size: int, least_count: int) -> dict[str, float]:
        """With the whole alphabet given in order, the library breaks ties alike each time."""
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        if size < len(alphabet):
            raise UserError(f"the 256 bytes need an id each, and vocabulary.max_size leaves {size}; raise it")
        library = Tokenizer(models.BPE())
        steps = [pre_tokenizers.CharDelimiterSplit(_BETWEEN_WORDS), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        library.pre_tokenizer = pre_tokenizers.Sequence(steps)
        least = ceil(least_count / sample.scale)
        trainer = trainers.BpeTrainer(
            vocab_size=size, min_frequency=least, initial_alphabet=alphabet, show_progress=False
        )
        library.train_from_iterator(sample.texts(_BETWEEN_WORDS), trainer)
        pieces = dict.fromkeys(alphabet, 0.0)
        for first, second in json.loads(library.to_str())["model"]["merges"]:
            pieces.setdefault(first + second, len(first))
        return pieces

    @staticmethod
    def describe_model(vocabulary: Vocabulary) -> dict[str, Any]:
        assert vocabulary.details is not None
        pieces, cuts = vocabulary.tokens.to_pylist(), vocabulary.details.astype(int).tolist()
        merges = [[piece[:cut], piece[cut:]] for piece, cut in zip(pieces, cuts, strict=True) if cut]
        model = {"type": "BPE", "vocab": {piece: index for index, piece in enumerate(pieces)}, "merges": merges}
        return {"version": "1.0", "model": model, "pre_tokenizer": _BYTE_LEVEL, "decoder": _BYTE_LEVEL}

    def join(self, tokens: list[str]) -> str:
        return str(decoders.ByteLevel().decode(tokens))
