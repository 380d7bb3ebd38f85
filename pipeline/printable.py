"""Showing text from a corpus, a path or a config as text, and never as a terminal's escapes."""

import re

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """The text with its control characters spelt out, but for the line feed."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))
