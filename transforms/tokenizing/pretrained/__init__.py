"""`kind: pretrained`: an existing tokenizer, from the Hugging Face hub or from files."""

from .kind import Pretrained

__all__ = ["Pretrained"]
