"""Reading a pair as one list of messages, its prompt and then each answer, so that it is cleaned as a chat is."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise, takewhile
from os.path import commonprefix
from typing import Any, TypeVar

from ...core.columns import TOKEN_SEPARATOR
from ..cells import parse_list_or_object, usual_key
from ..chat.messages import ASSISTANT, REASONING_KEYS, TOOL, USER, Listing, Message, parse_json, read_messages

T = TypeVar("T")
PROMPTS_DIFFER = "its prompts differ: chosen and rejected must be the same up to their last answer"
_NO_PROMPT = "has no prompt that chosen and rejected share; if that has a column of its own, name it in input.prompt"
_MESSAGE_START = re.compile(r"""\s*\[\s*\{\s*['"](role|content|from|value)['"]:""", re.IGNORECASE)
_NAMES = ("chosen", "rejected")


def list_pair(prompt: str | None, answers: Sequence[str]) -> tuple[Listing, bool]:
    """The messages of a pair's cells, and whether all those were plain texts. Raises ValueError if they are no pair."""
    given = [_messages_in(cell) for cell in (prompt or "", *answers)]
    for name, cell in zip(_NAMES, answers, strict=False):
        if not cell.strip() or (any(given) and cell.strip() == "[]"):  # which among plain texts is one too
            raise ValueError(f"has no {name} answer")
    first = given[0] or ([{"role": USER, "content": prompt}] if prompt and prompt.strip() else [])
    lists = [own or [{"role": ASSISTANT, "content": cell}] for own, cell in zip(given[1:], answers, strict=True)]
    if is_plain := not any(given):
        if not first and (len(answers) < 2 or (answers[0] != answers[1] and not shared_prompt(*answers).strip())):
            raise ValueError(_NO_PROMPT)
        first = first or [{"role": USER, "content": ""}]  # it is cut off once they are cleaned, lest a mask be cut too
    else:
        first, lists = _without_prompt(first, lists, is_text=not given[0])
    return ([*first, *(each for own in lists for each in own)], {"answers": list(map(len, lists))}), is_plain


def shared_prompt(chosen: str, rejected: str) -> str:
    """The start that two whole texts share, as TRL cuts it off."""
    shared = commonprefix([chosen, rejected])  # noqa: RUF071 (these are no paths)
    return shared[:-1] if shared.endswith(" ") or shared in (chosen, rejected) else shared


def prompt_and_answers(values: list[T], frame: str) -> list[list[T]]:
    """Cut a pair's messages, or their contents, into those of the prompt and of each answer."""
    sizes = json.loads(frame)["answers"]
    edges = [0, *(len(values) - sum(sizes[index:]) for index in range(len(sizes) + 1))]
    return [values[start:stop] for start, stop in pairwise(edges)]


def _messages_in(cell: str) -> list[Any]:
    """The messages that a cell lists, or the one that it holds; none if it is a text."""
    value = parse_list_or_object(cell) if TOKEN_SEPARATOR not in cell else None
    if value is None and _MESSAGE_START.match(cell):
        raise ValueError("its messages are not a list of {role, content}, or of {from, value}")
    listed = list(map(parse_json, value or ()))
    are_messages = all(isinstance(each, dict) and {"role", "from"} & set(map(usual_key, each)) for each in listed)
    return listed if are_messages else []


def _without_prompt(prompt: list[Any], answers: list[list[Any]], is_text: bool) -> tuple[list[Any], list[list[Any]]]:
    """The prompt, and the answers alone. They may repeat it, and then have the last word on its messages."""
    read = [read_messages(own, f"{name} message") for own, name in zip(answers, _NAMES, strict=False)]
    starts = [len(own) - len(list(takewhile(_is_of_answer, reversed(own)))) for own in read]
    repeated = [own[:start] for own, start in zip(read, starts, strict=True)]
    if any(start == len(own) for start, own in zip(starts, read, strict=True)):
        raise ValueError("its chosen and rejected messages must end in the assistant's answer")
    for name, own, start in zip(_NAMES, read, starts, strict=False):
        if not any(map(_says_something, own[start:])):
            raise ValueError(f"has no {name} answer")
    if repeated[0] != repeated[-1]:
        raise ValueError(PROMPTS_DIFFER)
    if not repeated[0]:
        if not prompt:
            raise ValueError(_NO_PROMPT)
        return prompt, answers
    if prompt and not _is_repeated(read_messages(prompt, "prompt's message"), repeated[0], is_text):
        raise ValueError("its prompts differ: chosen and rejected start with another than that of input.prompt")
    return answers[0][: starts[0]], [own[start:] for own, start in zip(answers, starts, strict=True)]


def _is_of_answer(message: Message) -> bool:
    return message["role"] in (ASSISTANT, TOOL)


def _says_something(message: Message) -> bool:
    return bool((message["content"] or "").strip() or any(map(message.get, ("tool_calls", *REASONING_KEYS))))


def _is_repeated(prompt: list[Message], repeated: list[Message], is_text: bool) -> bool:
    if not is_text:
        return prompt == repeated
    return prompt[0]["content"].strip() in (each["content"].strip() for each in repeated if each["role"] == USER)
