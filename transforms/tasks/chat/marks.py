"""Finding where a template puts each part of a conversation.

Searching for an answer would find it in the question, and a template may rewrite what it is given. So the conversation
is rendered again with a numbered mark inside each part. The marks count only if the text is otherwise the same.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from .messages import ASSISTANT, REASONING_KEYS, Conversation, Message, function_of
from .template import ChatTemplate

Kind = Literal["content", "reasoning", "call", "tools", "blank"]

# Digits pass unchanged through JSON, escaping and changes of case.
_PREFIX = "73910465282"
_MARKS = re.compile(rf"{_PREFIX}(\d{{7}})")
_WORDS, _CHARACTERS_SEARCHED = re.compile(r"[0-9A-Z_a-z]+|[^\W0-9A-Z_a-z]+"), 100  # Hangul may touch a switch
_START_OF_REASONING, _END_OF_REASONING = "<think>", "</think>"


class Mark(NamedTuple):
    message: int
    """The index of the message that holds it, or -1 for the tools."""
    kind: Kind
    rest: str
    """What follows it in its text."""


def spell_mark(number: int) -> str:
    return f"{_PREFIX}{number:07}"


def take_marks_out(marked: str) -> tuple[str, dict[int, list[int]]]:
    """The text without its marks, and the places at which each number stood."""
    parts, places, place = _MARKS.split(marked), defaultdict(list), 0
    for part, number in zip(parts[::2], parts[1::2], strict=False):
        place += len(part)
        places[int(number)].append(place)
    return "".join(parts[::2]), dict(places)


class MarkedConversation:
    """A conversation with a mark in each part. A template may look for its own words, so a mark goes into another.

    With `spares_switches`, a question or system prompt that is blank or has no other word, such as `/no_think`,
    gets no mark.
    """

    def __init__(self, conversation: Conversation, template_source: str, spares_switches: bool) -> None:
        self._source, self._spares_switches = template_source, spares_switches
        self.marks: list[Mark] = []
        messages = [self._mark_message(index, each) for index, each in enumerate(conversation.messages)]
        tools = conversation.tools and [with_function(each, self._mark_tool) for each in conversation.tools]
        self.conversation = Conversation(messages, tools, conversation.variables)

    def _mark_message(self, index: int, message: Message) -> Message:
        marked, is_answer = dict(message), message["role"] == ASSISTANT
        if not (is_answer or self._spares_switches or message["content"].strip()):  # such as a tool's empty result
            self.marks.append(Mark(index, "blank", message["content"]))
            marked["content"] = spell_mark(len(self.marks) - 1) + message["content"]
        elif content := message.get("content"):
            reasoning, end, said = content.rpartition(_END_OF_REASONING) if is_answer else ("", "", content)
            before, start, reasoning = reasoning.rpartition(_START_OF_REASONING)
            before, reasoning = self._mark(before, index, "content"), self._mark(reasoning, index, "reasoning")
            said = self._mark(said, index, "content", may_spare=self._spares_switches and not is_answer)
            marked["content"] = before + start + reasoning + end + said
        for key in REASONING_KEYS:
            if isinstance(message.get(key), str):
                marked[key] = self._mark(message[key], index, "reasoning")
        if calls := message.get("tool_calls"):
            marked["tool_calls"] = [with_function(each, lambda call: self._mark_call(call, index)) for each in calls]
        return marked

    def _mark_call(self, function: dict[str, Any], index: int) -> dict[str, Any]:
        marked = function | {"name": self._mark(function["name"], index, "call")}
        if isinstance(arguments := function.get("arguments"), str):
            marked["arguments"] = self._mark(arguments, index, "call")
        elif arguments:
            texts = {key: self._mark(each, index, "call") for key, each in arguments.items() if isinstance(each, str)}
            marked["arguments"] = arguments | texts
        return marked

    def _mark_tool(self, function: dict[str, Any]) -> dict[str, Any]:
        name = function.get("name")
        return function | {"name": self._mark(name, -1, "tools")} if isinstance(name, str) else function

    def _mark(self, text: str, message: int, kind: Kind, may_spare: bool = False) -> str:
        if not (end := len(text.rstrip())):
            return text
        words = reversed(list(_WORDS.finditer(text, max(end - _CHARACTERS_SEARCHED, 0))))
        place = next((word.start() + 1 for word in words if word[0] not in self._source), None)
        if place is None and may_spare:
            return text
        place = place or end
        self.marks.append(Mark(message, kind, text[place:]))
        return text[:place] + spell_mark(len(self.marks) - 1) + text[place:]


def find_parts(
    template: ChatTemplate, conversation: Conversation, text: str
) -> tuple[MarkedConversation, dict[int, list[int]]]:
    """The conversation with marks, and their places in its rendered `text`. Raises ValueError if they change that."""
    for spares_switches in (False, True):
        marked = MarkedConversation(conversation, template.source, spares_switches)
        unmarked, places = take_marks_out(template.render(marked.conversation))
        if unmarked == text:
            return marked, places
    raise ValueError("the turns cannot be told apart in what the chat template renders")


def find_spelt_tokens(
    template: ChatTemplate, conversation: Conversation, text: str, specials: re.Pattern[str], is_prompt: bool = False
) -> set[int]:
    """Where in the rendered `text` a special token is spelt by the conversation, and not by the template.

    A token that the template itself takes out of an answer and writes anew, as some do with `</think>`, is its own.
    """

    def places_if_unchanged(marked: Conversation) -> set[int] | None:
        unmarked, places = take_marks_out(template.render(marked, is_prompt))
        return {place - 1 for place in places.get(0, ())} if unmarked == text else None

    def mark(value: Any, tokens: set[str]) -> Any:
        def broken(token: re.Match[str]) -> str:
            return token[0][0] + spell_mark(0) * (token[0] in tokens) + token[0][1:]

        return _map_strings(value, lambda each: specials.sub(broken, each))

    def mark_all(in_answers: set[str], elsewhere: set[str]) -> Conversation:
        messages = [
            mark(each, in_answers if each["role"] == ASSISTANT else elsewhere) for each in conversation.messages
        ]
        return Conversation(messages, mark(conversation.tools, elsewhere), mark(conversation.variables, elsewhere))

    spelt: set[str] = set()
    _map_strings(list(conversation), lambda each: spelt.update(specials.findall(each)))
    if not spelt:
        return set()
    if (places := places_if_unchanged(mark_all(spelt, spelt))) is None:
        passed_on = {token for token in spelt if places_if_unchanged(mark_all({token}, set())) is not None}
        places = places_if_unchanged(mark_all(passed_on, spelt))
    if places is None:
        raise ValueError(f"spells the special token {min(spelt)}, which cannot be kept as text in this chat template")
    return places


def with_function(call: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """A call or a tool whose function is changed."""
    return change(call) if function_of(call) is call else call | {"function": change(call["function"])}


def _map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {change(key): _map_strings(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [_map_strings(each, change) for each in value]
    return change(value) if isinstance(value, str) else value
