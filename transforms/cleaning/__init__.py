"""Normalization, sentences, filters and duplicates."""
