"""`format: conll`: a word or a character a line, and a blank line after each sentence. CoNLL-U is one such."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...core.columns import KEPT, LABEL, LINE, RAW, TEXT, TOKEN_SEPARATOR, WORDS
from ...errors import UserError
from ..columns import wanted_columns
from ..contents import are_tags
from ..files.file_ranges import FileRange, Scanner
from ..files.input_file import extension_of
from ..files.stream import TextStream
from ..format import SAMPLE_RECORDS, ColumnNames, Sample, TextFormat
from ..names import find_columns, loose
from ..parsed import Parsed
from .text import last_separator_end

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_BLANK = re.compile(r"^\s*$")
_NO_WORD = re.compile(r"\d+[-.]\d+")
"""The id of a range of words, or of an empty node. The words themselves have lines of their own."""
_HEADER = re.compile(
    r"(id|index|words?|tokens?|form|char|text|단어|어절)\s.*(tags?|labels?|pos|ner|태그)\s*", re.IGNORECASE
)
_DOCUMENT_MARK = "-DOCSTART-"


class _Sentence(NamedTuple):
    line: int
    raw: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class _Layout:
    has_tabs: bool
    names: tuple[str, ...]

    def cells(self, line: str) -> list[str]:
        """With tabs, a word may be a space. Empty cells past the last column are passed over."""
        cells = line.split("\t") if self.has_tabs else re.findall(r"[^ \t]+", line)
        while len(cells) > max(len(self.names), 1) and not cells[-1].strip():
            cells.pop()
        return [cell.strip() or cell for cell in cells]

    def is_comment(self, line: str) -> bool:
        """For a line above a sentence's first word. `#` is a word where the line has the cells of one."""
        if not line.startswith(("#", ";", "$")):
            return False
        cells = self.cells(line)
        is_word = len(cells) == len(self.names) and " " not in cells[0] and self.names[0] != "id"
        is_tagged = self.has_tabs or cells[-1].isupper() or cells[-1] == cells[0] or are_tags([cells[-1:]])
        return not (is_word and is_tagged)

    def sentences(self, text: str) -> Iterator[_Sentence]:
        sentence = _Sentence(0, [], [])
        for number, line in enumerate([*text.split("\n"), ""]):
            line = line.rstrip("\r")
            if not line.strip() or line.upper().startswith(_DOCUMENT_MARK):
                if sentence.rows:
                    yield sentence
                sentence = _Sentence(0, [], [])
            elif sentence.rows or not self.is_comment(line):
                cells = self.cells(line)
                if sentence.rows and len(cells) != len(self.names) and line.startswith("# "):
                    continue  # a comment among the words
                sentence = sentence if sentence.raw else sentence._replace(line=number)
                sentence.raw.append(line)
                if not (self.names[0] == "id" and _NO_WORD.fullmatch(cells[0])):
                    sentence.rows.append(cells)

    def find(self, name: str) -> int | None:
        found = find_columns(self.names, name) or (find_columns(self.names, "form") if name == "text" else [])
        return found[0] if found else None


