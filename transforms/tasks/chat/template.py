"""Rendering a chat template in Jinja's sandbox, and telling which parts of the result are whose.

Searching for an answer would find it in the question, and a template may rewrite earlier turns. So each message is
rendered with a mark at its end, and its start follows from what the template puts before a plain message.
"""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...errors import UserError
from .messages import ASSISTANT

SPECIAL, LEARNED = 1, 2
"""The flags of a piece of rendered text: it is a special token, and the model is trained on it."""

_MARK = "\ufdd0{}\ufdd1"  # noncharacters, which Unicode sets aside for such use
_MARKS = re.compile(_MARK.format(r"(\d+)"))
_GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
_EXCHANGE = json.dumps([{"role": "user"}, {"role": ASSISTANT}])
_TRIALS = ("a", "Aa 가 <&> \"'\\ 1.\n\n\tz" * 2000)


class Pieces(NamedTuple):
    """A rendered conversation, cut where a special token or a message starts or ends."""

    texts: list[str]
    flags: bytes
    places: dict[int, int]
    """For each message that was rendered, the index of its piece."""


class ChatTemplate:
    """`variables` are the special tokens by their roles, and `specials` is a regular expression for them all."""

    def __init__(self, source: str, variables: Mapping[str, str], specials: str) -> None:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, ensure_ascii=False, **more: json.dumps(
            value, ensure_ascii=ensure_ascii, **more
        )
        source = _GENERATION.sub(lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", source)
        self._specials = re.compile(f"({specials})")
        self._end_of_turn = re.compile(rf"\s*(?:{specials}|<[^<>\s]+>)")
        self._outline = lru_cache(maxsize=1000)(self._make_outline)
        self._shortcut = lru_cache(maxsize=1000)(self._make_shortcut)
        try:
            names = {**variables, "tools": None, "documents": None, "raise_exception": _raise}
            self._template = environment.from_string(source, names)
            self._sought, self._compared = _constants(environment.parse(source))
            self._cut(_EXCHANGE, ["Hello", "안녕"], False)
        except (TemplateError, ValueError) as error:
            raise UserError(
                f"the chat template cannot be used: {error}; give another in tokenizer.chat_template"
            ) from None

    def pieces(self, frame: str, contents: list[str], is_prompt: bool = False) -> tuple[list[str], bytes]:
        """Render the messages of `frame` with these contents. Raises ValueError if that cannot be done."""
        if not is_prompt and all(map(self._is_plain, contents)) and (shortcut := self._shortcut(frame)):
            texts = shortcut.texts.copy()
            for message, place in shortcut.places.items():
                texts[place] = contents[message]
            return texts, shortcut.flags
        return self._cut(frame, contents, is_prompt)[:2]

    def _is_plain(self, content: str) -> bool:
        """Whether it has nothing that the template could trim or looks for."""
        return (
            bool(content)
            and content == content.strip()
            and content not in self._compared
            and not self._sought.search(content)
        )

    def _make_shortcut(self, frame: str) -> Pieces | None:
        """The pieces for any plain contents, if the template passes all kinds of those through as they are."""
        count = len(json.loads(frame))
        try:
            trials = [self._cut(frame, [trial] * count, False) for trial in _TRIALS]
        except ValueError:
            return None
        filled = [
            _TRIALS[1] if place in trials[0].places.values() else text for place, text in enumerate(trials[0].texts)
        ]
        is_alike = trials[0]._replace(texts=filled) == trials[1] and all(
            trials[0].texts[place] == _TRIALS[0] for place in trials[0].places.values()
        )
        return trials[0] if is_alike else None

    def _render(self, frame: str, contents: list[str], is_prompt: bool) -> str:
        messages = [each | {"content": content} for each, content in zip(json.loads(frame), contents, strict=True)]
        try:
            return self._template.render(messages=messages, add_generation_prompt=is_prompt)
        except Exception as error:  # the template is a program, and may raise anything
            raise ValueError(f"the chat template refuses the conversation: {error}") from None

    def _make_outline(self, frame: str, is_prompt: bool) -> list[str]:
        """The template's own text and, between, the index of each message."""
        return _MARKS.split(
            self._render(frame, [_MARK.format(index) for index in range(len(json.loads(frame)))], is_prompt)
        )

    def _cut(self, frame: str, contents: list[str], is_prompt: bool) -> Pieces:
        messages, outline = json.loads(frame), self._outline(frame, is_prompt)
        cores = [content.rstrip() for content in contents]
        marked = [core + _MARK.format(index) + contents[index][len(core) :] for index, core in enumerate(cores)]
        parts = _MARKS.split(self._render(frame, marked, is_prompt))
        order = list(map(int, outline[1::2]))
        answers = {
            index for index, each in enumerate(messages) if each["role"] == ASSISTANT and each.get("weight") != 0
        }
        is_once = parts[1::2] == outline[1::2] and len(set(order)) == len(order) and answers.issubset(order)
        if not is_once or "".join(parts[::2]) != self._render(frame, contents, is_prompt):
            raise ValueError("the turns cannot be told apart in what the chat template renders")

        pieces, last = Pieces([], b"", {}), None
        flags = bytearray()
        for part, own, message in zip(parts[::2], outline[::2], [*order, None], strict=True):
            spaces = "" if last is None else contents[last][len(cores[last]) :]
            if last is not None and part.startswith(spaces) and _shared(part[len(spaces) :], own) >= _shared(part, own):
                pieces.texts[-1] += spaces
                part = part[len(spaces) :]
            start = len(part) if message is None else _shared(part, own)
            if message is not None and part.endswith(core := cores[message].lstrip()):
                start = min(start, len(part) - len(core))
            learned = self._ending(part[:start], messages[last]) if last is not None and last in answers else 0
            for text, flag in self._own_pieces(part[:start], learned):
                pieces.texts.append(text)
                flags.append(flag)
            if message is not None:
                pieces.places[message] = len(flags)
                pieces.texts.append(part[start:])
                flags.append(LEARNED * (message in answers))
            last = message
        return pieces._replace(flags=bytes(flags))

    def _ending(self, text: str, answer: Mapping[str, Any]) -> int:
        """How much of the template's text behind an answer is learned: any tool calls, and the end of turn."""
        if not answer.get("tool_calls"):
            return match.end() if (match := self._end_of_turn.match(text)) else 0
        usual = self._end_of_turn.match(self._outline(_EXCHANGE, False)[-1])
        if not usual or (token := usual[0].strip()) not in text:
            raise ValueError("the end of its tool call cannot be found in what the chat template renders")
        return text.rindex(token) + len(token)

    def _own_pieces(self, text: str, learned: int) -> Iterator[tuple[str, int]]:
        """Cut the template's own text at its special tokens. So many of its first characters are `learned`."""
        for stretch, flag in ((text[:learned], LEARNED), (text[learned:], 0)):
            for index, piece in enumerate(self._specials.split(stretch)):
                if piece:
                    yield piece, flag | SPECIAL * (index % 2)


def _shared(a: str, b: str) -> int:
    """How many characters two texts share at their start."""
    return len(b) if a.startswith(b) else sum(1 for _ in takewhile(bool, map(eq, a, b)))


def _constants(template: nodes.Template) -> tuple[re.Pattern[str], set[str]]:
    """The strings that a template may look for in a message, as a pattern; and those that it may compare one with."""

    def strings(node: nodes.Node) -> Iterator[str]:
        constants = [node] if isinstance(node, nodes.Const) else node.find_all(nodes.Const)
        return (each.value for each in constants if isinstance(each.value, str))

    calls: list[Any] = list(template.find_all((nodes.Call, nodes.Filter, nodes.Test)))
    sought = [each for call in calls for each in call.args]
    sought += [each.expr for each in template.find_all(nodes.Compare) if each.ops[0].op in ("in", "notin")]
    sought += [each.node for each in template.find_all(nodes.Assign) if isinstance(each.node, nodes.Const)]
    words = {"\ufdd0", *(word for node in sought for word in strings(node) if word)}
    return re.compile("|".join(map(re.escape, words))), set(strings(template))


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
