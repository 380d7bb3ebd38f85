"""The second stage: tokenizing, comparing records, and fitting the vocabulary."""
