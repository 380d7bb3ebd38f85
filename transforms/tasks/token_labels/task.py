"""`task: token_labels`: a tag for each word, or spans."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field, model_validator

from ...core import Batch
from ...core.arrays import SPAN, Array, nest, to_numpy
from ...core.columns import IGNORED, LABELS, Column
from ...sequences.arranging import Arrangement
from ...sequences.settings import SequenceSettings
from ...vocabulary.vocabulary import Vocabulary
from ..feature import Audit
from ..task import Task
from .alignment import Alignment, continuing, find_entities, kinds_of
from .reading import IS_BLANK, WORD_SPANS, read_tags, read_words

_LABELS = Column("labels", "Each token's tag, or -100", pad_value=IGNORED, source="labels")
_WORD_IDS = Column("word_ids", "The word in which each token starts, or -1", pad_value=-1, source="word_ids")
_AUDIT = Audit(
    "entities",
    "An entity is exact if the rows' labels, turned back into spans, give it again.",
    {
        "exact": "exact",
        "inside_token": "begin or end inside a token",
        "cut_off": "cut off",
        "across_windows": "exact but in no one window",
    },
)


class TokenLabels(Task):
    token_labels: str | None = Field(default=None, description="a tag for each word")
    spans: str | None = Field(default=None, description="a list of {start, end, label}, in characters")

    implied_by = ("token_labels", "spans")
    ignored = {"input": ("text_pair", "label", "label_type"), "clean": ("sentences",)}
    own_keys = {"sequence": ("label_all_tokens",)}
    overflows = ("truncate", "window")
    needs_offsets = labels_words = True
    record_columns = {WORD_SPANS: pa.list_(SPAN), IS_BLANK: pa.list_(pa.bool_())}
    columns = (_LABELS, _WORD_IDS)
    audit = _AUDIT

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.token_labels and self.spans:
            raise ValueError("input.token_labels and input.spans both give the tags; keep one")
        if not isinstance(self.text, str):
            raise ValueError("tags and spans belong to one column of text, and input.text names several")
        return self

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.token_labels or self.spans or "",)

    def read_batch(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        read_words(columns, self.join, bool(self.spans))
        return read_tags(columns, self.join, bool(self.spans), self.label_names)

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """Records without `labels`, as in the encoder, get only `word_ids`."""
        aligned, given = Alignment(batch), batch.get(LABELS.name)
        columns = {_WORD_IDS.name: nest(aligned.token_row_splits, aligned.word_ids)}
        if given is not None:
            names = given.values.dictionary.to_pylist()
            word_tags = np.full(len(aligned.word_records) + 1, IGNORED, np.int32)  # the last is for no word
            word_tags[:-1][to_numpy(given.is_valid())[aligned.word_records]] = to_numpy(given.flatten().indices)
            tags = _tag_tokens(word_tags, aligned, names, settings.label_all_tokens)
            columns[_LABELS.name] = nest(aligned.token_row_splits, tags)
        batch = batch.with_columns(columns | dict.fromkeys(self.record_columns))
        arrangement = Arrangement(batch, settings, vocabulary, self.shard_columns)
        if given is not None:
            _audit(arrangement, aligned, word_tags[:-1], tags, names)
        for rows, _ in arrangement.parts():
            yield rows

    def find_spans(self, batch: Batch, tags: Array, names: Sequence[str]) -> list[tuple[int, int, str]]:
        """The start, end and kind of each entity that these tags of one record's tokens mark."""
        found, starts, ends = Alignment(batch).find_spans(tags, names)
        kinds = kinds_of(names)
        return list(zip(starts.tolist(), ends.tolist(), [kinds[kind] for kind in found.kinds], strict=True))


def _tag_tokens(word_tags: Array, aligned: Alignment, names: list[str], all_tokens: bool) -> Array:
    own = word_tags[aligned.words]
    tags = np.full(len(own), IGNORED, np.int32)
    if all_tokens:
        ids = {name: index for index, name in enumerate(names)}
        later = np.array([ids.get(continuing(name), ids.get("I", index)) for name, index in ids.items()], np.int32)
        tags[own >= 0] = later[own[own >= 0]]
    tags[aligned.firsts] = own[aligned.firsts]
    return tags


def _audit(arrangement: Arrangement, aligned: Alignment, word_tags: Array, tags: Array, names: list[str]) -> None:
    """Turn the tokens' tags back into entities, and look for the words' entities among them."""
    words = np.flatnonzero(word_tags >= 0)
    gold = find_entities(word_tags[words], aligned.word_records[words], names)
    starts, ends = aligned.word_starts[words[gold.first]], aligned.word_ends[words[gold.last]]
    found, found_starts, found_ends = aligned.find_spans(tags, names)

    matches = np.searchsorted(found_starts, starts)

    def of_match(values: Array) -> Array:
        return np.asarray(np.append(values, -1)[matches])

    is_exact = (
        (of_match(found_starts) == starts) & (of_match(found_ends) == ends) & (of_match(found.kinds) == gold.kinds)
    )
    records = aligned.word_records[words[gold.first]]
    first, last = (of_match(tokens) - aligned.token_row_splits[records] for tokens in (found.first, found.last))
    is_held, is_cut = arrangement.fit.holds(0, first, last, records), arrangement.fit.truncated[records]
    verdicts = {
        "exact": is_exact & (is_held | ~is_cut),
        "inside_token": ~is_exact,
        "cut_off": is_exact & ~is_held & is_cut,
        "across_windows": is_exact & ~is_held & ~is_cut,
    }
    for name, chosen in verdicts.items():
        counts = np.bincount(records[chosen], minlength=len(arrangement.batch))
        arrangement.count(_AUDIT.key(name), counts)
