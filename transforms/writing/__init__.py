"""Shuffling rows, and writing them as Parquet and TFRecord shards."""

from .settings import OutputSettings

__all__ = ["OutputSettings"]
