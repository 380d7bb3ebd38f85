"""The `malmoi` command."""

from .main import execute, main

__all__ = ["execute", "main"]
