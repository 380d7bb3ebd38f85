"""The third stage: making rows, and writing them as shards."""
