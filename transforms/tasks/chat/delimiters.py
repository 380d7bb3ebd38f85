"""What a chat template writes around an answer, as trial conversations show it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

from .marks import spell_mark, take_marks_out
from .messages import ASSISTANT, TOOL, USER, Conversation, Message
from .template import ChatTemplate

_TAG = r"<[^<>\s]+>"
_CALL_ID = "call00001"  # some templates insist on nine letters and digits


@dataclass(frozen=True)
class Delimiters:
    tokens: re.Pattern[str]
    """Matches a special token, or a tag such as `</s>` that the tokenizer does not have as one."""
    header: str
    """What stands before an answer, and is given to the model."""
    ends: frozenset[str]
    """The tokens that end an answer."""
    stop_tokens: frozenset[str]
    """Those of them at which generation is known to stop."""
    call_end: str | None
    """The token that ends a tool call, if it is none of those."""
    next_turn: str | None
    result_turn: str | None
    """For a model that stops by opening the next turn: the tokens that open a user's, and a tool's."""

    @classmethod
    def find(cls, template: ChatTemplate, specials: str, stop_tokens: Collection[str]) -> "Delimiters":
        """Raises ValueError if the template does not render an exchange, or never ends an answer."""
        tokens = re.compile(f"{specials}|{_TAG}")
        question, prompt = (_texts_behind(template, [USER], is_prompt)[0] for is_prompt in (False, True))
        before_last, behind_last = _texts_behind(template, [USER, ASSISTANT])
        before, behind = _texts_behind(template, [USER, ASSISTANT] * 2)[:2]

        given = min(shared_start(prompt, each, tokens) for each in (before, before_last))
        if not template.gives_prompts:
            given = len(before[: shared_start(before, before_last, tokens)].rstrip(" "))
        header = before[min(shared_start(question, before, tokens), given) : given]

        of_any_turn = {*tokens.findall(before)[:1], *stop_tokens}
        last, earlier = tokens.findall(behind_last), tokens.findall(behind)
        if shared := last[: shared_length(last, earlier)]:
            # An answer's text may be closed first, and then its turn. A template that cannot be asked for a prompt
            # may always open the next turn behind that.
            closing, fallback = (stop_tokens, shared[-1]) if prompt != question else (of_any_turn, shared[0])
            ends = {next(filter(closing.__contains__, shared), fallback)}
        else:
            ends = {*last[:1], *of_any_turn.intersection(earlier[:1])}
        next_turn = None if last else next(filter(stop_tokens.__contains__, earlier[:1]), None)
        if not (last or next_turn):
            raise ValueError("it puts no token behind the last answer, so the model would never learn to stop")
        ends.update(stop_tokens)

        call_end = result_turn = None
        with suppress(ValueError):  # many templates know no tools
            behind_call = tokens.findall(_texts_behind(template, [USER, "call"])[-1])
            if next_turn:
                before_result = tokens.findall(_texts_behind(template, [USER, "call", TOOL])[1])
                result_turn = next(filter(stop_tokens.__contains__, before_result), None)
            elif behind_call and ends.isdisjoint(behind_call):
                call_end = behind_call[-1]
        return cls(tokens, header, frozenset(ends), frozenset(stop_tokens), call_end, next_turn, result_turn)


def shared_length(a: Sequence[str], b: Sequence[str]) -> int:
    """How many items two sequences share at their start."""
    return len(a) if b[: len(a)] == a else sum(takewhile(bool, map(eq, a, b)))


def shared_start(a: str, b: str, tokens: re.Pattern[str]) -> int:
    """How many characters two texts share at their start, short of a token of `a` that they share only in part."""
    size = shared_length(a, b)
    return next((each.start() for each in tokens.finditer(a) if each.start() < size < each.end()), size)


def _texts_behind(template: ChatTemplate, roles: list[str], is_prompt: bool = False) -> list[str]:
    """Render a trial message for each of these roles. Gives the template's text behind each, up to the next."""
    messages = [_trial_message(role, spell_mark(number)) for number, role in enumerate(roles)]
    text, places = take_marks_out(template.render(Conversation(messages), is_prompt))
    starts = [places[number][0] for number in range(len(roles)) if number in places]
    if len(starts) < len(roles) or starts != sorted(starts):
        raise ValueError("it does not render each message's text, in order")
    if any(len(places[number]) > 1 for number, role in enumerate(roles) if role == ASSISTANT):
        raise ValueError("it renders an answer twice")
    return [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _trial_message(role: str, mark: str) -> Message:
    if role == "call":
        call = {"id": _CALL_ID, "type": "function", "function": {"name": mark, "arguments": {}}}
        return {"role": ASSISTANT, "content": "", "tool_calls": [call]}
    return {"role": role, "content": mark} | ({"tool_call_id": _CALL_ID} if role == TOOL else {})
