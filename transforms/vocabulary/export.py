"""A vocabulary as Hugging Face's tokenizer files, where those can express it."""

import json
import re
from typing import Any

from pydantic_core import to_json

from ..cleaning.settings import CleanSettings
from ..tokenizing.pretrained_files import BERT_INPUTS, BERT_SPECIALS, CONFIG, TOKENIZER, VOCAB, bert_tokenizer_json
from ..tokenizing.settings import TokenizerSettings
from .vocabulary import Vocabulary

_SPACES = r"\s\x1c-\x1f"
_SPLITS = {"word": (f"[{_SPACES}]+", "Removed"), "syllable": (r"[\s\S]", "Isolated")}


def tokenizer_files(vocabulary: Vocabulary, tokenizer: TokenizerSettings, clean: CleanSettings) -> dict[str, bytes]:
    if tokenizer.kind == "wordpiece":
        return _wordpiece_files(vocabulary, tokenizer, clean)
    filters = clean.changed(["strip_punctuation", "stopwords", "min_token_length"]) or clean.normalize == "NFKC"
    if tokenizer.kind not in _SPLITS or filters or vocabulary.scheme.buckets or vocabulary.scheme.drops_unknown:
        return {}
    return _word_level_files(vocabulary, tokenizer, clean)


def _wordpiece_files(vocabulary: Vocabulary, tokenizer: TokenizerSettings, clean: CleanSettings) -> dict[str, bytes]:
    pieces = vocabulary.tokens.to_pylist()
    config = {
        # BertTokenizer builds a normalizer of its own, without NFC. AutoTokenizer is told to take the file as it is.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": BERT_INPUTS,
        "do_lower_case": tokenizer.lowercase or clean.lowercase,
        "strip_accents": tokenizer.strip_accents,
        "tokenize_chinese_chars": tokenizer.handle_chinese_chars,
        "additional_special_tokens": [pieces[index] for index in vocabulary.scheme.reserved[len(BERT_SPECIALS) :]],
        "split_special_tokens": True,
        **dict(zip(BERT_SPECIALS, pieces, strict=False)),
    }
    bert = bert_tokenizer_json(pieces, config | {"clean_text": tokenizer.clean_text}, tokenizer.wordpieces_prefix)
    description = json.loads(bert)
    if clean.normalize != "none":  # the library's NFKC would not spare chat jamo, so NFC is the nearest it has
        description["normalizer"] = {"type": "Sequence", "normalizers": [{"type": "NFC"}, description["normalizer"]]}
    vocab = "".join(f"{piece}\n" for piece in pieces).encode()
    return {TOKENIZER: _dump(description), CONFIG: _dump(config, indent=2), VOCAB: vocab}


def _word_level_files(vocabulary: Vocabulary, tokenizer: TokenizerSettings, clean: CleanSettings) -> dict[str, bytes]:
    tokens, scheme = vocabulary.tokens.to_pylist(), vocabulary.scheme
    roles = dict(zip(BERT_SPECIALS, scheme.reserved, strict=False))
    pattern, behavior = _SPLITS[tokenizer.kind]
    steps: list[dict[str, Any]] = [{"type": "NFC"}] * (clean.normalize == "NFC")
    steps += [{"type": "Lowercase"}] * clean.lowercase
    # The model would find a reserved token in its vocabulary, if text spelt it.
    reserved = "|".join(re.escape(tokens[index]) for index in scheme.reserved)
    spelt = {"Regex": rf"(?<![^{_SPACES}])(?:{reserved})(?![^{_SPACES}])"}
    steps += [{"type": "Replace", "pattern": spelt, "content": tokens[roles["unk_token"]]}] * (tokenizer.kind == "word")
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    bert = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    description = {
        "version": "1.0",
        "added_tokens": [{"id": index, "content": tokens[index], "special": True, **flags} for index in roles.values()],
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False},
        "post_processor": bert if scheme.templates else None,
        "model": {
            "type": "WordLevel",
            "unk_token": tokens[roles["unk_token"]],
            "vocab": {token: index for index, token in enumerate(tokens)},
        },
    }
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": BERT_INPUTS if scheme.templates else ["input_ids", "attention_mask"],
        "split_special_tokens": True,
        **{role: tokens[index] for role, index in roles.items()},
    }
    return {TOKENIZER: _dump(description), CONFIG: _dump(config, indent=2)}


def _dump(value: Any, indent: int | None = None) -> bytes:
    return to_json(value, indent=indent)  # several times as fast as the json module
