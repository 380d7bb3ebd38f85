"""Reading conversations in OpenAI's, ShareGPT's and Alpaca's layouts.

The messages' contents become the record's text, so that cleaning applies to them. All else is kept as JSON,
which is called the *frame*.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...core.columns import MESSAGES, TARGET, TEXT, TOKEN_SEPARATOR
from ..cells import load_json, parse_list, usual_key

Message = dict[str, Any]
Listing = tuple[list[Any] | None, dict[str, Any]]
"""A record's messages as they were given, and what its task notes in its frame."""

SYSTEM, DEVELOPER, USER, ASSISTANT, TOOL = "system", "developer", "user", "assistant", "tool"
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
MAX_MESSAGES = 20_000
"""Many templates, and transformers' search for their generation blocks, take time with the square of the number."""

CELLS = {"system": "_system", "tools": "_tools", "history": "_history", "chat_template_kwargs": "_variables"}
"""The keys of `input` that name a further column, each with that column's name in a batch."""
OLDER_CELLS = {"_functions": "functions"}
"""The column in which OpenAI's older layout has the tools."""
EARLIER = "_earlier_contents"
"""The contents of the messages that those columns add, each with a separator behind it."""

FURTHER = (*CELLS.values(), *OLDER_CELLS)
_OFF = {"0", "0.0", "false"}
_CALL = "function_call"
_ROLES = {
    **{role: role for role in (SYSTEM, DEVELOPER, USER, ASSISTANT, TOOL, _CALL)},
    **dict.fromkeys(["human", "prompter"], USER),
    "observation": TOOL,
    "function": TOOL,
    "function_response": TOOL,
    **dict.fromkeys(["gpt", "chatgpt", "bing", "bard", "ai", "bot", "chatbot", "model"], ASSISTANT),
}
_KEYS = {
    *("role", "content", "from", "value", "name", "weight", "train"),
    *("tool_calls", "tool_call_id", _CALL, *REASONING_KEYS),
}
_KNOWN_ROLES = {SYSTEM, DEVELOPER, USER, ASSISTANT, TOOL}
_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode
_SHORT_FRAME = 1_000
_parse_short = lru_cache(maxsize=256)(json.loads)
"""Most records have one of a few frames. What this gives is shared, and must not be changed."""


class Conversation(NamedTuple):
    """Messages, tools and the record's own variables for the template, as transformers takes them."""

    messages: list[Message]
    tools: list[Any] | None = None
    variables: dict[str, Any] | None = None

    @classmethod
    def of(cls, frame: str, contents: list[str]) -> "Conversation":
        """Put a frame and its cleaned contents together again."""
        parsed = _parse_short(frame) if len(frame) < _SHORT_FRAME else json.loads(frame)
        messages = [
            {"role": each["role"], "content": content, **each}
            for each, content in zip(parsed["messages"], contents, strict=True)
        ]
        for message in messages:
            if message["content"] is None:
                del message["content"]
        if prompt := parsed.get("system_prompt"):
            messages.insert(0, {"role": SYSTEM, "content": prompt})
        return cls(messages, parsed.get("tools"), parsed.get("variables"))

    def to_json(self) -> str:
        """The conversation as a line of JSON that can be read as input again."""
        fields = zip(("messages", "tools", "chat_template_kwargs"), self, strict=True)
        return _to_json({name: value for name, value in fields if value})


def is_learned(message: Message) -> bool:
    switches = (str(message.get(key)).strip().lower() for key in ("weight", "train"))
    return message["role"] == ASSISTANT and _OFF.isdisjoint(switches)


def check_answer_roles(messages: list[Message]) -> None:
    """Raises ValueError if only an unknown role replies to a user. That is an answer which would not be learned."""
    awaits_answer, unknown = False, None
    for role in [*(each["role"] for each in messages), USER]:
        if role == USER and unknown:
            raise ValueError(f"has the unknown role {unknown!r} in an answer's place; name it {ASSISTANT}")
        if role in (USER, ASSISTANT):
            awaits_answer, unknown = role == USER, None
        elif awaits_answer and role not in _KNOWN_ROLES:
            unknown = role


def function_of(call: Any) -> Any:
    """The object with the name of a call or a tool, which OpenAI's layout wraps in another."""
    return call.get("function") or call


