"""The rules by which a vocabulary is built: its reserved tokens, its space for others, and any training."""

from collections import Counter
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa

from ..errors import UserError
from .settings import VocabularySettings
from .vocabulary import SpecialTokens, Template, Vocabulary

_BERT_TEMPLATES = [
    Template(special_tokens=[[(2, 0)], [(3, 0)]], type_ids=[0]),
    Template(special_tokens=[[(2, 0)], [(3, 0)], [(3, 1)]], type_ids=[0, 1]),
]


class Trainer(Protocol):
    """Learns subword pieces from the counts of whole words."""

    @property
    def special_tokens(self) -> tuple[str, ...]:
        """Further tokens to reserve, after [MASK]."""

    def sample(self, counts: pa.RecordBatch) -> pa.RecordBatch:
        """Reduce the counts to the rows that training may need, whatever other partitions hold, to bound memory."""

    def count_characters(self, counts: pa.RecordBatch) -> Counter[str]:
        """Count the characters of all the words, including the words that the sample leaves out."""

    def train(self, counts: pa.RecordBatch, characters: Counter[str], rules: "VocabularyRules") -> pa.RecordBatch:
        """Learn the pieces. Gives `token`, `count` and any `detail`, in the order of the pieces' ids."""

    def mark(self, special_tokens: SpecialTokens) -> SpecialTokens:
        """Note beside the special tokens how lookup is to cut words into these pieces."""


@dataclass(frozen=True)
class VocabularyRules:
    """Everything that decides a vocabulary, except the counts. A `parent` keeps its ids, and new tokens follow."""

    settings: VocabularySettings
    special_tokens: bool = False
    parent: Vocabulary | None = None
    trainer: Trainer | None = None
    placeholders: tuple[str, ...] = ()
    """The tokens that a trainer must make pieces of their own."""

    def check(self) -> None:
        """Refuse settings with which no vocabulary can be built."""
        settings = self.settings
        if self.trainer and (ignored := settings.changed(["oov", "oov_buckets"])):
            raise UserError(f"subword pieces have one unknown token, with the id 1; remove vocabulary.{ignored[0]}")
        if self.special_tokens and settings.oov == "last" and not self.parent:
            raise UserError(
                "with special tokens the unknown token has the id 1; remove vocabulary.oov: last, "
                "or set sequence.add_special_tokens: false"
            )
        least = self._taken if self.parent else self._taken + 1
        if settings.max_size is not None and settings.max_size < least:
            raise UserError(
                f"vocabulary.max_size is {settings.max_size}, but it counts all ids, and {self._taken} are "
                f"{'in the parent' if self.parent else 'reserved'} already; raise it"
            )

    @property
    def names_to_forget(self) -> tuple[str, ...]:
        return tuple(self.settings.with_files_loaded().forget)

    @property
    def has_specials(self) -> bool:
        """Whether [CLS], [SEP] and [MASK] are reserved."""
        return self.special_tokens or self.trainer is not None

    @property
    def head(self) -> list[str]:
        """The reserved tokens before the words."""
        pad, unknown = self.settings.pad_token, self.settings.oov_token
        if self.has_specials:
            further = self.trainer.special_tokens if self.trainer else ()
            return list(dict.fromkeys([pad, unknown, "[CLS]", "[SEP]", "[MASK]", *further]))
        return [pad, unknown] if self.settings.oov == "first" else [pad]

    @property
    def tail(self) -> list[str]:
        """The reserved tokens after the words. A bucket's name has a space, so that no word can equal it."""
        buckets = [f"{self.settings.oov_token} {bucket}" for bucket in range(self.settings.oov_buckets)]
        return buckets or ([self.settings.oov_token] if self.settings.oov == "last" else [])

    @property
    def space(self) -> int | None:
        """How many tokens may get a new id; None for any number."""
        size, new = self.settings.max_size, self.settings.max_new_tokens
        limits = [None if size is None else max(size - self._taken, 0), new if self.parent else None]
        return min((limit for limit in limits if limit is not None), default=None)

    def lay_out_ids(self, words: int) -> SpecialTokens:
        """Lay out the reserved ids of a vocabulary that has this number of ordinary tokens."""
        if self.parent:
            return self.parent.special_tokens
        settings, end_of_words = self.settings, len(self.head) + words
        has_unknown_first = self.has_specials or settings.oov == "first"
        has_unknown_last = settings.oov == "last" and not settings.oov_buckets
        special_tokens = SpecialTokens(
            unknown_id=1 if has_unknown_first else end_of_words if has_unknown_last else None,
            first_bucket=end_of_words if settings.oov_buckets else 0,
            buckets=settings.oov_buckets,
            drops_unknown=settings.oov == "drop",
            reserved=[*range(len(self.head)), *([end_of_words] if has_unknown_last else [])],
            separator_id=3 if self.has_specials else None,
            templates=_BERT_TEMPLATES if self.has_specials else [],
        )
        return self.trainer.mark(special_tokens) if self.trainer else special_tokens

    @property
    def _taken(self) -> int:
        """The number of ids that are in use before any new token gets one."""
        return len(self.parent) if self.parent else len(self.head) + len(self.tail)
