"""Writing Hugging Face's tokenizer files, with which transformers loads a version."""

import json
import re
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from pydantic_core import to_json

from ..cleaning.cleaner import Cleaner
from ..cleaning.normalizing import Normalize
from ..cleaning.step import NoNormalizerError, Normalizer, TokenFilter
from ..vocabulary.vocabulary import Vocabulary

TOKENIZER_JSON, CONFIG_JSON, VOCAB_TXT = "tokenizer.json", "tokenizer_config.json", "vocab.txt"
BERT_SPECIALS = {"pad_token": "[PAD]", "unk_token": "[UNK]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
BERT_SPECIALS |= {"mask_token": "[MASK]"}
BERT_INPUTS = ["input_ids", "token_type_ids", "attention_mask"]
SERVE_OTHERWISE = "serve with Dataset.encoder"
_LOWERCASE = {"type": "Lowercase"}


class Export(NamedTuple):
    """The files with which transformers loads a version, by name."""

    files: dict[str, bytes]
    note: str | None = None
    """Why there is no tokenizer.json, or why it does not give the dataset's ids by itself."""

    @classmethod
    def refused(cls, reason: object) -> "Export":
        return cls({}, f"is not written, as {reason}; {SERVE_OTHERWISE}")


def normalizers_of(cleaner: Cleaner, separators: str | None = None) -> list[Normalizer]:
    """The normalizers that do all of the cleaning. Raises NoNormalizerError, which names the step, if none can.

    Tokens can be left out only where they lie between `separators`.
    """
    from ..cleaning.oniguruma import replacing

    normalizers: list[Normalizer] = []
    for step in cleaner.steps:
        try:
            if isinstance(step, TokenFilter) and separators:
                unwanted = step.unwanted_pattern(f"[^{separators}]")
                normalizers.append(replacing(f"(?<![^{separators}])(?:{unwanted})(?![^{separators}])", ""))
            elif step.changes_ids:
                normalizers += step.as_normalizers()
        except NoNormalizerError as error:
            raise NoNormalizerError(f"it cannot do clean.{step.name}: {error}") from None
    return normalizers


def subword_cleaning(vocabulary: Vocabulary, cleaner: Cleaner) -> tuple[list[Normalizer], list[Normalizer], str | None]:
    """The normalizers, the added tokens of the placeholders, and a note if the cleaning is left to the caller."""
    from ..cleaning.oniguruma import escape, replacing

    try:
        normalizers = normalizers_of(cleaner)
        _check_placeholders_stay(cleaner)
    except NoNormalizerError as error:
        clean = cleaner.normalization  # of whose forms NFC is the nearest that the library has
        nearest = Normalize(normalize="none" if clean.normalize == "none" else "NFC", lowercase=clean.lowercase)
        note = f"needs clean text, as {error}; clean it first, or {SERVE_OTHERWISE}"
        return nearest.as_normalizers(), added_tokens(vocabulary, cleaner.placeholders), note
    # The library looks for what its normalizers make of an added token, so that must be the placeholder again.
    if _LOWERCASE in normalizers:
        place = normalizers.index(_LOWERCASE) + 1
        normalizers[place:place] = [replacing(escape(each.lower()), each) for each in cleaner.placeholders]
    return normalizers, [each | {"normalized": True} for each in added_tokens(vocabulary, cleaner.placeholders)], None


def _check_placeholders_stay(cleaner: Cleaner) -> None:
    for step in (each for each in cleaner.steps if not isinstance(each, Normalize)):
        if changed := [each for each in cleaner.placeholders if step.serve_text(each) != each]:
            raise NoNormalizerError(f"clean.{step.name} changes {changed[0]}")


def word_level_files(vocabulary: Vocabulary, cleaner: Cleaner, separators: str | None) -> Export:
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
