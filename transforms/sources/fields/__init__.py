"""Conditions and templates, which may read any field of a record."""
