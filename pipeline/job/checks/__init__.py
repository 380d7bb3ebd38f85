"""What a run checks before it publishes, and how it reports a failure."""
