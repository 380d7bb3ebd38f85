"""Matching records across all batches: equal ones by fingerprints, similar ones by MinHash, and shared n-grams."""