def read_conversations(
    columns: dict[str, pa.Array], system_prompt: str | None, list_messages: Callable[[int], Listing]
) -> dict[int, str]:
    """Add each record's frame and earlier contents. Returns the rows to reject, each with the reason.

    `list_messages` gives a row's own messages, or raises ValueError. Their contents become its text, unless it has a
    target.
    """
    count, has_target = len(columns[TEXT.text]), TARGET.text in columns
    further = (columns[name].to_pylist() if name in columns else [None] * count for name in FURTHER)
    texts, earlier, frames, reasons = [], [], [], {}
    for row, cells in enumerate(zip(*further, strict=True)):
        try:
            text, before, frame = _read_record(*list_messages(row), *cells, system_prompt=system_prompt)
            (text + before + frame).encode()  # JSON text in a cell can spell what is no Unicode
        except ValueError as error:
            is_surrogate = isinstance(error, UnicodeEncodeError)
            reasons[row] = "holds half of a surrogate pair, which is not text" if is_surrogate else str(error)
            text = before = frame = ""
        texts.append(text)
        earlier.append(before)
        frames.append(frame)
    columns |= {EARLIER: pa.array(earlier, pa.string()), MESSAGES: pa.array(frames, pa.string())}
    if not has_target:
        columns[TEXT.text] = pa.array(texts, pa.string())
    return reasons


def join_contents(columns: dict[str, pa.Array]) -> None:
    """Make the text of all the messages' contents."""
    text = columns[TEXT.text]
    if TARGET.text in columns:
        both = (text, columns.pop(TARGET.text))
        spaced = (pc.replace_substring(each.fill_null(""), TOKEN_SEPARATOR, " ") for each in both)
        text = pc.binary_join_element_wise(*spaced, TOKEN_SEPARATOR)
    columns[TEXT.text] = pc.binary_join_element_wise(columns.pop(EARLIER), text, "")
    for name in (*FURTHER, TEXT.is_split, TARGET.is_split):
        columns.pop(name, None)


def _read_record(
    listed: list[Any] | None,
    notes: dict[str, Any],
    system: str | None,
    tools: str | None,
    history: str | None,
    variables: str | None,
    functions: str | None,
    *,
    system_prompt: str | None,
) -> tuple[str, str, str]:
    """A record's own contents, its earlier ones, and its frame."""
    if listed == []:
        raise ValueError("has no messages")
    if not listed:
        raise ValueError("its messages are not a list of {role, content}, or of {from, value}")
    first = parse_json(listed[0])
    # `datasets` writes JSON in which each object has the keys of all, as nulls. Then even a question has `tool_calls`.
    has_filled_keys = type(first) is dict and first.get("tool_calls", ()) is None
    own, earlier = (
        read_messages(_without_nulls(listed) if has_filled_keys else listed, "message"),
        _read_history(history),
    )
    if own[0]["role"] == SYSTEM:
        if system and system.strip() not in ("", own[0]["content"].strip()):
            raise ValueError("has a system message, and another in the column of input.system; keep one")
        if earlier:
            earlier.insert(0, own.pop(0))
    elif system and system.strip():
        earlier.insert(0, {"role": SYSTEM, "content": system})

    messages = earlier + own
    if len(messages) > MAX_MESSAGES:
        raise ValueError(f"has {len(messages):,} messages, and the limit is {MAX_MESSAGES:,}; cut it up")
    contents = [each.pop("content") if each["content"] is not None else "" for each in messages]
    if TOKEN_SEPARATOR in "".join(contents):
        raise ValueError("one of its messages holds the control character U+001F")
    frame: dict[str, Any] = {"messages": messages, **notes}
    if system_prompt and messages[0]["role"] not in (SYSTEM, DEVELOPER):
        frame["system_prompt"] = system_prompt
    if offered := _read_tools(tools, wraps="role" not in _with_usual_keys(first)) or _read_tools(functions, wraps=True):
        frame["tools"] = _without_nulls(offered) if has_filled_keys else offered
    if given := _read_variables(variables):
        frame["variables"] = given
    before = "".join(content + TOKEN_SEPARATOR for content in contents[: len(earlier)])
    return TOKEN_SEPARATOR.join(contents[len(earlier) :]), before, _to_json(frame)


def read_messages(listed: list[Any], what: str) -> list[Message]:
    messages = []
    for number, message in enumerate(listed, 1):
        try:
            messages.append(_read_message(parse_json(message)))
        except ValueError as error:
            raise ValueError(f"its {what} {number} {error}") from None
    return messages


