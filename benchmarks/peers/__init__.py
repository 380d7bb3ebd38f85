"""Scripts that do malmoi's jobs without it. Each runs as `python -m peers.NAME OUTPUT FILE... [--tokenizer FILE]`.

They use every core, and write the same columns. None normalizes text, takes checksums or writes a report.
"""
