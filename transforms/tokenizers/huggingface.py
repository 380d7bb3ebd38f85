"""Writing Hugging Face's tokenizer files, with which transformers loads a version."""

import json
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from pydantic_core import to_json

from ..vocabulary.vocabulary import Vocabulary

TOKENIZER_JSON, CONFIG_JSON, VOCAB_TXT = "tokenizer.json", "tokenizer_config.json", "vocab.txt"
BERT_SPECIALS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
BERT_SPECIALS |= {"mask_token": "[MASK]"}
BERT_INPUTS = ["input_ids", "token_type_ids", "attention_mask"]
SERVE_OTHERWISE = "serve with Dataset.encoder"


class Export(NamedTuple):
    """The files with which transformers loads a version, by name."""

    files: dict[str, bytes]
    note: str | None = None
    """Why there is no tokenizer.json, or why it does not give the dataset's ids by itself."""

    @classmethod
    def refused(cls, reason: object) -> "Export":
        return cls({}, f"is not written, as {reason}; {SERVE_OTHERWISE}")


def added_tokens(vocabulary: Vocabulary, names: Iterable[str], special: bool = False) -> list[dict[str, Any]]:
    """The entries of tokenizer.json for those of these tokens that have an id, which the library then keeps whole."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": special}
    ids = {name: vocabulary.tokens.index(name).as_py() for name in names}
    return [{"id": index, "content": name, **flags} for name, index in ids.items() if index >= 0]


def bert_tokenizer_json(pieces: list[str], config: dict[str, Any], prefix: str = "##") -> bytes:
    """Build the tokenizer.json of a WordPiece vocabulary, given the entries of its tokenizer_config.json."""
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

    ids = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=config["unk_token"], continuing_subword_prefix=prefix))
    tokenizer.normalizer = normalizers.BertNormalizer(
        clean_text=config.get("clean_text", True),
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
        strip_accents=config.get("strip_accents"),
        lowercase=config["do_lower_case"],
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece(prefix)
    sep, cls = ((config[role], ids[config[role]]) for role in ("sep_token", "cls_token"))
    tokenizer.post_processor = processors.BertProcessing(sep, cls)
    specials = [*(config[role] for role in BERT_SPECIALS), *config.get("additional_special_tokens", [])]
    tokenizer.add_special_tokens([token for token in specials if token in ids])
    return str(tokenizer.to_str()).encode()


def fitted_to_rows(files: dict[str, bytes], columns: Container[str], end_token: str | None) -> dict[str, bytes]:
    """A version's files, whose tokenizer gives no input that the rows lack, and has any `end_token` as its end of text.

    `Trainer` pads with the tokenizer that it is given, and would add a mask that lets packed documents see each other.
    """
    if CONFIG_JSON not in files:
        return files
    config = json.loads(files[CONFIG_JSON])
    changes: dict[str, Any] = {"model_input_names": [name for name in config["model_input_names"] if name in columns]}
    fitted = config | changes | ({"eos_token": end_token} if end_token else {})
    return files if fitted == config else files | {CONFIG_JSON: to_json(fitted, indent=2)}
