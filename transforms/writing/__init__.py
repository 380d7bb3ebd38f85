"""Rows -> Parquet and TFRecord shards."""
