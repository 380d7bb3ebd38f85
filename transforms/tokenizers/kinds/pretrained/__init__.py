"""`kind: pretrained`: an existing tokenizer, from the Hugging Face hub or from files."""

from .files import CHAT_TEMPLATE, TOOLS_TEMPLATE, read_stored
from .kind import Pretrained, load_pretrained
from .tokenizer import LoadedTokenizer, is_same_tokenizer

__all__ = [
    "CHAT_TEMPLATE",
    "TOOLS_TEMPLATE",
    "LoadedTokenizer",
    "Pretrained",
    "is_same_tokenizer",
    "load_pretrained",
    "read_stored",
]
