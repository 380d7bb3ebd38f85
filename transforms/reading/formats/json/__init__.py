"""`format: json` and `format: jsonl`."""

from .format import Json, JsonLines, JsonSettings, scan_json, spool_lines
from .lines import NO_FIELD

__all__ = ["NO_FIELD", "Json", "JsonLines", "JsonSettings", "scan_json", "spool_lines"]