def _with_usual_keys(message: Message) -> Message:
    """The message without its null values, and with the keys that malmoi reads in their usual spelling."""
    filled = {key: value for key, value in message.items() if value is not None}
    for key in () if filled.keys() <= _KEYS else list(filled):
        if (usual := usual_key(key)) in _KEYS and usual not in filled:
            filled[usual] = filled.pop(key)
    return filled


def _read_message(given: Any) -> Message:
    """A message in OpenAI's layout, with its calls' arguments as objects. Only an answer's content may be None."""
    rest = _with_usual_keys(given) if type(given) is dict else {}
    keys = ("role", "content") if rest.get("role") else ("from", "value")
    role, content = rest.pop(keys[0], None), rest.pop(keys[1], None)
    if type(role) is not str:
        raise ValueError("needs a role and a content that are text")
    role = _ROLES.get(role.strip().lower(), role)
    if role == _CALL:
        role, content, rest[_CALL] = ASSISTANT, "", content or ""
    if type(content) is list and all(type(part) is dict and type(part.get("text")) is str for part in content):
        content = "".join(part["text"] for part in content)
    elif role == TOOL and not isinstance(content, str | None):
        content = _to_json(content)

    calls = _as_list(rest.pop("tool_calls", []))
    if _CALL in rest:
        calls += [{"type": "function", "function": each} for each in _as_list(rest.pop(_CALL)) or [None]]
    if calls:
        rest["tool_calls"] = list(map(_read_call, calls))
    says_more = role == ASSISTANT and (calls or any(map(rest.get, REASONING_KEYS)))
    if type(content) is not str and not (content is None and says_more):
        found = {type(None): "missing", list: "parts that are no text, such as images"}.get(type(content), "no text")
        raise ValueError(f"needs a role and a content that are text, and its content is {found}")
    return {"role": role, "content": content, **rest}


def _read_call(call: Any) -> Any:
    function = function_of(call) if type(call) is dict else None
    if type(function) is not dict or type(function.get("name")) is not str:
        raise ValueError("has a tool call that is no object with a name")
    if function is not call or "arguments" in function:
        function["arguments"] = parse_json(function.get("arguments") or {})
    if type(function.get("arguments", {})) is not dict:
        raise ValueError(f"calls {function['name']!r} with arguments that are no JSON object")
    return call


def _read_history(cell: str | None) -> list[Message]:
    """[user, assistant] pairs, or messages."""
    if not (cell and cell.strip()):
        return []
    if (listed := parse_list(cell)) is None or any(
        isinstance(each, list | tuple) and len(each) != 2 for each in listed
    ):
        raise ValueError("its history is not a list of [user, assistant] pairs")
    messages = []
    for each in listed:
        is_pair = isinstance(each, list | tuple)
        messages += [{"role": USER, "content": each[0]}, {"role": ASSISTANT, "content": each[1]}] if is_pair else [each]
    return read_messages(messages, "history's message")


def _read_tools(cell: str | None, wraps: bool) -> list[Any]:
    """With `wraps`, bare functions, as ShareGPT lists them, get the wrapping that templates expect."""
    if not (cell and cell.strip()):
        return []
    tools = _as_list(parse_list(cell) or cell)
    if not all(type(each) is dict and type(function_of(each)) is dict for each in tools):
        raise ValueError("its tools are not a list of objects")
    return [{"type": "function", "function": each} if wraps and "function" not in each else each for each in tools]


def _read_variables(cell: str | None) -> dict[str, Any]:
    variables = parse_json(cell) if cell and cell.strip() else {}
    if type(variables) is not dict:
        raise ValueError("its chat_template_kwargs are no JSON object")
    return {name: value for name, value in variables.items() if value is not None}


def _without_nulls(value: Any) -> Any:
    if type(value) is dict:
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if type(value) is list else value


def _as_list(value: Any) -> list[Any]:
    """The items of a list, or one value alone; either may be JSON text."""
    parsed = parse_json(value)
    return list(map(parse_json, parsed)) if type(parsed) is list else [parsed] if parsed else []


def parse_json(value: Any) -> Any:
    """What JSON text spells; any other value as it is."""
    if type(value) is str:
        with suppress(ValueError, RecursionError):
            return load_json(value)
    return value
