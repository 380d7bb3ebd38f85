"""Rendering conversations into pieces of text, each flagged as a special token or not, and as learned or not."""

import datetime
import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from ...errors import UserError
from .delimiters import Delimiters
from .marks import find_spelt_tokens, with_function
from .messages import Conversation, check_answer_roles
from .template import ChatTemplate, Span
from .turns import Turns

SPECIAL, LEARNED = 1, 2
"""The flags of a piece."""
END = b"\xff"
"""Stands behind each piece. UTF-8 never has this byte."""

_SET_BY_MALMOI = {"messages", "tools", "add_generation_prompt", "strftime_now"}
_THINKING = "enable_thinking"
_SLOT = "\ufdd0{}\ufdd1"  # noncharacters, which Unicode sets aside for such use
_SLOTS = re.compile(_SLOT.format(r"(\d+)").encode())
_MOST_LAYOUT_MESSAGES = 64

Pieces = tuple[bytes, bytes]
"""A rendered conversation, cut where a special token or what is learned starts or ends.

First all pieces as UTF-8, each with `END` behind it, and then a byte of flags for each. It is a plain tuple, since
pickling one with names takes four times as long.
"""


class _Layout(NamedTuple):
    """The pieces of any conversation with certain roles."""

    format: bytes
    """Their bytes, with `%b` for each content."""
    order: list[int]
    """Whose content each of those is."""
    flags: bytes
    blocks: int
    """How many generation blocks the template gave."""


class TemplateSettings(NamedTuple):
    """A chat template, with all that rendering needs of its tokenizer and of the user's settings."""

    source: str
    tokens_by_role: tuple[tuple[str, str], ...]
    special_pattern: str
    stop_tokens: tuple[str, ...]
    variables: str
    """As JSON."""
    date: datetime.date


