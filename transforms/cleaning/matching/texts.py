"""Which texts of a record are compared: those of all its features, or a chat's turns and calls."""

import json
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import Batch
from ...core.arrays import Array, list_by_row
from ...core.columns import COMPARED, MESSAGES, TARGET, TOKEN_SEPARATOR

_PROMPT_ROLES = ("system", "developer")
_FEW_PROMPTS = 8


class _Frame(NamedTuple):
    """What is compared of a chat, beside its messages' contents."""

    calls: list[str | None]
    """For each message, its calls as text; None for a system prompt."""
    details: str
    """The turns' roles and reasoning."""
    roles: list[str]


def text_columns(batch: Batch) -> list[pa.StringArray]:
    """A column for each text of the records. That includes those which are cleaned apart from the others."""
    names = dict.fromkeys(field.text for field in (*batch.fields, TARGET))  # a user's own batch lists no features
    columns = [batch[name].cast(pa.string()).fill_null("") for name in names if name in batch]
    return [chat_turns(batch[MESSAGES], columns[0])] if MESSAGES in batch else columns


def with_compared_texts(batch: Batch) -> Batch:
    """Add a list of each record's texts, or of its turns, which outlasts tokenizing."""
    if COMPARED in batch:
        return batch
    columns = text_columns(batch)
    if MESSAGES in batch:
        return batch.with_columns({COMPARED: pc.split_pattern(columns[0], TOKEN_SEPARATOR)})
    return batch.with_columns({COMPARED: list_by_row(columns)})


def chat_turns(frames: pa.StringArray, contents: pa.StringArray) -> pa.StringArray:
    """Each chat's contents and calls, with `TOKEN_SEPARATOR` between them. A system prompt counts only if it varies."""
    chats = ChatParts.of(frames, contents)
    return pc.if_else(
        chats.prompt_varies, pc.binary_join_element_wise(chats.prompts, chats.turns, TOKEN_SEPARATOR), chats.turns
    )


class ChatParts(NamedTuple):
    prompts: pa.StringArray
    turns: pa.StringArray
    prompt_varies: Array
    """Whether the chat's first question stands under many system prompts, which then hold what it asks about."""

    @classmethod
    def of(cls, frames: pa.StringArray, contents: pa.StringArray) -> "ChatParts":
        prompts, turns, questions = [], [], []
        for frame, text in zip(frames.to_pylist(), contents.to_pylist(), strict=True):
            messages = list(zip(text.split(TOKEN_SEPARATOR), _read_frame(frame).calls, strict=False))
            own = [content + calls for content, calls in messages if calls is not None]
            prompts.append("\n".join(content for content, calls in messages if calls is None))
            turns.append(TOKEN_SEPARATOR.join(own))
            questions.append(own[0] if own else "")
        counts = Counter(question for question, _ in set(zip(questions, prompts, strict=True)))
        varies = np.array([counts[question] > _FEW_PROMPTS for question in questions], bool)
        return cls(pa.array(prompts, pa.string()), pa.array(turns, pa.string()), varies)


def turns_by_role(frames: pa.StringArray, contents: pa.StringArray) -> dict[str, list[str]]:
    """The users' and the assistants' turns of some chats, each with its calls."""
    turns: dict[str, list[str]] = {"user turn": [], "assistant turn": []}
    for frame, text in zip(frames.to_pylist(), contents.to_pylist(), strict=True):
        read = _read_frame(frame)
        for content, calls, role in zip(text.split(TOKEN_SEPARATOR), read.calls, read.roles, strict=False):
            turns.get(f"{role} turn", []).append(content + (calls or ""))
    return turns


def chat_details(frames: pa.StringArray) -> pa.StringArray:
    """All else in which two chats with the same turns can differ, and so be no duplicates."""
    return pa.array((_read_frame(frame).details for frame in frames.to_pylist()), pa.string())


@lru_cache(maxsize=256)
def _read_frame(frame: str) -> _Frame:
    messages = json.loads(frame)["messages"]
    calls = [
        None if each["role"] in _PROMPT_ROLES else "".join(map(_spell_call, each.get("tool_calls", ())))
        for each in messages
    ]
    details = [
        {key: value for key, value in each.items() if key not in ("tool_calls", "tool_call_id") and value is not None}
        for each in messages
        if each["role"] not in _PROMPT_ROLES
    ]
    return _Frame(calls, json.dumps(details, sort_keys=True), [each["role"] for each in messages])


def _spell_call(call: dict[str, Any]) -> str:
    """Without its id, which is new in each conversation."""
    function = call.get("function") or call
    return f" {function['name']} {json.dumps(function.get('arguments', {}), ensure_ascii=False, sort_keys=True)}"
