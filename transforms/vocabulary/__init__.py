"""Counting, ranking, WordPiece training and lookup."""
