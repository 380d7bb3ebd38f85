"""The program that loads a tokenizer with transformers' `AutoTokenizer`, and gives its files in their stored form.

It runs in a child process that hides PyTorch, whose import would cost the job seconds and half a gigabyte.
"""

import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_USUAL_NAMES = {
    "pad_token": ["[PAD]", "<pad>", "<|pad|>"],
    "unk_token": ["[UNK]", "<unk>"],
    "cls_token": ["[CLS]"],
    "sep_token": ["[SEP]"],
    "mask_token": ["[MASK]", "<mask>"],
    "bos_token": ["<s>", "<|begin_of_text|>", "<bos>"],
    "eos_token": ["</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>"],
}
_LANGUAGES = ("src_lang", "tgt_lang")
_OF_THIS_MACHINE = ("is_local", "local_files_only", "name_or_path")


class RefusalError(Exception):
    """Why the tokenizer cannot be used, in words that follow its name."""


def load() -> Callable[[dict[str, Any]], dict[str, bytes] | str]:
    sys.modules["torch"] = None  # type: ignore[assignment]
    return _files_or_reason


def _files_or_reason(request: dict[str, Any]) -> dict[str, bytes] | str:
    try:
        return _resolve(**request)
    except RefusalError as refusal:
        return str(refusal)
    except Exception as error:  # transformers passes on whatever a file or the network raises
        return _explain(error, request["options"].get("local_files_only", False))


def _resolve(source: str, options: dict[str, Any], languages: dict[str, str]) -> dict[str, bytes]:
    """`source` is a hub name or a folder, and `options` say how to fetch it."""
    from transformers import AutoTokenizer
    from transformers.models.auto.tokenization_auto import get_tokenizer_config

    config = get_tokenizer_config(source, **options)
    if (code := config.get("auto_map")) and (isinstance(code, list) or "AutoTokenizer" in code):
        raise RefusalError(
            f"needs the code of its repository ({config.get('tokenizer_class') or code}), which malmoi never runs; "
            "name a tokenizer that transformers loads without trust_remote_code"
        )
    if Path(source).is_absolute():
        _complete_folder(Path(source), config)
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **options, **languages)
    _check(tokenizer, config.get("tokenizer_class"))
    if tokenizer.pad_token is None:
        tokenizer.add_special_tokens({"pad_token": tokenizer.eos_token or tokenizer.sep_token or "[PAD]"})

    facts = _languages(tokenizer, config, languages) | _normalizer_settings(tokenizer)
    facts |= {key: getattr(tokenizer, key) for key in ("model_input_names", "padding_side", "truncation_side")}
    facts["stop_tokens"] = _stop_tokens(tokenizer, source, options) or config.get("stop_tokens", [])
    facts["target_special_ids"] = _target_special_ids(tokenizer) if facts.get("tgt_lang") else None
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        paths = [*Path(folder).glob("tokenizer*.json"), *Path(folder).rglob("*.jinja")]
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    saved = {
        key: each for key, each in json.loads(files["tokenizer_config.json"]).items() if key not in _OF_THIS_MACHINE
    }
    return files | {"tokenizer_config.json": json.dumps(saved | facts, ensure_ascii=False, indent=2).encode()}


