"""A chat template, as transformers renders it."""

import datetime
import json
import re
from collections.abc import Mapping
from typing import Any

from .messages import Conversation

Span = tuple[int, int]

_GENERATION_BLOCK = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_DATE_DIRECTIVE = re.compile(r"%[-_0^]?[a-zA-Z]")


class ChatTemplate:
    """`variables` are the special tokens by their roles, and the user's own. `date` is the template's today."""

    def __init__(self, source: str, variables: Mapping[str, Any], date: datetime.date) -> None:
        from transformers.utils.chat_template_utils import render_jinja_template

        self.source = source
        self.has_generation_blocks = bool(_GENERATION_BLOCK.search(source))
        self.gives_prompts = "add_generation_prompt" in source
        self._render, self._variables = render_jinja_template, variables
        self._dated_source = _clock(source + json.dumps(variables), date) + source

    def render(self, conversation: Conversation, is_prompt: bool = False) -> str:
        """The text; as a prompt, with the start of an answer. Raises ValueError if the template fails."""
        return self._run(conversation, add_generation_prompt=is_prompt)[0]

    def render_with_blocks(self, conversation: Conversation) -> tuple[str, list[Span]]:
        """The text, and where its `{% generation %}` blocks lie."""
        return self._run(conversation, return_assistant_tokens_mask=self.has_generation_blocks)

    def _run(self, conversation: Conversation, **options: bool) -> tuple[str, list[Span]]:
        messages, tools, own = conversation
        variables = {**self._variables, **own} if own else self._variables
        try:
            [text], blocks = self._render(
                [messages], tools=tools, chat_template=self._dated_source, **options, **variables
            )
        except Exception as error:  # the template is a program, and may raise anything
            raise ValueError(f"the chat template refuses the conversation: {error}") from None
        return text, blocks[0] if blocks else []


def _clock(source: str, date: datetime.date) -> str:
    """A macro that takes the place of `strftime_now`, as transformers lets no function be passed to a template.

    It fills in those directives, such as `%Y`, that stand anywhere in `source`.
    """
    if "strftime_now" not in source:
        return ""
    steps = "".join(
        f" | replace({json.dumps(directive)}, {json.dumps(date.strftime(directive))})"
        for directive in sorted(set(_DATE_DIRECTIVE.findall(source)))
    )
    return "{% macro strftime_now(format) %}{{ format" + steps + " }}{% endmacro %}\n"
