"""`kind: word`: the runs of text between white space. `kind: syllable`: each character, spaces included."""

import re

import pyarrow as pa
from pydantic_core import to_json

from ...cleaning.cleaner import Cleaner
from ...cleaning.step import NoNormalizerError
from ...core import LARGEST_CHUNK_BYTES, Tokens
from ...vocabulary.vocabulary import Vocabulary
from ..huggingface import BERT_INPUTS, BERT_SPECIALS, CONFIG_JSON, TOKENIZER_JSON, Export
from ..normalizers import normalizers_of
from ..splitting import respell, split_words
from ..tokenizer import Tokenizer

_SPACES = r"\s\x1c-\x1f"
"""What `str.split` takes for white space, for the regular expressions of the tokenizers library."""


class Word(Tokenizer):
    sets_placeholders_apart = False

    @property
    def chunk_bytes(self) -> int:
        """Words take little memory, and each distinct one is counted and looked up once a chunk."""
        return LARGEST_CHUNK_BYTES

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return split_words(texts, offsets)

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
        return _word_level_files(vocabulary, cleaner, separators=_SPACES)


class Syllable(Tokenizer):
    ignored = {"clean": ("min_token_length",)}

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        return respell(texts, str, offsets).tokens()

    def join(self, tokens: list[str]) -> str:
        return "".join(tokens)

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
        return _word_level_files(vocabulary, cleaner, separators=None)


def _word_level_files(vocabulary: Vocabulary, cleaner: Cleaner, separators: str | None) -> Export:
    """Build the tokenizer files for a vocabulary of whole tokens, unless they would give other ids.

    `separators` is the inside of a regex character class at which text is cut. With None, each character is a token.
    """
    special_tokens = vocabulary.special_tokens
    if special_tokens.buckets or special_tokens.drops_unknown:
        return Export.refused("it can neither drop unknown tokens nor put them into buckets")
    try:
        steps = normalizers_of(cleaner, separators)
    except NoNormalizerError as error:
        return Export.refused(error)
    tokens, roles = vocabulary.tokens.to_pylist(), dict(zip(BERT_SPECIALS, special_tokens.reserved, strict=False))
    whole = "|".join([*map(re.escape, cleaner.placeholders), r"[\s\S]"])
    pattern, behavior = (f"[{separators}]+", "Removed") if separators else (whole, "Isolated")
    if separators:  # the model would find a reserved token in its vocabulary, if text spelt it
        reserved = "|".join(re.escape(tokens[index]) for index in special_tokens.reserved)
        spelt = {"Regex": f"(?<![^{separators}])(?:{reserved})(?![^{separators}])"}
        steps.append({"type": "Replace", "pattern": spelt, "content": tokens[roles["unk_token"]]})
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    bert = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    description = {
        "version": "1.0",
        "added_tokens": [{"id": index, "content": tokens[index], "special": True, **flags} for index in roles.values()],
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False},
        "post_processor": bert if special_tokens.templates else None,
        "model": {
            "type": "WordLevel",
            "unk_token": tokens[roles["unk_token"]],
            "vocab": {token: index for index, token in enumerate(tokens)},
        },
    }
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": BERT_INPUTS if special_tokens.templates else ["input_ids", "attention_mask"],
        "split_special_tokens": True,
        **{role: tokens[index] for role, index in roles.items()},
    }
    return Export({TOKENIZER_JSON: to_json(description), CONFIG_JSON: to_json(config, indent=2)})
