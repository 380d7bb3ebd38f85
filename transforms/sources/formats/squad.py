"""`format: squad`: questions in SQuAD's nested layout, or as rows of JSON Lines or Parquet."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ...tasks.question_answering import answers_by_column
from ..files.file_ranges import Scanner
from ..files.input_file import extension_of
from ..files.stream import HashingReader, TextStream
from ..format import Encoding, Format, Sample
from .json.format import RecordsPath, scan_json, spool_lines
from .json.nesting import Record
from .parquet import Parquet, read_rows

_dump = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Squad(Format):
    """The scan makes a JSON line of each question, with its context beside it."""

    encoding: Encoding = "utf-8"
    records: RecordsPath = None

    description = "questions, contexts and answers"

    def scan(self, raw: HashingReader, scanner: Scanner) -> None:
        if extension_of(scanner.file.path) in Parquet.extensions:
            spool_lines(map(_dump, read_rows(scanner.file)), scanner)
            return
        stream = TextStream(scanner.file, raw, self.encoding)
        has_data = re.match(r'\s*\{[^\[]*"data"\s*:\s*\[', stream.head())
        scan_json(stream, scanner, self.records or ("data" if has_data else None), to_lines=_flatten)

    @staticmethod
    def recognizes_sample(sample: Sample) -> bool:
        columns = sample.columns or {}
        keys = {name.partition(".")[0] for name in columns}
        paragraphs = (each for value in columns.get("paragraphs", ()) if isinstance(value, list) for each in value)
        has_questions = keys >= {"context", "qas"} or any(
            isinstance(each, dict) and "qas" in each for each in paragraphs
        )
        return sample.is_nested and (has_questions or keys >= {"question", "context", "answers"})


def _flatten(values: Iterable[Record]) -> Iterator[str]:
    """Make a JSON row of each question of these articles. Any other value passes as it is.

    In KorQuAD 2.0 an article is its own only paragraph, and a question has one `answer`.
    """
    for value, raw, _ in values:
        try:
            rows = [row for paragraph in value.get("paragraphs", [value]) for row in _rows(value, paragraph)]
        except (KeyError, TypeError, AttributeError):
            yield raw
        else:
            yield from rows


def _rows(article: dict[str, Any], paragraph: dict[str, Any]) -> Iterator[str]:
    """A JSON row for each question of a paragraph, with the fields of the paragraph and the article too."""
    # The context is spelt as JSON once for all its questions. Of two equal keys, JSON's readers take the later.
    outer = {key: value for key, value in (article | paragraph).items() if key not in ("paragraphs", "qas", "raw_html")}
    opening = _dump(outer)[:-1] + ", " * bool(outer)
    for question in paragraph["qas"]:
        given = [question["answer"]] if isinstance(question.get("answer"), dict) else None
        answers = answers_by_column(None if question.get("is_impossible") else question.get("answers", given))
        yield opening + _dump(question | {"answers": answers})[1:]
