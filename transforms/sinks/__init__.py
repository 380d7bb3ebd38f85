"""Shuffling rows, and writing them as shards in each format."""
