"""Rendering a batch's records with a tokenizer's templates. Jinja holds the GIL, so many go to a child process."""

import json
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from ...core import Batch, deserialize, serialize
from ...core.columns import MESSAGES, TEXT, TOKEN_SEPARATOR
from ...errors import UserError
from ...tokenizers.kinds.pretrained.files import CHAT_TEMPLATE, TOOLS_TEMPLATE
from ...tokenizers.kinds.pretrained.kind import Pretrained
from ...tokenizers.tokenizer import Tokenizer
from .messages import Conversation
from .rendering import Pieces, Renderer, TemplateSettings

NEEDS_PRETRAINED = "a chat needs its model's tokenizer; set tokenizer.kind: pretrained, and tokenizer.source"
_RECORDS_AT_ONCE = 500
_BYTES_FOR_A_CHILD = 100_000
"""A smaller batch is rendered on the spot, since a child takes a second to start."""
_loading = threading.Lock()

Render = Callable[[Renderer, Conversation, str], list[Pieces]]
"""Renders a record's sequences, given its conversation and its frame. It must be a function that a module names."""


class _Request(NamedTuple):
    templates: tuple[TemplateSettings, ...]
    render: Render
    records: bytes
    """Their frames and texts, as an Arrow stream."""

    def answer(self) -> list[list[Pieces] | str]:
        renderers, results = _renderers(self.templates), list[list[Pieces] | str]()
        frames, texts = (column.to_pylist() for column in deserialize(self.records).columns)
        for frame, text in zip(frames, texts, strict=True):
            try:
                conversation = Conversation.of(frame, text.split(TOKEN_SEPARATOR))
                results.append(self.render(renderers[-1 if conversation.tools else 0], conversation, frame))
            except ValueError as error:
                results.append(str(error))
        return results

    def answer_in_child(self) -> list[list[Pieces] | str]:
        from ...processes.pool import Program  # which serving does without
        from . import program

        return list(Program("chat template", program.__file__, ()).map([self])[0])


def render_records(
    batch: Batch, tokenizer: Tokenizer, render: Render, reasons: dict[int, str]
) -> Iterator[list[Pieces]]:
    """Each record's sequences. One that cannot be rendered gives none, and `reasons` gets its row and why."""
    templates = _templates_of(tokenizer)
    _renderers(templates)  # a template that is refused would only end the child
    records = batch.rows.select([MESSAGES, TEXT.text])
    is_large = records.nbytes >= _BYTES_FOR_A_CHILD
    for start in range(0, len(records), _RECORDS_AT_ONCE):
        request = _Request(templates, render, bytes(serialize(records.slice(start, _RECORDS_AT_ONCE))))
        for row, result in enumerate(request.answer_in_child() if is_large else request.answer(), start):
            if isinstance(result, str):
                reasons[row] = result
            else:
                yield result


def check_templates(tokenizer: Tokenizer) -> None:
    """Raise UserError unless the tokenizer has a chat template that can be used."""
    _renderers(_templates_of(tokenizer))


def _templates_of(settings: Tokenizer) -> tuple[TemplateSettings, ...]:
    """The tokenizer's template, and then any that it has for tools."""
    if not isinstance(settings, Pretrained):
        raise UserError(NEEDS_PRETRAINED)
    tokenizer = settings.load()
    if CHAT_TEMPLATE not in tokenizer.files:
        raise UserError(f"{settings.source} has no chat template; name a Jinja file in tokenizer.chat_template")
    return tuple(
        TemplateSettings(
            tokenizer.files[name].decode(),
            tuple(tokenizer.special_tokens_by_role.items()),
            tokenizer.special_pattern,
            tuple(tokenizer.config.get("stop_tokens", ())),
            json.dumps(settings.template_variables),
            settings.template_date,
        )
        for name in (CHAT_TEMPLATE, TOOLS_TEMPLATE)
        if name in tokenizer.files
    )


def _renderers(templates: tuple[TemplateSettings, ...]) -> list[Renderer]:
    with _loading:
        return list(map(_load, templates))


_load = lru_cache(maxsize=4)(Renderer)
