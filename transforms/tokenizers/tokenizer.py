"""What a tokenizer is, and the registry of its kinds."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import model_validator
from pydantic.fields import FieldInfo

from ..cleaning.alignment import original_offsets
from ..cleaning.cleaner import Cleaner
from ..cleaning.step import TokenFilter
from ..core import CHUNK_BYTES, Batch, Tokens, reject_rows
from ..core.arrays import Array, to_numpy, to_row_splits
from ..core.columns import TOKEN_SEPARATOR, TextField
from ..core.strings import from_utf8, utf8
from ..errors import UserError
from ..settings import Registry, Sections, Settings, one_of
from ..vocabulary.vocabulary import Vocabulary
from .huggingface import Export
from .splitting import split_at, split_words

if TYPE_CHECKING:
    from ..vocabulary.rules import Trainer

TOKENIZERS = Registry["Tokenizer"](
    f"{__package__}.kinds",
    word="word:Word",
    morph="morph.kind:Morph",
    syllable="word:Syllable",
    jaso="jaso:Jaso",
    wordpiece="wordpiece.kind:WordPiece",
    bpe="bpe:Bpe",
    unigram="unigram:Unigram",
    pretrained="pretrained.kind:Pretrained",
    custom="custom:Custom",
)
DEFAULT_KIND = next(iter(TOKENIZERS))
Analyzer = Literal["mecab", "kiwi", "okt", "komoran", "kkma", "hannanum"]


class Tokenizer(Settings):
    """The `tokenizer` section. `Tokenizer(kind=...)` gives that kind's subclass, whose fields are its further keys.

    A kind must write only `split`; the rest suits whole words as it is.
    """

    kind: Annotated[str, one_of(TOKENIZERS)] = DEFAULT_KIND

    ignored: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The keys of other sections that it would ignore, and that a config therefore may not set."""
    defaults: ClassVar[Sections] = {}
    """Its own defaults for keys of other sections."""
    is_subword: ClassVar[bool] = False
    """Whether it cuts words into pieces. Rows then get special tokens, and given tokens are taken as words."""
    is_pretrained: ClassVar[bool] = False
    """Whether it brings its own vocabulary, so that nothing is counted."""
    sets_placeholders_apart: ClassVar[bool] = True
    """Whether each placeholder of `clean.mask` is made one token for it, as it would cut one up."""

    def __new__(cls, **keys: Any) -> Any:
        return super().__new__(TOKENIZERS.get(str(keys.get("kind", DEFAULT_KIND)), cls) if cls is Tokenizer else cls)

    def split(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        """Cut each text into tokens; with `offsets`, give their spans too."""
        raise NotImplementedError

    def join(self, tokens: list[str]) -> str:
        """Turn tokens back into text, as far as they keep it."""
        return " ".join(tokens)

    def export(self, vocabulary: Vocabulary, cleaner: Cleaner) -> Export:
        """The files with which transformers loads the version, as far as they can express it."""
        return Export.refused(f"the tokenizers library has no {self.description}")

    # What it needs

    @property
    def description(self) -> str:
        return f"{self.kind} tokenizer"

    @property
    def libraries(self) -> tuple[str, ...]:
        """The packages whose versions can change its results."""
        return ()

    @property
    def chunk_bytes(self) -> int:
        """The size of a chunk. A slow tokenizer asks for less, so that a small corpus too is spread over workers."""
        return CHUNK_BYTES

    @property
    def caches_offsets(self) -> bool:
        """Whether the cache stores offsets unasked, so that turning them on never runs a slow tokenizer again."""
        return False

    @property
    def trainer(self) -> "Trainer | None":
        """What learns pieces from the counts. Without one, the counted tokens are ranked."""
        return None

    def check_installed(self) -> None:
        """Raise UserError if this machine lacks a program that it needs."""

    def with_files_loaded(self) -> Self:
        """The tokenizer with its small files' content in place of their names, since workers may not have them."""
        return self

    def reading_from(self, folder: str) -> Self:
        """The tokenizer that takes any large files from this folder, where the job has stored them."""
        return self

    def without_location(self) -> dict[str, Any]:
        """The keys that decide the tokens, as JSON."""
        return self.model_dump(mode="json")

    # Its work on a batch

    def tokenize(self, batch: Batch, cleaner: Cleaner, offsets: bool = False, for_counting: bool = True) -> Batch:
        """Replace each text field's `text` by `tokens`, less those that the cleaner leaves out.

        `offsets` adds the tokens' spans in the original text. A trained tokenizer's tokens are still whole words
        here, and `encode` cuts them into pieces. Without `for_counting`, work that only a vocabulary needs is skipped.
        """
        for field in batch.text_fields("text"):
            batch = self._tokenize_field(batch, field, cleaner, offsets)
        return cleaner.filter_tokenized(batch)

    def _tokenize_field(self, batch: Batch, field: TextField, cleaner: Cleaner, offsets: bool) -> Batch:
        texts, is_split = self._texts(batch, field)
        tokens, wanted = self.split_cleaned(texts, is_split, cleaner, offsets)
        columns = {field.tokens: tokens.keep(wanted).column()}
        if offsets:
            columns[field.offsets] = original_offsets(batch, field, *self._spans(texts, tokens, wanted))
        batch = batch.with_columns(columns | dict.fromkeys([field.text, field.is_split, field.origins, field.start]))
        failures = self.failures(tokens)
        return reject_rows(batch, failures, (texts[row].as_py() for row in failures))

    def split_cleaned(
        self, texts: pa.StringArray, is_split: pa.Array | None, cleaner: Cleaner, offsets: bool
    ) -> tuple[Tokens, Array]:
        """The tokens, with each placeholder whole; and for each distinct one, whether the cleaner leaves it in."""

        def split(some: pa.StringArray) -> Tokens:
            placeholders = cleaner.placeholders if self.sets_placeholders_apart else ()
            return _split_around(some, placeholders, lambda parts: self._split_repeats_once(parts, offsets))

        tokens = _split(texts, is_split, split, offsets)
        wanted = np.ones(len(tokens.dictionary), bool)
        for step in (step for step in cleaner.steps if isinstance(step, TokenFilter)):
            wanted &= ~step.unwanted(tokens.dictionary, self._forms(tokens.dictionary))
        return tokens, wanted

    def split_by_library(self, texts: pa.StringArray, cleaner: Cleaner, vocabulary: Vocabulary) -> Tokens | None:
        """Cut clean texts straight into a trained vocabulary's pieces; None unless that is the quicker way."""
        return None

    def _texts(self, batch: Batch, field: TextField) -> tuple[pa.StringArray, pa.Array | None]:
        """A field's texts, and whether each is a list of tokens that are to stay as they are."""
        texts, is_split = batch[field.text].cast(pa.string()).fill_null(""), batch.get(field.is_split)
        if is_split is not None and is_split.true_count and self.is_subword:
            return pc.if_else(is_split.fill_null(False), pc.replace_substring(texts, TOKEN_SEPARATOR, " "), texts), None
        return texts, is_split

    def _split_repeats_once(self, texts: pa.StringArray, offsets: bool) -> Tokens:
        """Tokenize a run of equal texts once. The questions on one context stand together, and each repeats it."""
        if not len(texts):  # spares loading the tokenizer
            return split_words(texts, offsets)
        if len(texts) <= 2:
            return self.split(texts, offsets)
        is_new = np.append(True, to_numpy(pc.not_equal(texts[1:], texts[:-1])))
        if is_new.mean() > 0.8:
            return self.split(texts, offsets)
        return self.split(texts.filter(pa.array(is_new)), offsets).take(np.cumsum(is_new) - 1)

    def _forms(self, tokens: pa.StringArray) -> pa.StringArray:
        """The tokens as they are written in the text, without any tags."""
        return tokens

    def _spans(self, texts: pa.StringArray, tokens: Tokens, wanted: Array) -> tuple[Array, Array]:
        """The row splits and the spans to keep as offsets, given which of the distinct tokens are wanted."""
        kept = tokens.keep(wanted)
        if kept.spans is None:
            raise UserError(f"tokenizer.kind: {self.kind} gives no offsets, which this output or task needs")
        return kept.row_splits, kept.spans

    @property
    def gives_special_tokens(self) -> bool:
        """Whether text that spells a special token gets that token."""
        return False

    def failures(self, tokens: Tokens) -> dict[int, str]:
        """The rows that `split` could not cut, in order, each with the reason. Their records are rejected."""
        return {}

    # The section

    @classmethod
    def section_fields(cls) -> dict[str, FieldInfo]:
        return TOKENIZERS.section_fields() if cls is Tokenizer else super().section_fields()

    @model_validator(mode="before")
    @classmethod
    def _refuse_keys_of_other_kinds(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() <= cls.model_fields.keys():
            return given
        fields = TOKENIZERS.section_fields()
        foreign = sorted(given.keys() & fields.keys() - cls.model_fields.keys())
        for key in (key for key in foreign if given[key] or fields[key].default):
            owners = " or ".join(name for name, kind in TOKENIZERS.items() if key in kind.model_fields)
            kind = given.get("kind", DEFAULT_KIND)
            raise ValueError(f"{key} belongs to kind {owners}, and {kind} would ignore it; remove it")
        return {key: value for key, value in given.items() if key not in foreign}

    @model_validator(mode="wrap")
    @classmethod
    def _as_its_kind(cls, given: Any, validate: Callable[[Any], Any]) -> Any:
        if cls is not Tokenizer or not isinstance(given, dict | None):
            return validate(given)
        kind = (given or {}).get("kind", DEFAULT_KIND)
        return TOKENIZERS[kind].model_validate(given) if str(kind) in TOKENIZERS else validate({"kind": kind})


TokenizerSettings = Tokenizer
"""Its public name, like that of the other sections."""


def _split(
    texts: pa.StringArray, is_split: pa.Array | None, split: Callable[[pa.StringArray], Tokens], offsets: bool
) -> Tokens:
    """Tokenize the texts, but leave those that were given as lists of tokens as they are."""
    if is_split is None or not is_split.true_count:
        return split(texts)
    given = to_numpy(is_split.fill_null(False))
    first = split(texts.filter(pa.array(~given)))
    second = split_at(texts.filter(pa.array(given)), TOKEN_SEPARATOR, offsets)
    return Tokens.interleave([first, second], given)


def _split_around(
    texts: pa.StringArray, placeholders: tuple[str, ...], split: Callable[[pa.StringArray], Tokens]
) -> Tokens:
    """Make one token of each placeholder of `clean.mask`, and `split` what lies between."""
    if not placeholders:
        return split(texts)
    row_splits, data = utf8(texts)
    pattern = "|".join(map(re.escape, placeholders)).encode()
    found = np.array([match.span() for match in re.finditer(pattern, data.data)], np.int64)
    if not len(found):
        return split(texts)
    edges = np.union1d(row_splits, found)
    segments, rows = from_utf8(edges, data), np.searchsorted(edges, row_splits)
    is_whole = to_numpy(pc.is_in(segments, pa.array(placeholders)))
    tokens = Tokens.interleave([split(segments.filter(~is_whole)), Tokens.whole(segments.filter(is_whole))], is_whole)
    if tokens.spans is not None:
        before = to_row_splits(to_numpy(pc.utf8_length(segments)))
        starts = before[:-1] - np.repeat(before[rows[:-1]], np.diff(rows))
        tokens = replace(tokens, spans=tokens.spans + np.repeat(starts, tokens.lengths)[:, None])
    return replace(tokens, row_splits=tokens.row_splits[rows])
