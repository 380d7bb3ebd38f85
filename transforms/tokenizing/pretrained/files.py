"""Fetching a pretrained tokenizer, and the form in which it is stored: tokenizer.json and tokenizer_config.json."""

import json
import posixpath
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ... import storage
from ...errors import UserError
from ..huggingface import (
    BERT_INPUTS,
    BERT_SPECIALS,
    CONFIG_JSON,
    TOKENIZER_JSON,
    VOCAB_TXT,
    bert_tokenizer_json,
    token_name,
)

CHAT_TEMPLATE = "chat_template.jinja"
_USUAL_NAMES = {
    "pad_token": ["[PAD]", "<pad>", "<|pad|>"],
    "unk_token": ["[UNK]", "<unk>"],
    "cls_token": ["[CLS]"],
    "sep_token": ["[SEP]"],
    "mask_token": ["[MASK]", "<mask>"],
    "bos_token": ["<s>", "<|begin_of_text|>", "<bos>"],
    "eos_token": ["</s>", "<|endoftext|>", "<|end_of_text|>", "<eos>"],
}
_HUB_NAME = re.compile(r"\w[-\w.]*(/\w[-\w.]*)?(@[-\w./]+)?")


def is_hub_name(source: str, base: str = ".") -> bool:
    """Whether `source` names a model on the hub, rather than a file or folder below `base`."""
    path = storage.absolute(source, base)
    if not _HUB_NAME.fullmatch(source) or source.endswith((".json", ".txt")):
        return False
    if storage.is_remote(path):  # beside a config at a URL; a config loads with no connection
        return True
    return not any(
        storage.exists(each) for each in (path, storage.join(path, TOKENIZER_JSON), storage.join(path, VOCAB_TXT))
    )


def fetch(source: str, revision: str | None) -> dict[str, bytes]:
    """The tokenizer's files by name. A vocab.txt is made into a tokenizer.json."""
    return _collect(_reader(source, revision), source)


def fetch_chat_template(source: str, revision: str | None) -> bytes | None:
    """The tokenizer's own chat template, from its file or its config. The hub is asked for no more than is needed."""
    read = _reader(source, revision)
    template = json.loads(read(CONFIG_JSON) or b"{}").get("chat_template")
    if isinstance(template, list):
        template = next((each.get("template") for each in template if each.get("name") == "default"), None)
    stored = None if template and is_hub_name(source) else read(CHAT_TEMPLATE)
    return stored or (template.encode() if template else None)


def _reader(source: str, revision: str | None) -> Callable[[str], bytes | None]:
    """A function that reads one of the source's files, if it is there."""
    if is_hub_name(source):
        name, _, suffix = source.partition("@")
        return _hub_reader(name, revision or suffix or None)
    path = storage.absolute(source)
    if not storage.exists(path):
        return lambda name: _read_if_there(storage.join(path, name))
    paths = {name: storage.join(posixpath.dirname(path), name) for name in (CONFIG_JSON, CHAT_TEMPLATE)}
    paths[TOKENIZER_JSON if path.lower().endswith(".json") else VOCAB_TXT] = path
    return lambda name: _read_if_there(paths[name]) if name in paths else None


def _collect(read: Callable[[str], bytes | None], source: str) -> dict[str, bytes]:
    """The two files in their stored form."""
    tokenizer = read(TOKENIZER_JSON)
    vocab = None if tokenizer else read(VOCAB_TXT)
    try:
        config = json.loads(read(CONFIG_JSON) or b"{}")
        if vocab:
            tokenizer = _from_vocab(vocab.decode("utf-8-sig"), config)
        if tokenizer:
            _complete(config, _special_tokens(tokenizer))
    except (ValueError, TypeError, AttributeError, KeyError) as error:  # JSON of some other shape
        raise UserError(f"tokenizer.source: {source} cannot be read: {error}") from None
    if not tokenizer:
        raise UserError(
            f"tokenizer.source: found no {TOKENIZER_JSON} or {VOCAB_TXT} in {source}; check the path, or save the "
            "tokenizer with transformers' save_pretrained and name that folder"
        )
    return {
        TOKENIZER_JSON: tokenizer,
        CONFIG_JSON: json.dumps(config, ensure_ascii=False, indent=2, sort_keys=True).encode(),
    }


@lru_cache(maxsize=2)  # a run reads its source and then its own copy, and the file can have tens of megabytes
def _special_tokens(tokenizer: bytes) -> set[str]:
    return {token["content"] for token in json.loads(tokenizer).get("added_tokens", []) if token["special"]}


def _complete(config: dict[str, Any], specials: set[str]) -> None:
    """Name the special tokens and the class in the config. transformers cannot infer them in a dataset's folder."""
    for role, names in _USUAL_NAMES.items():
        if not config.get(role) and (found := [name for name in names if name in specials]):
            config[role] = found[0]
    if "tokenizer_class" not in config:
        config["tokenizer_class"] = "PreTrainedTokenizerFast"
        if "[SEP]" in specials:
            config.setdefault("model_input_names", BERT_INPUTS)


def _read_if_there(path: str) -> bytes | None:
    return storage.read(path) if storage.exists(path) else None


def _hub_reader(repository: str, revision: str | None) -> Callable[[str], bytes | None]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    def read(name: str) -> bytes | None:
        try:
            return storage.read(hf_hub_download(repository, name, revision=revision))
        except Exception as error:  # the hub's client raises its own errors and those of its HTTP library
            is_absent = isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError)
            is_optional = name in (CONFIG_JSON, CHAT_TEMPLATE)
            if is_absent or (is_optional and isinstance(error, LocalEntryNotFoundError) and _is_offline()):
                return None
            cause = str(error).strip().partition("\n")[0]
            if name == CHAT_TEMPLATE:
                raise UserError(
                    f"the hub gave no chat template for {repository} ({cause}); "
                    "check the network, or name a Jinja file in tokenizer.chat_template"
                ) from None
            raise UserError(
                f"tokenizer.source: {repository} is no file or folder, and the Hugging Face hub did not give it "
                f"({cause}); check the name, the revision and the network"
            ) from None

    return read


def _is_offline() -> bool:
    from huggingface_hub import constants

    return bool(constants.HF_HUB_OFFLINE)


def _from_vocab(text: str, config: dict[str, Any]) -> bytes:
    """Make a tokenizer.json of a vocab.txt, and complete the config.

    Unless the config says otherwise, a vocabulary with capitals is cased, and one with Hangul syllables keeps accents.
    """
    pieces = text.replace("\r\n", "\n").rstrip("\n").split("\n")
    specials = {role: token_name(config.get(role)) or name for role, name in BERT_SPECIALS.items()}
    if missing := {specials[role] for role in ("unk_token", "cls_token", "sep_token")}.difference(pieces):
        raise ValueError(f"a BERT vocabulary has one piece a line, and this one lacks {', '.join(sorted(missing))}")
    if "do_lower_case" not in config:
        words = "".join(piece for piece in pieces if not re.fullmatch(r"\[.+\]|<.+>", piece))
        config["do_lower_case"] = not re.search("[A-Z]", words)
        config.setdefault("strip_accents", False if re.search("[가-힣]", words) else None)
    config.setdefault("tokenizer_class", "BertTokenizer")
    return bert_tokenizer_json(pieces, config | specials)
