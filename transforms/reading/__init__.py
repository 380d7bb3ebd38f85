"""Files -> batches of records."""
