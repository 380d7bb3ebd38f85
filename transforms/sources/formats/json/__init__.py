"""`format: json` and `format: jsonl`."""

from .format import Json, JsonLines, JsonSettings, scan_json, spool_lines
from .lines import NO_FIELD, parse_lines
from .nesting import Record

__all__ = ["NO_FIELD", "Json", "JsonLines", "JsonSettings", "Record", "parse_lines", "scan_json", "spool_lines"]
