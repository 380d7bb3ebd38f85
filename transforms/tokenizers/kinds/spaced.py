"""What BPE and Unigram share: their words keep the space before them, so that decoding gives the text back."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json
from tokenizers import Tokenizer

from ...cleaning.cleaner import Cleaner
from ...cleaning.personal_data import PLACEHOLDERS
from ...core import Tokens
from ...core.arrays import Array, ordinals, to_numpy, to_row_splits
from ...core.strings import code_points, utf8
from ...vocabulary.rules import VocabularyRules
from ...vocabulary.vocabulary import SpecialTokens, Vocabulary
from ..huggingface import BERT_SPECIALS, CONFIG_JSON, TOKENIZER_JSON, Export, added_tokens
from ..normalizers import subword_cleaning
from ..sampling import MAX_PIECES, Sample
from ..splitting import split_before
from ..subwords.runs import RunSplitter, fast_splitter, split_runs
from .trained import Trained


class Spaced(Trained):
    """A subclass needs `learn`, `describe_model` and `join`."""

    def learn(self, sample: Sample, characters: Counter[str], size: int, least_count: int) -> dict[str, float]:
        """At most `size` pieces, each with its `detail`. Those that other pieces need come first."""
        raise NotImplementedError

    @staticmethod
    def describe_model(vocabulary: Vocabulary) -> dict[str, Any]:
        """The `model`, `pre_tokenizer` and `decoder` of tokenizer.json."""
        raise NotImplementedError

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return split_runs(texts, offsets=False)

    def _spans(self, texts: pa.StringArray, tokens: Tokens, wanted: Array) -> tuple[Array, Array]:
        """Give the span of each character rather than each token, since the pieces are not known yet."""
        sizes = to_numpy(pc.utf8_length(texts))
        is_kept = np.repeat(wanted[tokens.indices], to_numpy(pc.utf8_length(tokens.dictionary))[tokens.indices])
        return to_row_splits(is_kept)[to_row_splits(sizes)], ordinals(sizes)[is_kept, None] + np.arange(2)

    def cut_at_morphemes(self, texts: pa.StringArray) -> Tokens:
        spaced = pc.binary_join_element_wise("", texts, " ")
        morphemes, (row_splits, data) = self.morph.split(spaced, offsets=True), utf8(spaced)
        assert morphemes.spans is not None
        characters = np.flatnonzero(data & 0xC0 != 0x80)
        starts = characters[
            morphemes.spans[:, 0] + np.repeat(np.searchsorted(characters, row_splits[:-1]), morphemes.lengths)
        ]
        return split_before(spaced, starts - (data[starts - 1] == 32), offsets=False)

    def mark(self, special_tokens: SpecialTokens) -> SpecialTokens:
        return special_tokens.model_copy(update={"model": self.kind})

    def count_characters(self, counts: pa.RecordBatch) -> Counter[str]:
        row_splits, codes = code_points(counts["token"])
        totals = np.bincount(codes, np.repeat(to_numpy(counts["count"]), np.diff(row_splits)))
        return Counter({chr(code): int(totals[code]) for code in np.flatnonzero(totals).tolist()})

    def train(self, counts: pa.RecordBatch, characters: Counter[str], rules: VocabularyRules) -> pa.RecordBatch:
        """Learn the pieces, and estimate their counts from the sample."""
        sample, settings = Sample.of(counts), rules.settings
        fixed = dict.fromkeys([*rules.head, *rules.placeholders], 0.0)
        is_text = ~to_numpy(pc.is_in(sample.words, pa.array(rules.placeholders, pa.string())))
        size = min(settings.max_size or MAX_PIECES, MAX_PIECES) - len(fixed)
        learnt = self.learn(
            Sample(sample.words.filter(is_text), sample.weights[is_text]), characters, size, settings.min_frequency
        )
        details = fixed | {piece: detail for piece, detail in learnt.items() if piece not in fixed}

        pieces, numbers = pa.array(list(details), pa.string()), np.array(list(details.values()), float)
        special_tokens = replace(rules, parent=None).lay_out_ids(len(pieces))
        used = self.to_pieces(
            replace(Tokens.whole(sample.words), spans=None),
            Vocabulary(pieces, numbers, special_tokens, details=numbers),
        )
        ids = to_numpy(pc.index_in(used.dictionary, pieces))[used.indices]
        estimates = np.bincount(ids, np.repeat(sample.weights, used.lengths), len(pieces)).round().astype(np.int64)
        return pa.record_batch({"token": pieces, "count": estimates, "detail": numbers})

    @classmethod
    def to_pieces(cls, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        words, characters = tokens.dictionary, tokens.spans
        is_whole = to_numpy(pc.is_in(words, pa.array(PLACEHOLDERS)))
        if is_whole.any():  # without masking, a piece of the same spelling may have been learnt, and has a detail
            is_whole = is_whole & to_numpy(pc.is_in(words, vocabulary.tokens.filter(vocabulary.details == 0)))
        parts = _splitter(cls, vocabulary).split_runs(words.filter(~is_whole), characters is not None)
        if is_whole.any():
            parts = Tokens.interleave([parts, Tokens.whole(words.filter(is_whole))], is_whole)
        if characters is None:
            return tokens.refine(parts)
        edges = to_row_splits(to_numpy(pc.utf8_length(words))[tokens.indices])
        pieces = replace(tokens, spans=edges[:-1, None]).refine(parts)
        assert pieces.spans is not None
        return replace(
            pieces, spans=np.stack([characters[pieces.spans[:, 0], 0], characters[pieces.spans[:, 1] - 1, 1]], axis=1)
        )

    def to_library(self, vocabulary: Vocabulary) -> Tokenizer:
        return Tokenizer.from_buffer(to_json(self.describe_model(vocabulary)))

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
        reserved = vocabulary.spell(vocabulary.special_tokens.reserved)
        steps, placeholders, note = subword_cleaning(vocabulary, cleaner)
        description = self.describe_model(vocabulary) | {
            "added_tokens": added_tokens(vocabulary, reserved, special=True) + placeholders,
            "normalizer": {"type": "Sequence", "normalizers": steps},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        }
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "additional_special_tokens": reserved[len(BERT_SPECIALS) :],
            "split_special_tokens": True,
            "clean_up_tokenization_spaces": False,
            **dict(zip(BERT_SPECIALS, reserved, strict=False)),
            "bos_token": "[CLS]",
            "eos_token": "[SEP]",
        }
        return Export({TOKENIZER_JSON: to_json(description), CONFIG_JSON: to_json(config, indent=2)}, note)


@lru_cache(maxsize=4)
def _splitter(kind: type[Spaced], vocabulary: Vocabulary) -> RunSplitter:
    source = to_json(kind.describe_model(vocabulary))
    splitter = fast_splitter(Tokenizer.from_buffer(source), vocabulary.tokens, source)
    assert splitter
    return splitter
