"""Finding what a model must generate in a conversation: each answer, from its prompt's end to its last token."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator

from .delimiters import Delimiters, shared_length, shared_start
from .marks import find_parts, take_marks_out
from .messages import ASSISTANT, SYSTEM, USER, Conversation, is_learned
from .template import ChatTemplate, Span

_WHOLE_PROMPT_MESSAGES = 32
"""Further into a conversation, an answer's prompt is rendered from a few messages, so that the work stays linear."""


class Turns:
    """A conversation's messages in its rendered `text`, in which the special tokens at `spelt` are only text."""

    def __init__(
        self, template: ChatTemplate, delimiters: Delimiters, conversation: Conversation, text: str, spelt: set[int]
    ) -> None:
        self._template, self._delimiters, self._text, self._spelt = template, delimiters, text, spelt
        self._messages = conversation.messages
        marked, self._places = find_parts(template, conversation, text)
        self._marked, self._marks = marked.conversation, marked.marks
        # Each message's places in the text, each with the number of its mark; and all of these, with their messages.
        self._anchors: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for number, places in self._places.items():
            self._anchors[self._marks[number].message].append((places[0], number))
        self._in_order = sorted((place, index) for index, own in self._anchors.items() for place, _ in own)

    @property
    def added_end(self) -> str:
        """The token to put behind the text, for a model that stops by opening the next turn."""
        last, delimiters = self._messages[-1], self._delimiters
        token = delimiters.result_turn if "tool_calls" in last else delimiters.next_turn
        return token if token and last["role"] == ASSISTANT else ""

    def check_whole(self, needs_reasoning: bool) -> None:
        """Raise ValueError if the template leaves out a turn, a call, the tools, or the last answer's reasoning."""
        last = max(filter(self._is_answer, range(len(self._messages))), default=None)
        reasons = {self._marks[number].message for number in self._places if self._marks[number].kind == "reasoning"}
        for number, (index, kind, _) in enumerate(self._marks):
            if number in self._places:
                continue
            message, where = self._messages[index], f"its message {index + 1}"
            if kind == "tools":
                raise _left_out("its tools", ", or set input.tools: null")
            if kind == "call":
                raise _left_out(f"a tool call of {where}")
            if kind == "content" and not message.get("tool_calls"):  # text beside a call is often no part of a format
                raise _left_out(f"text of {where}, whose role is {message['role']!r}")
            if kind == "reasoning" and not self._anchors[index]:
                raise _left_out(f"the reasoning that is all of {where}")
            if kind == "reasoning" and needs_reasoning and index == last and index not in reasons:
                hint = ", or learn the answer alone with tokenizer.template_variables: {enable_thinking: false}"
                raise _left_out(f"the reasoning of {where}", hint)

    def learned(self) -> Iterator[Span]:
        """Each answer that is to be learned. Raises ValueError if one cannot be found."""
        end = question = 0
        for index, message in enumerate(self._messages):
            question = index if message["role"] == USER and self._anchors[index] else question
            if message["role"] == ASSISTANT:
                start = self._start(index, question, end)
                end = self._end(index, start)
                if any(start < place < end and other != index for place, other in self._anchors_from(start, end)):
                    raise ValueError(f"the chat template puts another message inside its message {index + 1}")
                if is_learned(message):
                    yield start, end

    def learned_in(self, blocks: list[Span]) -> Iterator[Span]:
        """The same by the template's generation blocks. One that stops short of its answer's end is taken on to it."""
        answers = [index for index, each in enumerate(self._messages) if each["role"] == ASSISTANT]
        for number, (start, end) in enumerate(blocks):
            inside = [index for _, index in self._anchors_from(start, end + 1) if self._is_answer(index)]
            if len({is_learned(self._messages[index]) for index in inside}) > 1:
                raise ValueError(
                    "the chat template makes one turn of an answer that is to be learned and one that is not"
                )
            index = inside[-1] if inside else answers[number] if len(blocks) == len(answers) else None
            if index is None:
                yield start, end
            elif is_learned(self._messages[index]):
                holds_last_part = max(self._anchors[index], default=(start,))[0] <= end
                yield start, max(end, self._end(index, start)) if holds_last_part else end

    def _start(self, index: int, question: int, earlier_end: int) -> int:
        """Where the text parts from the prompt that the model gets for this answer."""
        marked_prompt = self._template.render(self._prompt_of(index, question), is_prompt=True)
        prompt, places = take_marks_out(marked_prompt)
        # Both are compared from the last mark that they share, since earlier turns may be rendered otherwise by now.
        shared = [(own[0], self._places[number][0]) for number, own in places.items() if number in self._places]
        in_prompt, in_text = max(shared, default=(0, 0))
        rest = prompt[in_prompt:]
        given = shared_start(rest, self._text[in_text : in_text + len(rest)], self._delimiters.tokens)
        header, start = self._delimiters.header, max(in_text + given, earlier_end)
        if not header or (given == len(rest) and self._template.gives_prompts):
            return start

        # There is no prompt, or it is for another mode, such as without reasoning. Only the header is certain.
        first_part = min(self._anchors[index], default=(start + len(header),))[0]
        found = self._text.find(header, max(in_text, earlier_end), first_part)
        return start if found < 0 else found + len(header)

    def _prompt_of(self, index: int, question: int) -> Conversation:
        """The marked messages before an answer.

        Of many, only any system prompt, the last question that has a mark, and all from the last such answer on.
        """
        messages = self._marked.messages
        if index <= _WHOLE_PROMPT_MESSAGES:
            return self._marked._replace(messages=messages[:index])
        behind = range(index - 1, question, -1)
        recent = next((each for each in behind if self._is_answer(each) and self._anchors[each]), question + 1)
        if sum(map(self._is_answer, range(recent, index))) > _WHOLE_PROMPT_MESSAGES:
            raise ValueError(f"its message {index + 1} follows so many blank ones that its start cannot be found")
        system = messages[:1] if question and messages[0]["role"] == SYSTEM else []
        return self._marked._replace(messages=[*system, messages[question], *messages[recent:index]])

    def _end(self, index: int, start: int) -> int:
        """The end of the token that ends an answer."""
        text, delimiters, has_call = self._text, self._delimiters, "tool_calls" in self._messages[index]
        if self._anchors[index]:
            place, number = max(self._anchors[index])
            rest = self._marks[number].rest
            start = place + shared_length(rest, text[place : place + len(rest)])
        later = (place for place, other in self._anchors_from(start, len(text) + 1) if other > index)
        limit = next(later, len(text))
        found = [each for each in delimiters.tokens.finditer(text, start, limit) if each.start() not in self._spelt]
        for ends in (delimiters.ends, [delimiters.call_end] * has_call):
            if token := next((each for each in found if each[0] in ends), None):
                last = found[-1]  # some templates close the whole conversation with the end of text
                closes_all = index + 1 == len(self._messages) and last[0] in delimiters.stop_tokens
                return (last if closes_all and not text[token.end() : last.start()].strip() else token).end()
        if self._is_answer(index + 1):  # the template makes one turn of the two
            return start
        if index + 1 == len(self._messages) and self.added_end:
            return len(text) + len(self.added_end)
        raise ValueError(
            f"the chat template puts no token behind its message {index + 1} at which the model would stop"
        )

    def _anchors_from(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        first, last = (bisect_left(self._in_order, (place,)) for place in (start, stop))
        return map(self._in_order.__getitem__, range(first, last))

    def _is_answer(self, index: int) -> bool:
        return 0 <= index < len(self._messages) and self._messages[index]["role"] == ASSISTANT


def _left_out(what: str, other_way: str = "") -> ValueError:
    return ValueError(
        f"the chat template leaves out {what}; name one that renders it in tokenizer.chat_template{other_way}"
    )
