"""What the tasks share whose records are conversations: their keys, their template, and messages as columns."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...core import CHUNK_BYTES, Batch
from ...core.arrays import nest, to_numpy, to_row_splits
from ...core.columns import CLEANED, MESSAGES, TEXT, TOKEN_SEPARATOR
from ...settings import IsDerived, IsVerbatim
from ..task import Task
from .messages import CELLS, EARLIER, OLDER_CELLS, Conversation, Message

FURTHER_NAMES = ("tools", "chat_template_kwargs")
_RICH = "rich conversations"
_PLAIN_FRAME = (
    r'^\{"messages": \[(\{"role": "\w+"\}(, )?)*\](, "answers": [^\]]*\])?(, "system_prompt": "([^"\\]|\\.)*")?\}$'
)
_MESSAGE = pa.struct({"role": pa.string(), "content": pa.string()})


class Conversational(Task):
    system: str | None = "system"
    tools: str | None = "tools"
    history: str | None = "history"
    chat_template_kwargs: str | None = "chat_template_kwargs"
    system_prompt: Annotated[str | None, IsVerbatim()] = None

    is_rich: Annotated[bool, IsDerived()] = False
    """Whether some record has more than roles and contents, so that messages are written as JSON."""

    libraries = ("transformers",)
    own_keys = {
        "input": (*CELLS, "system_prompt"),
        "tokenizer": ("chat_template", "template_variables", "template_date"),
    }
    default_length = 1024
    chunk_bytes = CHUNK_BYTES // 4  # a template may add hundreds of tokens to a short conversation
    reads_messages = True
    optional_keys = CELLS
    record_columns = {MESSAGES: pa.string(), EARLIER: pa.string()}

    @property
    def optional_cells(self) -> dict[str, str]:
        return super().optional_cells | (OLDER_CELLS if self.tools else {})

    def review(self, batch: Batch) -> Batch:
        return batch.count(_RICH, ~to_numpy(pc.match_substring_regex(batch[MESSAGES], _PLAIN_FRAME)))

    def settled(self, counts: Counter[str]) -> Self:
        return self.updated(is_rich=counts[_RICH] > 0)

    def _message_column(self, lists: list[list[Message]]) -> pa.ListArray:
        if not self.is_rich:
            return pa.array(lists, pa.list_(_MESSAGE))
        row_splits = to_row_splits(np.array(list(map(len, lists)), int))
        return nest(row_splits, _json_column(message for each in lists for message in each))

    def _further_columns(self, conversations: list[Conversation]) -> dict[str, pa.Array]:
        """The tools and the template's variables, as TRL takes them."""
        if not self.is_rich:
            return {}
        tools = _json_column(each.tools or [] for each in conversations)
        return dict(
            zip(FURTHER_NAMES, (tools, _json_column(each.variables or {} for each in conversations)), strict=True)
        )


def cleaned_conversations(batch: Batch) -> list[Conversation]:
    """The conversations of a batch that has kept its texts."""
    records = zip(batch[CLEANED + MESSAGES].to_pylist(), batch[TEXT.cleaned].to_pylist(), strict=True)
    return [Conversation.of(frame, text.split(TOKEN_SEPARATOR)) for frame, text in records]


def _json_column(values: Iterable[object]) -> pa.Array:
    return pa.array([json.dumps(each, ensure_ascii=False) for each in values], pa.json_())
