"""Turning text into tokens, and tokens into ids, by any kind of tokenizer."""

from .characters import respell
from .encode import TARGET_COUNTS, encode, encode_text
from .huggingface import TOKENIZER_JSON, token_name
from .kinds import TOKENIZER_KINDS
from .pretrained import CHAT_TEMPLATE, LoadedTokenizer, fetch_chat_template, load_pretrained
from .readable import readable
from .settings import TokenizerSettings
from .splitting import split_words
from .tokenize import tokenize

__all__ = [
    "CHAT_TEMPLATE",
    "TARGET_COUNTS",
    "TOKENIZER_JSON",
    "TOKENIZER_KINDS",
    "LoadedTokenizer",
    "TokenizerSettings",
    "encode",
    "encode_text",
    "fetch_chat_template",
    "load_pretrained",
    "readable",
    "respell",
    "split_words",
    "token_name",
    "tokenize",
]
