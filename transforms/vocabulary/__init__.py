"""Counting tokens, ranking them into a vocabulary, and looking up their ids."""