class Conll(TextFormat):
    columns: ColumnNames = None

    description = "a word a line"
    extensions = (".conll", ".conllu")

    def scan_text(self, stream: TextStream, scanner: Scanner) -> None:
        head, path = stream.head(), stream.file.path
        if not head.strip():
            return
        layout = _find_layout(head, _CONLLU if extension_of(path) == ".conllu" else None)
        layout = replace(layout, names=self.columns or layout.names)
        if not self.columns and _has_tags_for_words(head, layout):
            raise UserError(
                f"{path} has tags where the words should be; name its columns, as in input.columns: [tags, text]"
            )
        stream.take(_header_end(head, layout))
        for ours, theirs in wanted_columns(self.source).items():
            if ours == LABEL and not self.source.task.labels_words:
                raise UserError(
                    f"input.label: {path} has a value for each word and none for a sentence; use input.token_labels"
                )
            if layout.find(theirs) is None and ours == LABEL:
                scanner.note_lack_of_label(layout.names)
            elif (
                layout.find(theirs) is None
                and ours not in self.source.task.optional_cells
                and theirs not in self.source.folder_columns
            ):
                raise UserError(
                    f"{path} has no column {theirs!r}; it has {', '.join(layout.names)}. Name them in input.columns"
                )
        scanner.cut(stream, self.name, partial(last_separator_end, _BLANK), json.dumps(astuple(layout)))

    def parse(self, data: bytes, file_range: FileRange) -> Parsed:
        has_tabs, names = json.loads(file_range.layout)
        layout, parsed, sentences = _Layout(has_tabs, tuple(names)), Parsed(), []
        for sentence in layout.sentences(data.decode()):
            if odd := next((row for row in sentence.rows if len(row) != len(names)), None):
                reason = f"its line {' '.join(odd)[:40]!r} has {len(odd)} cells where the file has {len(names)} columns"
                parsed.add_reject(sentence.line, reason, "\n".join(sentence.raw))
            else:
                sentences.append(sentence)
        parsed.columns[LINE] = pa.array([each.line for each in sentences], pa.int64())
        parsed.columns[RAW] = pa.array(["\n".join(each.raw) for each in sentences], pa.string())
        join = " " if self.source.task.join is None else self.source.task.join
        for ours, theirs in wanted_columns(self.source).items():
            if (index := layout.find(theirs)) is None:
                continue
            cells = [[row[index] for row in each.rows] for each in sentences]
            lists = pa.array(cells, pa.list_(pa.string()))
            between = TOKEN_SEPARATOR if ours == LABEL else join
            parsed.columns[ours] = lists if ours.startswith(KEPT) else pc.binary_join(lists, between)
            if ours == TEXT.text and self.source.task.labels_words:
                parsed.columns[WORDS] = pc.binary_join(lists, TOKEN_SEPARATOR)
        return parsed

    def recognizes_text(self, head: str) -> bool:
        """Whether nearly all lines have a word and a tag, and blank lines stand among them."""
        head = head[: 1 << 16]
        widths = Counter(len(line.split()) for line in head.split("\n") if line.strip()[:1] not in "#;$")
        if "\t" not in head and 2 * max(widths.values(), default=0) < widths.total():  # prose, as is quickly seen
            return False
        layout = _find_layout(head)
        sentences = list(layout.sentences(head))
        rows = [row for each in sentences for row in each.rows]
        whole = [
            row for row in rows if len(row) == len(layout.names) and " " not in row[layout.find("text") or 0].strip()
        ]
        if len(layout.names) < 2 or len(whole) < max(0.8 * len(rows), 2):
            return False
        has_breaks = len(sentences) > 1 and len(rows) > len(sentences)
        return layout.names == _CONLLU or (has_breaks and are_tags([[row[-1] for row in whole]]))

    def sample_text(self, stream: TextStream, head: str) -> Sample:
        layout = _find_layout(head)
        sentences = [
            each.rows for each in layout.sentences(head) if {len(row) for row in each.rows} == {len(layout.names)}
        ]
        columns = {
            name: [[row[index] for row in rows] for rows in sentences[:SAMPLE_RECORDS]]
            for index, name in enumerate(layout.names)
        }
        text = layout.names[layout.find("text") or 0]
        settings: dict[str, Any] = {"format": self.name, "text": text}
        if layout.names not in (
            _usual_names(len(layout.names)),
            _CONLLU if extension_of(stream.file.path) == ".conllu" else (),
        ):
            settings["columns"] = list(layout.names)
        words = [word for each in columns[text] for word in each]
        if {len(word) for word in words} == {1} and " " in words:
            settings["join"] = ""
        return Sample(settings, columns)


def _find_layout(head: str, names: tuple[str, ...] | None = None) -> _Layout:
    """The separator and the columns that most lines have. A first column that counts the words is the `id`."""
    lines = [
        line.rstrip("\r") for line in head.split("\n") if line.strip() and not line.startswith(("#", _DOCUMENT_MARK))
    ]
    bare = _Layout(2 * sum("\t" in line.rstrip() for line in lines) > len(lines), ())
    rows = list(map(bare.cells, lines))
    width = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1], default=(1, 0))[0]
    numbers = [row[0] for row in rows if len(row) == width and re.fullmatch(r"[\d.-]+", row[0])]
    is_counted = width > 2 and len(numbers) > 0.9 * len(rows) and "1" in numbers
    found = (
        _CONLLU
        if is_counted and width == len(_CONLLU)
        else ("id", *_usual_names(width - 1))
        if is_counted
        else _usual_names(width)
    )
    return replace(bare, names=names or found)


def _has_tags_for_words(head: str, layout: _Layout) -> bool:
    rows = [row for each in layout.sentences(head) for row in each.rows if len(row) == len(layout.names) > 1]
    words, tags = ([row[index] for row in rows] for index in (layout.find("text") or 0, -1))
    return are_tags([words]) and len(set(words)) < len(set(tags))


def _usual_names(width: int) -> tuple[str, ...]:
    return ("text", *(f"column{number}" for number in range(2, width)), "tags")[:width]


def _header_end(head: str, layout: _Layout) -> int:
    """The offset, in bytes, past a first line that names the columns; 0 if there is none."""
    line = head.lstrip("\r\n").partition("\n")[0]
    is_header = _HEADER.fullmatch(line) or list(map(loose, layout.cells(line))) == list(map(loose, layout.names))
    return len(head[: head.index(line) + len(line) + 1].encode()) if is_header else 0