def _complete_folder(folder: Path, config: dict[str, Any]) -> None:
    """Write into a copied folder's config what transformers cannot tell from a lone tokenizer.json or vocab.txt."""
    model = folder / "config.json"
    if model.exists() and b'"model_type"' not in model.read_bytes():  # some other program's
        model.unlink()
    is_classless = "tokenizer_class" not in config and not model.exists()
    if (file := folder / "tokenizer.json").exists():
        config = _usual_settings(file) | config if is_classless else config
    elif (file := folder / "vocab.txt").exists():
        if is_classless or config.get("tokenizer_class") in ("PreTrainedTokenizerFast", "TokenizersBackend"):
            config = config | {"tokenizer_class": "BertTokenizer"}
        config = _bert_settings(file, config) | config
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def _usual_settings(file: Path) -> dict[str, Any]:
    """The roles of a tokenizer.json's special tokens, by their usual names."""
    specials = {each["content"] for each in json.loads(file.read_bytes()).get("added_tokens", []) if each["special"]}
    settings: dict[str, Any] = {
        role: name for role, names in _USUAL_NAMES.items() for name in names[::-1] if name in specials
    }
    if "[SEP]" in specials:
        settings["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    return settings | {"tokenizer_class": "TokenizersBackend"}


def _bert_settings(file: Path, config: dict[str, Any]) -> dict[str, Any]:
    """A vocab.txt with capitals is cased. One with Hangul syllables keeps accents, as stripping would break those."""
    pieces = file.read_text("utf-8").split("\n")
    needed = {_USUAL_NAMES[role][0] for role in ("unk_token", "cls_token", "sep_token") if role not in config}
    if config.get("tokenizer_class") == "BertTokenizer" and (lacking := needed.difference(pieces)):
        raise RefusalError(f"is no BERT vocabulary, with one piece a line: it lacks {', '.join(sorted(lacking))}")
    if "do_lower_case" in config:
        return {}
    words = "".join(piece for piece in pieces if not re.fullmatch(r"\[.+\]|<.+>", piece))
    return {
        "do_lower_case": not re.search("[A-Z]", words),
        "strip_accents": False if re.search("[가-힣]", words) else None,
    }


def _check(tokenizer: Any, named_class: str | None) -> None:
    """Refuse what transformers loads without an error, but not as the model's authors did."""
    from tokenizers.models import WordPiece
    from transformers.models.auto.tokenization_auto import tokenizer_class_from_name

    if not hasattr(tokenizer, "backend_tokenizer"):
        raise RefusalError(
            f"is a {type(tokenizer).__name__}, which transformers runs only in Python and cannot store as a "
            "tokenizer.json; name another tokenizer"
        )
    pieces = tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()
    if isinstance(model := tokenizer.backend_tokenizer.model, WordPiece):
        marked = [sum(piece.startswith(mark) for piece in pieces) for mark in ("▁", model.continuing_subword_prefix)]
        if marked[0] > marked[1]:
            raise RefusalError(
                "holds SentencePiece's pieces, marked with ▁ as KoBERT's are, and WordPiece would give them wrong "
                "ids; name a folder or hub model with the tokenizer's own tokenizer.json"
            )
    if named_class and not tokenizer_class_from_name(named_class) and not tokenizer.init_kwargs.get("tokenizer_file"):
        raise RefusalError(f"is a {named_class}, which transformers does not have; name another tokenizer")
    if not pieces:
        raise RefusalError("has no tokens but special ones; check that its tokenizer's files are all there")


def _languages(tokenizer: Any, config: dict[str, Any], given: dict[str, str]) -> dict[str, Any]:
    """The language codes that the settings or the files name. A class's own fallback, English, is no evidence."""
    if not hasattr(tokenizer, "set_tgt_lang_special_tokens"):
        if given:
            raise RefusalError(f"has no language codes; remove tokenizer.{next(iter(given))}")
        return {}
    codes = {key: given.get(key) or config.get(key) for key in _LANGUAGES}
    for key, code in codes.items():
        if code and code not in tokenizer.get_added_vocab():
            raise RefusalError(f"has no language {code!r}; set tokenizer.{key} to a code such as {_korean(tokenizer)}")
    return codes


def _korean(tokenizer: Any) -> str:
    return next((str(token) for token in tokenizer.get_added_vocab() if re.match("kor?_", token)), "ko_KR")


def _normalizer_settings(tokenizer: Any) -> dict[str, Any]:
    """BERT's normalizer as it runs, so that the two stored files agree about it."""
    from tokenizers.normalizers import BertNormalizer

    if not isinstance(normalizer := tokenizer.backend_tokenizer.normalizer, BertNormalizer):
        return {}
    return {
        "do_lower_case": normalizer.lowercase,
        "strip_accents": normalizer.strip_accents,
        "tokenize_chinese_chars": normalizer.handle_chinese_chars,
    }


def _stop_tokens(tokenizer: Any, source: str, options: dict[str, Any]) -> list[str]:
    """The tokens at which the model's generation_config.json ends an answer."""
    from transformers.utils import cached_file

    with suppress(OSError):  # most models have none
        ids = json.loads(Path(cached_file(source, "generation_config.json", **options)).read_bytes()).get(
            "eos_token_id"
        )
        tokens = tokenizer.convert_ids_to_tokens([ids] if isinstance(ids, int) else ids or [])
        return [token for token in tokens if token]
    return []


def _target_special_ids(tokenizer: Any) -> list[list[int]]:
    """The ids before and behind a target."""
    encoded = tokenizer(text_target="a")
    places = [place for place, text in enumerate(encoded.sequence_ids()) if text is not None]
    return [encoded["input_ids"][: places[0]], encoded["input_ids"][places[-1] + 1 :]]


def _explain(error: BaseException, is_offline: bool) -> str:
    from huggingface_hub import errors

    def is_caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(each, kinds) for each in _causes(error))

    if is_caused_by(errors.GatedRepoError):
        return "is a gated model; accept its terms on its page of the hub, then run `hf auth login` or set HF_TOKEN"
    if is_caused_by(errors.RevisionNotFoundError):
        return "has no such revision on the Hugging Face hub; check tokenizer.revision"
    if is_caused_by(errors.RepositoryNotFoundError):
        return "is no file or folder, and no public model on the Hugging Face hub; check the name, or set HF_TOKEN"
    cause = str([*_causes(error)][-1]).strip().partition("\n")[0]
    if is_offline:
        return (
            "is no file or folder, and is not in the cache while the Hugging Face hub is offline or out of reach; "
            "check the network and HF_HUB_OFFLINE, or name a folder from save_pretrained"
        )
    if is_caused_by(errors.LocalEntryNotFoundError, errors.HfHubHTTPError):
        return (
            f"is no file or folder, and the Hugging Face hub did not give it ({cause}); check the name and the network"
        )
    return f"cannot be read as a tokenizer by transformers: {type(error).__name__}: {cause}"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
