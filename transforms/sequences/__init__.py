"""Ids -> rows: pairs, windows, packing, answer labels and padding."""
