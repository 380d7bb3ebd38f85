"""What a task is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import pyarrow as pa

from ..cleaning.settings import CleanSettings
from ..core import Batch
from ..core.arrays import Array
from ..core.columns import PAIR, TEXT, Column, TextField, shard_columns
from ..errors import UserError
from ..sequences.arranging import Arrangement
from ..sequences.settings import SequenceSettings
from ..sequences.special_tokens import template_of
from ..settings import Sections, Settings
from ..tokenizers.settings import TokenizerSettings
from ..tokenizers.tokenize import tokenize
from ..vocabulary.vocabulary import Template, Vocabulary
from .audit import Audit
from .feature import Feature


class Task:
    """An entry of `TASKS`. As it stands, it reads a text and any pair, and makes a row of each record or window."""

    name: str
    settings: type[Settings] = Settings
    """Its keys of the `input` section."""
    libraries: tuple[str, ...] = ()
    """The packages whose versions can change its results."""
    required: ClassVar[Sections] = {}
    """The settings that it implies. A config may not give them other values."""
    ignored: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The keys that cannot apply to it, by section. A config may not set them."""
    own_keys: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The keys of other sections that apply to no other task."""
    overflows: tuple[str, ...] = ("truncate", "window", "pack")
    needs_offsets = False
    """Whether `make_rows` needs them, even if the shards are not to have them."""
    needs_special_tokens = False
    """Whether a vocabulary that the run builds must have them, even if `input_ids` get none."""
    is_causal = False
    """Whether its model predicts each next token of the row. Trainers then take any padding to be at the end."""
    packs_whole = False
    """Whether packing leaves each record in one row."""
    has_prompt = False
    """Whether a served text is to be encoded by `tokenize_prompt`."""
    labels_words = False
    """Whether its label column has a value for each word."""
    default_length: int = SequenceSettings.model_fields["max_length"].default
    suggested_keep: tuple[str, ...] = ()
    """The input's columns that evaluation needs, which `init` points out."""
    optional_keys: ClassVar[Mapping[str, str]] = {}
    """Its keys that name a column which a record may lack, each with that column's name in a batch."""
    optional_parts: tuple[str, ...] = ()
    """The columns that a JSON record may lack, where they are later parts of a text."""
    record_columns: ClassVar[Mapping[str, pa.DataType]] = {}
    """The columns that `read_record` and `read_batch` add to a record."""
    features: tuple[Feature, ...] = ()
    """The sequences that its rows have beside `input_ids`."""
    columns: tuple[Column, ...] = ()
    """Its own columns of the shards, beside those of its features."""
    audit: Audit | None = None

    @property
    def own_columns(self) -> list[Column]:
        return [*(column for feature in self.features for column in feature.columns), *self.columns]

    @property
    def shard_columns(self) -> tuple[Column, ...]:
        """All columns that its shards can have, in order."""
        return shard_columns(self.own_columns)

    @property
    def audits(self) -> list[Audit]:
        return [*filter(None, [self.audit]), *(feature.audit for feature in self.features)]

    @property
    def implying_keys(self) -> list[str]:
        """The keys of `input` of which any one implies the task."""
        return list(self.settings.model_fields)

    def is_implied_by(self, input_keys: Mapping[str, Any]) -> bool:
        return any(input_keys.get(key) is not None for key in self.implying_keys)

    def reads_like(self, implied: "Task") -> bool:
        """Whether a config may name this task where the input's keys imply that one."""
        return implied is self

    def check(self, input_keys: Mapping[str, Any], tokenizer: TokenizerSettings) -> None:
        """Raise ValueError if it cannot work with these settings."""

    def check_tokenizers(self, tokenizers: Mapping[TextField, TokenizerSettings]) -> None:
        """Raise UserError if it cannot work with its texts' tokenizers, whose files are now at hand."""

    # Reading

    def label_columns(self, input_keys: Mapping[str, Any]) -> tuple[str, ...]:
        """The input's columns that hold the labels."""
        label = input_keys["label"]
        return (label,) if isinstance(label, str) else label or ()

    def text_fields(self, input_keys: Mapping[str, Any]) -> dict[TextField, str | tuple[str, ...]]:
        """A record's text fields, in order, each with the input's column that holds it."""
        pair = {PAIR: input_keys["text_pair"]} if input_keys["text_pair"] else {}
        return {TEXT: input_keys["text"], **pair, **{each.field: input_keys[each.name] for each in self.features}}

    def optional_cells(self, input_keys: Mapping[str, Any]) -> dict[str, str]:
        """The further columns that it reads where a record has them: each one's name in a batch, and in the input."""
        return {ours: input_keys[key] for key, ours in self.optional_keys.items() if input_keys[key]}

    def split_keys(self, columns: Mapping[str, pa.Array]) -> pa.StringArray:
        """For each record, the text whose hash decides its split, unless `split_by` is set."""
        return columns[TEXT.text]

    def read_record(self, record: dict[str, Any], texts: Mapping[str, Any]) -> dict[str, Any]:
        """The values of `record_columns`, given a JSON record and its texts. Raises ValueError to reject it."""
        return {}

    def structured_fields(self, input_keys: Mapping[str, Any]) -> tuple[TextField, ...]:
        """The text fields whose cells are lists or objects, which `read_batch` gets as JSON."""
        return ()

    def read_batch(self, columns: dict[str, pa.Array], input_keys: Mapping[str, Any]) -> dict[int, str]:
        """Change and add to the columns that a format has read. Returns the rows to reject, each with the reason."""
        return {}

    def finish_records(self, columns: dict[str, pa.Array]) -> None:
        """Change the columns once each text's parts are joined, and each record's split is known."""

    def more_labels(self, seen: list[str]) -> list[str]:
        """The classes that its rows may need beside those that the input has."""
        return []

    # Rows

    def tokenize(
        self,
        batch: Batch,
        tokenizer: TokenizerSettings,
        clean: CleanSettings,
        offsets: bool,
        for_counting: bool,
    ) -> Batch:
        return tokenize(batch, tokenizer, [clean], offsets, for_counting)

    def mark_trained(self, labels: list[int], names: list[str]) -> list[str | None] | None:
        """For showing a row whose labels go by token: a caption, maybe empty, for each token that is trained on."""
        return [None if label < 0 else "" for label in labels] if self.is_causal else None

    def find_spans(self, batch: Batch, tags: Array, names: Sequence[str]) -> list[tuple[int, int, str]]:
        raise UserError(f"only token labels turn into spans, and this dataset's task is {self.name}")

    def tokenize_prompt(self, batch: Batch, tokenizer: TokenizerSettings) -> Batch:
        raise UserError(f"only a chat has a prompt, and this dataset's task is {self.name}; use encode")

    def count_special_tokens(self, settings: SequenceSettings, vocabulary: Vocabulary, texts: int) -> int:
        """How many a whole record's row has beside the tokens of its texts."""
        return template_of(settings, vocabulary, texts).size

    def default_stride(self, length: int) -> int:
        return 0

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """Turn encoded records into ragged rows, in one or more batches."""
        for rows, _ in self.arrange(batch, settings, vocabulary).parts():
            yield rows

    def make_rows_to_serve(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """As `make_rows`, for records that have only their texts."""
        return self.make_rows(batch, settings, vocabulary)

    def arrange(
        self,
        batch: Batch,
        settings: SequenceSettings,
        vocabulary: Vocabulary,
        first_text_limit: int | None = None,
        template: Template | None = None,
    ) -> Arrangement:
        """Lay out the records' rows, so that this task's columns go along with the ids."""
        template = template or template_of(settings, vocabulary, len(batch.main_fields("input_ids")))
        return Arrangement(batch, settings, vocabulary, self.shard_columns, template, first_text_limit)
