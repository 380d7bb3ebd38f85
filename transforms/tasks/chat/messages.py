"""Reading conversations. The messages' contents become the record's text, so that cleaning applies to them."""

import json
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...batches import with_columns
from ...batches.columns import MESSAGES, TARGET, TEXT, TOKEN_SEPARATOR
from ..cells import parse_list

ASSISTANT = "assistant"
_ROLES = {"human": "user", "gpt": ASSISTANT, "chatgpt": ASSISTANT, "bot": ASSISTANT, "model": ASSISTANT}
_USUAL_ROLES = ("system", "user", ASSISTANT, "tool")


def read_messages(columns: dict[str, pa.Array]) -> dict[int, str]:
    """Split each cell into the contents and all else. Returns the rows to reject, each with the reason."""
    texts, frames, reasons = [], [], {}
    for row, cell in enumerate(columns[TEXT.text].fill_null("").to_pylist()):
        try:
            text, frame = _split(parse_list(cell))
        except ValueError as error:
            reasons[row], text, frame = str(error), "", ""
        texts.append(text)
        frames.append(frame)
    columns |= {TEXT.text: pa.array(texts, pa.string()), MESSAGES: pa.array(frames, pa.string())}
    return reasons


def as_conversations(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Make a user's message and its answer of each text and target."""
    texts = (pc.replace_substring(batch[field.text], TOKEN_SEPARATOR, " ") for field in (TEXT, TARGET))
    columns = {TEXT.text: pc.binary_join_element_wise(*texts, TOKEN_SEPARATOR)}
    columns[MESSAGES] = pa.repeat(_frame(("user", ASSISTANT)), len(batch))
    return with_columns(batch, columns | dict.fromkeys([TARGET.text, TARGET.is_split]))


def _split(messages: list[Any] | None) -> tuple[str, str]:
    if not messages:
        raise ValueError("its messages are not a list of {role, content}, or of {from, value}")
    roles, contents, others = [], [], {}
    for index, message in enumerate(messages):
        keys = ("role", "content") if type(message) is not dict or message.get("role") else ("from", "value")
        role, content = map(message.get, keys) if type(message) is dict else (None, None)
        if type(content) is list and all(type(part) is dict and type(part.get("text")) is str for part in content):
            content = "".join(part["text"] for part in content)
        if type(role) is not str or type(content) is not str:
            raise ValueError(f"its message {index + 1} needs a role and a content that are text")
        if TOKEN_SEPARATOR in content:
            raise ValueError(f"its message {index + 1} holds the control character U+001F")
        roles.append(role)
        contents.append(content)
        if len(message) > 2 and (
            more := {key: each for key, each in message.items() if key not in keys and each is not None}
        ):
            others[index] = more
    frame = _frame(tuple(roles))
    if others:
        frame = json.dumps([each | others.get(index, {}) for index, each in enumerate(json.loads(frame))], default=str)
    return TOKEN_SEPARATOR.join(contents), frame


@lru_cache(maxsize=1000)
def _frame(roles: tuple[str, ...]) -> str:
    plain = [role.strip().lower() for role in roles]
    usual = (each if each in _USUAL_ROLES else _ROLES.get(each, role) for each, role in zip(plain, roles, strict=True))
    return json.dumps([{"role": role} for role in usual])
