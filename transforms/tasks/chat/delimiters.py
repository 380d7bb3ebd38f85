"""What a chat template writes around an answer, as trial conversations show it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import NamedTuple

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
        tokens, trials = re.compile(f"{specials}|{_TAG}"), _Trials.of(template)
        ends, next_turn = _find_ends(trials, tokens, stop_tokens), None
        if not ends:
            next_turn = _first_of(tokens.findall(trials.behind_answer)[:1], stop_tokens)
            if not next_turn:
                raise ValueError("it puts no token behind the last answer, so the model would never learn to stop")
        ends.update(stop_tokens)

        call_end = result_turn = None
        with suppress(ValueError):  # many templates know no tools
            behind_call = tokens.findall(_texts_behind(template, [USER, "call"])[-1])
            if next_turn:
                result_turn = _first_of(tokens.findall(_texts_behind(template, [USER, "call", TOOL])[1]), stop_tokens)
            elif behind_call and ends.isdisjoint(behind_call):
                call_end = behind_call[-1]
        header = _find_header(trials, tokens, template.gives_prompts)
        return cls(tokens, header, frozenset(ends), frozenset(stop_tokens), call_end, next_turn, result_turn)


class _Trials(NamedTuple):
    """A template's own text around the messages of plain conversations."""

    behind_question: str
    """Where the conversation ends in it."""
    prompt: str
    """The same, if the template is asked to start an answer."""
    before_answer: str
    behind_answer: str
    """Up to the next question."""
    before_last_answer: str
    behind_last_answer: str

    @classmethod
    def of(cls, template: ChatTemplate) -> "_Trials":
        return cls(
            *_texts_behind(template, [USER]),
            *_texts_behind(template, [USER], is_prompt=True),
            *_texts_behind(template, [USER, ASSISTANT] * 2)[:2],
            *_texts_behind(template, [USER, ASSISTANT]),
        )


def _find_header(trials: _Trials, tokens: re.Pattern[str], gives_prompts: bool) -> str:
    """What stands between a question's end and any answer, as far as a prompt has it too."""
    before = trials.before_answer[: shared_start(trials.before_answer, trials.before_last_answer, tokens)]
    given = before[: shared_start(trials.prompt, before, tokens)] if gives_prompts else before.rstrip(" ")
    return given[shared_start(trials.behind_question, given, tokens) :]


def _find_ends(trials: _Trials, tokens: re.Pattern[str], stop_tokens: Collection[str]) -> set[str]:
    """The tokens that end a last answer and an earlier one; none if nothing follows the last."""
    of_last, of_earlier = tokens.findall(trials.behind_last_answer), tokens.findall(trials.behind_answer)
    of_any_turn = {*tokens.findall(trials.before_answer)[:1], *stop_tokens}
    if not (of_both := of_last[: shared_length(of_last, of_earlier)]):
        return {of_last[0], *of_any_turn.intersection(of_earlier[:1])} if of_last else set()
    if trials.prompt == trials.behind_question:  # such a template may always go on to open the next turn
        return {_first_of(of_both, of_any_turn) or of_both[0]}
    return {_first_of(of_both, stop_tokens) or of_both[-1]}  # an answer's text may be closed first, and then its turn


def _first_of(tokens: list[str], wanted: Collection[str]) -> str | None:
    return next((token for token in tokens if token in wanted), None)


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
