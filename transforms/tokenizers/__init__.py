"""Turning text into tokens, and tokens into ids, by any kind of tokenizer."""
