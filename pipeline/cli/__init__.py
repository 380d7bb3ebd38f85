"""The `malmoi` command."""
