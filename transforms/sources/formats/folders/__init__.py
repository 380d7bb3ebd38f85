"""The formats of which a folder is one table."""
