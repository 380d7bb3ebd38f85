"""Telling whether a file of tab-separated cells quotes them as CSV does, or has its quotes as text."""

import re
from dataclasses import dataclass

_OPENING_QUOTE = re.compile(rb'"(?<![^\t\n]")(?:([^"]*+(?:""[^"]*+)*+)"(?=[\t\r\n]|\Z))?')


@dataclass
class QuoteCount:
    """The cells that start with a quote, in as much of a file as has been seen."""

    needed: int = 0
    """Those that are valid CSV, and hold what a program must quote: a quote, a tab or a line break."""
    needless: int = 0
    """The other valid ones. Some programs quote every text, and Excel quotes one with a comma."""
    with_comma: int = 0
    invalid: int = 0
    lines: int = 0

    def add(self, rows: bytes) -> None:
        self.lines += rows.count(b"\n")
        for match in _OPENING_QUOTE.finditer(rows):
            if (cell := match[1]) is None or (b"\n" in cell and b"\t" in cell and b'"' not in cell):
                self.invalid += 1  # the second kind is two stray quotes, with rows between them
            elif re.search(rb'["\t\n]', cell):
                self.needed += 1
            else:
                self.needless += 1
                self.with_comma += b"," in cell

    @property
    def is_quoted(self) -> bool:
        quotes_all_texts = 2 * self.needless > self.lines
        is_excel = self.with_comma == self.needless and not self.invalid
        return self.needed + self.needless * (quotes_all_texts or is_excel) > self.invalid


def is_csv_quoted(head: bytes) -> bool:
    count = QuoteCount()
    count.add(head)
    return count.is_quoted
