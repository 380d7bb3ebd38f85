"""`format: csv`, `format: tsv` and `format: xlsx`."""
