"""Exporting a trained WordPiece vocabulary as Hugging Face's tokenizer files."""

import json

from pydantic_core import to_json

from ....cleaning.settings import CleanSettings
from ....vocabulary.vocabulary import Vocabulary
from ...huggingface import (
    BERT_INPUTS,
    BERT_SPECIALS,
    CONFIG_JSON,
    TOKENIZER_JSON,
    VOCAB_TXT,
    added_tokens,
    bert_tokenizer_json,
)
from .settings import WordPieceSettings


def wordpiece_files(vocabulary: Vocabulary, tokenizer: WordPieceSettings, clean: CleanSettings) -> dict[str, bytes]:
    pieces = vocabulary.tokens.to_pylist()
    config = {
        # BertTokenizer builds a normalizer of its own, without NFC. AutoTokenizer is told to take the file as it is.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": BERT_INPUTS,
        "do_lower_case": tokenizer.lowercase or clean.lowercase,
        "strip_accents": tokenizer.strip_accents,
        "tokenize_chinese_chars": tokenizer.handle_chinese_chars,
        "additional_special_tokens": [
            pieces[index] for index in vocabulary.special_tokens.reserved[len(BERT_SPECIALS) :]
        ],
        "split_special_tokens": True,
        **dict(zip(BERT_SPECIALS, pieces, strict=False)),
    }
    bert = bert_tokenizer_json(pieces, config | {"clean_text": tokenizer.clean_text}, tokenizer.wordpieces_prefix)
    description = json.loads(bert)
    if clean.normalize != "none":  # the library's NFKC would not spare chat jamo, so NFC is the nearest it has
        description["normalizer"] = {"type": "Sequence", "normalizers": [{"type": "NFC"}, description["normalizer"]]}
    description["added_tokens"] += added_tokens(vocabulary, clean.placeholders)
    vocab = "".join(f"{piece}\n" for piece in pieces).encode()
    return {TOKENIZER_JSON: to_json(description), CONFIG_JSON: to_json(config, indent=2), VOCAB_TXT: vocab}
