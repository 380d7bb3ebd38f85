"""Byte-level BPE and Unigram as array work, with the ids and offsets of the tokenizers library."""
