"""Turning text into tokens, and tokens into ids, by any kind of tokenizer."""

from .encode import encode
from .huggingface import TOKENIZER_JSON
from .kinds import TOKENIZER_KINDS
from .settings import TokenizerSettings
from .tokenize import tokenize

__all__ = ["TOKENIZER_JSON", "TOKENIZER_KINDS", "TokenizerSettings", "encode", "tokenize"]
