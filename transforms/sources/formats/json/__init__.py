"""`format: json` and `format: jsonl`."""