class Renderer:
    def __init__(self, settings: TemplateSettings) -> None:
        source, roles, variables = settings.source, dict(settings.tokens_by_role), json.loads(settings.variables)
        for name in variables:
            if fault := _fault_of_variable(name, source):
                raise UserError(f"tokenizer.template_variables: {fault}")
        self._token_names = set(roles)
        self._template = ChatTemplate(source, roles | variables, settings.date)
        self._specials = re.compile(settings.special_pattern)
        self._thinks = variables.get(_THINKING)
        self._layout = lru_cache(maxsize=1000)(self._make_layout)
        stop_tokens = set(filter(None, [roles.get("eos_token"), *settings.stop_tokens]))
        try:
            self._delimiters = Delimiters.find(self._template, settings.special_pattern, stop_tokens)
        except ValueError as error:
            raise UserError(
                f"the chat template cannot be used: {error}; name another in tokenizer.chat_template"
            ) from None

    def render(self, conversation: Conversation) -> Pieces:
        """Raises ValueError if the template cannot render the conversation whole."""
        check_answer_roles(conversation.messages)
        conversation, text, blocks = self._render_any_spelling(conversation)
        return self._fill_layout(conversation, text, len(blocks)) or self._cut_whole(conversation, text, blocks)

    def render_prompt(self, conversation: Conversation) -> Pieces:
        """The conversation with the start of an answer, and nothing to learn."""
        conversation = self._render_any_spelling(conversation)[0]
        text = self._template.render(conversation, is_prompt=True)
        return self._cut(
            text, [], find_spelt_tokens(self._template, conversation, text, self._specials, is_prompt=True)
        )

    def _render_any_spelling(self, conversation: Conversation) -> tuple[Conversation, str, list[Span]]:
        self._check_own_variables(conversation.variables or {})
        errors = []
        for spelling in _spellings(conversation):
            try:
                return spelling, *self._template.render_with_blocks(spelling)
            except ValueError as error:
                errors.append(error)
        raise errors[0]

    def _check_own_variables(self, variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            if name in self._token_names:
                raise ValueError(f"its chat_template_kwargs set {name}, which is the tokenizer's")
            # An empty value says nothing that the template could leave out.
            if (value or name in _SET_BY_MALMOI) and (fault := _fault_of_variable(name, self._template.source)):
                raise ValueError(f"its chat_template_kwargs: {fault}, or set input.chat_template_kwargs: null")

    def _cut_whole(self, conversation: Conversation, text: str, blocks: list[Span]) -> Pieces:
        spelt = find_spelt_tokens(self._template, conversation, text, self._specials)
        turns = Turns(self._template, self._delimiters, conversation, text, spelt)
        turns.check_whole(needs_reasoning=(conversation.variables or {}).get(_THINKING, self._thinks) is not False)
        learned = turns.learned_in(blocks) if self._template.has_generation_blocks else turns.learned()
        return self._cut(text + turns.added_end, list(learned), spelt)

    def _cut(self, text: str, learned: list[Span], spelt: set[int]) -> Pieces:
        """The special tokens that start at the places `spelt` stay text."""
        specials = {each.start(): each.end() for each in self._specials.finditer(text) if each.start() not in spelt}
        starts, ends = sorted(start for start, _ in learned), sorted(end for _, end in learned)
        spans = list(pairwise(sorted({0, len(text), *specials, *specials.values(), *starts, *ends})))
        flags = bytes(
            SPECIAL * (specials.get(start) == end) + LEARNED * (bisect_right(starts, start) > bisect_right(ends, start))
            for start, end in spans
        )
        return b"".join(text[start:end].encode() + END for start, end in spans), flags

    def _fill_layout(self, conversation: Conversation, text: str, blocks: int) -> Pieces | None:
        """The pieces of a plain conversation, if its roles' layout spells the very text. That spares the search."""
        messages = conversation.messages
        if conversation.tools or conversation.variables:
            return None
        if len(messages) > _MOST_LAYOUT_MESSAGES or any(len(each) != 2 for each in messages):
            return None
        contents = [each.get("content", "") for each in messages]
        if not all(map(str.strip, contents)) or "<" in (said := " ".join(contents)) or self._specials.search(said):
            return None
        if (layout := self._layout(tuple(each["role"] for each in messages))) and layout.blocks == blocks:
            for spell in (str, str.strip):
                data = layout.format % tuple([spell(contents[index]).encode() for index in layout.order])
                if data.replace(END, b"") == text.encode():
                    return data, layout.flags
        return None

    def _make_layout(self, roles: tuple[str, ...]) -> _Layout | None:
        conversation = Conversation(
            [{"role": role, "content": _SLOT.format(index)} for index, role in enumerate(roles)]
        )
        try:
            text, blocks = self._template.render_with_blocks(conversation)
            data, flags = self._cut_whole(conversation, text, blocks)
        except ValueError:
            return None
        order = list(map(int, _SLOTS.findall(data)))
        return _Layout(_SLOTS.sub(b"%b", data.replace(b"%", b"%%")), order, flags, len(blocks))


def _spellings(conversation: Conversation) -> Iterator[Conversation]:
    """The conversation; then as the templates need it that fail without a content, or want arguments as JSON text."""
    yield conversation
    filled = [{"content": ""} | each for each in conversation.messages]
    yield conversation._replace(messages=filled)

    def as_text(function: dict[str, Any]) -> dict[str, Any]:
        return function | {"arguments": json.dumps(function.get("arguments", {}), ensure_ascii=False)}

    for message in filled:
        if "tool_calls" in message:
            message["tool_calls"] = [with_function(call, as_text) for call in message["tool_calls"]]
    yield conversation._replace(messages=filled)


def _fault_of_variable(name: str, source: str) -> str | None:
    if name in _SET_BY_MALMOI:
        return f"{name} is malmoi's to set; remove it"
    if name != _THINKING and not re.search(rf"\b{re.escape(name)}\b", source):
        return f"the chat template has no variable {name}; check its name"
    return None
