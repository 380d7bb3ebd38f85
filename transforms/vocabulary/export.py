"""A vocabulary as Hugging Face's tokenizer files, where those can express it."""

import json
from typing import Any

from ..cleaning.settings import CleanSettings
from ..tokenizing.pretrained_files import BERT_SPECIALS, CONFIG, TOKENIZER, VOCAB, bert_tokenizer_json
from ..tokenizing.settings import TokenizerSettings
from .vocabulary import Vocabulary

_SPLITS = {"word": (r"[\s\x1c-\x1f]+", "Removed"), "syllable": (r"[\s\S]", "Isolated")}


def tokenizer_files(vocabulary: Vocabulary, tokenizer: TokenizerSettings, clean: CleanSettings) -> dict[str, bytes]:
    if tokenizer.kind == "wordpiece":
        return _wordpiece_files(vocabulary, tokenizer, clean)
    filters = clean.changed(["strip_punctuation", "stopwords", "min_token_length"]) or clean.normalize == "NFKC"
    if tokenizer.kind not in _SPLITS or filters or vocabulary.scheme.buckets or vocabulary.scheme.drops_unknown:
        return {}
    return _word_level_files(vocabulary, tokenizer, clean)


def _wordpiece_files(vocabulary: Vocabulary, tokenizer: TokenizerSettings, clean: CleanSettings) -> dict[str, bytes]:
    pieces = vocabulary.tokens.to_pylist()
    # BertTokenizer builds its own model and normalizer, which have no place for these two settings.
    is_plain_bert = not tokenizer.changed(["wordpieces_prefix", "clean_text"])
    config = {
        "tokenizer_class": "BertTokenizer" if is_plain_bert else "PreTrainedTokenizerFast",
        "do_lower_case": tokenizer.lowercase or clean.lowercase,
        "strip_accents": tokenizer.strip_accents,
        "tokenize_chinese_chars": tokenizer.handle_chinese_chars,
        "additional_special_tokens": [pieces[index] for index in vocabulary.scheme.reserved[len(BERT_SPECIALS) :]],
        "split_special_tokens": True,
        **dict(zip(BERT_SPECIALS, pieces, strict=False)),
    }
    return {
        TOKENIZER: bert_tokenizer_json(
            pieces, config | {"clean_text": tokenizer.clean_text}, tokenizer.wordpieces_prefix
        ),
        CONFIG: _dump(config, indent=2),
        VOCAB: "".join(f"{piece}\n" for piece in pieces).encode(),
    }


def _word_level_files(vocabulary: Vocabulary, tokenizer: TokenizerSettings, clean: CleanSettings) -> dict[str, bytes]:
    tokens, scheme = vocabulary.tokens.to_pylist(), vocabulary.scheme
    roles = dict(zip(BERT_SPECIALS, scheme.reserved, strict=False))
    pattern, behavior = _SPLITS[tokenizer.kind]
    steps = ["NFC"] * (clean.normalize == "NFC") + ["Lowercase"] * clean.lowercase
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    bert = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    description = {
        "version": "1.0",
        "added_tokens": [{"id": index, "content": tokens[index], "special": True, **flags} for index in roles.values()],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": step} for step in steps]},
        "pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": behavior, "invert": False},
        "post_processor": bert if scheme.templates else None,
        "model": {
            "type": "WordLevel",
            "unk_token": tokens[roles["unk_token"]],
            "vocab": {token: index for index, token in enumerate(tokens)},
        },
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **{role: tokens[index] for role, index in roles.items()}}
    return {TOKENIZER: _dump(description), CONFIG: _dump(config, indent=2)}


def _dump(value: Any, indent: int | None = None) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=indent).encode()
