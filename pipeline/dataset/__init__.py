"""Using a stored version: its rows, its encoder, and what sets it apart from another."""
