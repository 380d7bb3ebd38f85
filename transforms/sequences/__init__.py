"""Turning ids into rows: pairs, truncation, windows, packing and padding."""
