"""`kind: pretrained`: an existing tokenizer, from the Hugging Face hub or from files."""

from .files import CHAT_TEMPLATE, fetch_chat_template
from .kind import Pretrained, load_pretrained
from .tokenizer import LoadedTokenizer

__all__ = ["CHAT_TEMPLATE", "LoadedTokenizer", "Pretrained", "fetch_chat_template", "load_pretrained"]
