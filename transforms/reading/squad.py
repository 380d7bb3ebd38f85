"""Question answering: SQuAD's nested layout, and rows with Hugging Face's `answers` column."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

COLUMNS = {"example_id": pa.string(), "_answer_start": pa.int32(), "_answer_end": pa.int32()}
"""An answer's characters are context[start:end]; both are -1 where there is none."""

_dump = json.JSONEncoder(ensure_ascii=False).encode


def flatten(values: Iterable[tuple[Any, str]]) -> Iterator[str]:
    """Articles -> one JSON row a question. Anything else passes as it is, to be read or rejected as a row."""
    for value, raw in values:
        try:
            rows = [row for paragraph in value["paragraphs"] for row in _rows(value, paragraph)]
        except (KeyError, TypeError, AttributeError):
            yield raw
        else:
            yield from rows


def read_answer(record: dict[str, Any], context: str) -> dict[str, Any]:
    """The row's id and first answer. Raises ValueError with the reason to reject it."""
    identifier = record.get("id", record.get("guid"))
    row = {"example_id": None if identifier is None else str(identifier), "_answer_start": -1, "_answer_end": -1}
    try:
        answers = _by_column(record.get("answers"))
        if record.get("is_impossible") or not answers["text"]:
            return row
        text, start = str(answers["text"][0]), int(answers["answer_start"][0])
    except (KeyError, TypeError, IndexError, AttributeError, ValueError):
        raise ValueError("its answers need a text and an answer_start") from None
    found = context[start : start + len(text)] if start >= 0 else ""
    if found != text or not text.strip():
        raise ValueError(f"the answer {text!r} is not at its stated offset {start}, where the context has {found!r}")
    return row | {"_answer_start": start + len(text) - len(text.lstrip()), "_answer_end": start + len(text.rstrip())}


def _rows(article: dict[str, Any], paragraph: dict[str, Any]) -> Iterator[str]:
    """The context is spelt as JSON once for all its questions. Of two equal keys, JSON's readers take the later."""
    outer = {key: value for key, value in (article | paragraph).items() if key not in ("paragraphs", "qas")}
    opening = _dump(outer)[:-1] + ", " * bool(outer)
    for question in paragraph["qas"]:
        answers = _by_column(None if question.get("is_impossible") else question.get("answers"))
        yield opening + _dump(question | {"answers": answers})[1:]


def _by_column(answers: Any) -> Any:
    if isinstance(answers, dict):
        return answers
    return {key: [answer.get(key) for answer in answers or ()] for key in ("text", "answer_start")}
