"""Cleaning: the steps that rewrite text or leave records and tokens out, and finding duplicates."""
