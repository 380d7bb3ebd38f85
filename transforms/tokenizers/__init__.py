"""Turning text into tokens, and tokens into ids, by any kind of tokenizer."""

from .characters import respell
from .encode import encode, encode_text
from .huggingface import TOKENIZER_JSON, fitted_to_rows
from .kinds.pretrained import (
    CHAT_TEMPLATE,
    TOOLS_TEMPLATE,
    LoadedTokenizer,
    is_same_tokenizer,
    load_pretrained,
    read_stored,
)
from .readable import as_text, find_token, readable, readable_runs
from .registry import TOKENIZER_KINDS
from .settings import TokenizerSettings
from .splitting import split_words
from .tokenize import tokenize

__all__ = [
    "CHAT_TEMPLATE",
    "TOKENIZER_JSON",
    "TOKENIZER_KINDS",
    "TOOLS_TEMPLATE",
    "LoadedTokenizer",
    "TokenizerSettings",
    "as_text",
    "encode",
    "encode_text",
    "find_token",
    "fitted_to_rows",
    "is_same_tokenizer",
    "load_pretrained",
    "read_stored",
    "readable",
    "readable_runs",
    "respell",
    "split_words",
    "tokenize",
]
