"""What a task is, and the registry of tasks."""

from collections import Counter
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field, model_validator

from ..cleaning.cleaner import Cleaner
from ..core import CHUNK_BYTES, Batch
from ..core.arrays import Array, unnest
from ..core.columns import CLEANED, INPUT_IDS, PAIR, SPLIT_KEY, TEXT, TOKEN_SEPARATOR, Column, TextField, shard_columns
from ..sequences.arranging import Arrangement
from ..sequences.settings import SequenceSettings
from ..sequences.special_tokens import template_of
from ..settings import IsVerbatim, Names, Part, Registry, Sections, Settings
from ..tokenizers.tokenizer import Tokenizer
from ..vocabulary.vocabulary import Vocabulary
from .feature import Audit, Feature

# A config that names no task gets the first that its keys imply, or else the last.
TASKS = Registry["Task"](
    __package__,
    question_answering="question_answering:QuestionAnswering",
    preference="preference.task:Preference",
    retrieval="retrieval:Retrieval",
    multiple_choice="multiple_choice.task:MultipleChoice",
    chat="chat.task:Chat",
    token_labels="token_labels.task:TokenLabels",
    seq2seq="seq2seq:Seq2Seq",
    causal_lm="causal_lm:CausalLm",
    text="task:Task",
)
LabelType = Literal["class", "int", "float", "multi"]
TargetColumn = Annotated[str | None, Field(description="the text that the model is to produce")]


class Labels(Settings):
    """The labels' type and classes, which all splits share."""

    type: LabelType
    names: list[str] | None = None


def _spelt_out(names: Any) -> Any:
    """Turn the booleans that YAML makes of true and false back into words."""
    return [str(name).lower() if isinstance(name, bool) else name for name in names] if type(names) is list else names


def _chosen(text: Any) -> Any:
    """Refuse the key that `malmoi init` leaves open, and take a list of one column for that column."""
    if text is None or text in ([], ()):
        raise ValueError("it is left open; name the column that holds the text")
    return text[0] if isinstance(text, list | tuple) and len(text) == 1 else text


class Task(Part):
    """A member of `TASKS`. Its fields are keys of `input`, and a key's description is its comment in `malmoi init`.

    This base is the task `text`. It reads a text, any pair and any label, and makes a row of each record or window.
    """

    text: Annotated[str | tuple[str, ...], BeforeValidator(_chosen)] = Field(
        default="text", description="the column to tokenize"
    )
    join: Annotated[str | None, IsVerbatim()] = Field(default=None, description="between the parts of one text")
    text_pair: str | None = Field(default=None, description="encoded with the text, as [CLS] text [SEP] pair [SEP]")
    label: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = Field(
        default=None, description="becomes the column `labels`"
    )
    label_type: LabelType | None = Field(default=None, description="of the labels")
    label_names: Annotated[Names | None, BeforeValidator(_spelt_out)] = None

    # What a config may say

    implied_by: ClassVar[tuple[str, ...]] = ()
    """The keys of `input` of which any one implies the task."""
    also_reads: ClassVar[tuple[str, ...]] = ()
    """The tasks whose keys it reads too, if a config names it."""
    required: ClassVar[Sections] = {}
    """The settings that it implies. A config may not give them other values."""
    defaults: ClassVar[Sections] = {}
    """Its own defaults for keys of other sections."""
    ignored: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The keys that cannot apply to it, by section. A config may not set them."""
    own_keys: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The keys of other sections that apply only to the tasks which list them."""
    overflows: ClassVar[tuple[str, ...]] = ("truncate", "window", "pack")
    default_length: ClassVar[int] = SequenceSettings.model_fields["max_length"].default
    default_overlap: ClassVar[Fraction] = Fraction(0)
    """How much of a window the next one repeats, unless `stride` is set."""
    suggested_keep: ClassVar[tuple[str, ...]] = ()
    """The input's columns that evaluation needs, which `init` points out."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """The packages whose versions can change its results."""
    chunk_bytes: ClassVar[int] = CHUNK_BYTES
    """A task whose rows are far larger than their records asks for smaller chunks."""

    # What it reads

    labels_words: ClassVar[bool] = False
    """Whether its label column has a value for each word."""
    reads_messages: ClassVar[bool] = False
    """Whether its texts may be lists of messages, which it then gets as JSON."""
    item_fields: ClassVar[tuple[TextField, ...]] = ()
    """The text fields in which a list is several texts, and not the tokens of one."""
    optional_keys: ClassVar[Mapping[str, str]] = {}
    """Its keys that name a column which a record may lack, each with that column's name in a batch."""
    optional_parts: ClassVar[tuple[str, ...]] = ()
    """The columns that a JSON record may lack, where they are later parts of a text."""
    record_columns: ClassVar[Mapping[str, pa.DataType]] = {}
    """The columns that reading adds to a record."""

    # What its rows are like

    all_features: ClassVar[tuple[Feature, ...]] = ()
    """The sequences that its rows can have beside `input_ids`. Each has a key of its name."""
    columns: ClassVar[tuple[Column, ...]] = ()
    """Its own columns of the shards, beside those of its features."""
    audit: ClassVar[Audit | None] = None
    needs_offsets: ClassVar[bool] = False
    """Whether `make_rows` needs them, even if the shards are not to have them."""
    needs_special_tokens: ClassVar[bool] = False
    """Whether a vocabulary that the run builds must have them, even if `input_ids` get none."""
    is_causal: ClassVar[bool] = False
    """Whether its model predicts each next token of the row. Trainers then take any padding to be at the end."""
    is_chat: ClassVar[bool] = False
    """Whether a record is a conversation, which packing leaves whole and the encoder can make a prompt of."""

    @property
    def features(self) -> list[Feature]:
        """Those whose key names a column."""
        return [each for each in self.all_features if getattr(self, each.name)]

    @property
    def text_fields(self) -> dict[TextField, str | tuple[str, ...]]:
        """A record's text fields, in order, each with the input's column that holds it, or the columns."""
        pair = {PAIR: self.text_pair} if self.text_pair else {}
        return {TEXT: self.text, **pair, **{each.field: getattr(self, each.name) for each in self.features}}

    @property
    def label_columns(self) -> tuple[str, ...]:
        """The input's columns that hold the labels, be those of records or of words."""
        return (self.label,) if isinstance(self.label, str) else self.label or ()

    @property
    def optional_cells(self) -> dict[str, str]:
        """The further columns that it reads where a record has them: each one's name in a batch, and in the input."""
        return {ours: getattr(self, key) for key, ours in self.optional_keys.items() if getattr(self, key)}

    @property
    def main_fields(self) -> list[TextField]:
        """The text fields that go into `input_ids`."""
        return [field for field in self.text_fields if field.is_main]

    @property
    def served_fields(self) -> list[TextField]:
        """Those that the encoder takes, as its text and its pair."""
        return self.main_fields

    @property
    def text_names(self) -> list[str]:
        """The columns that `cleaned_texts` may give."""
        return [field.key for field in self.text_fields]

    @property
    def is_pair(self) -> bool:
        return PAIR in self.text_fields

    @property
    def has_several_labels(self) -> bool:
        return self.label_type == "multi" or isinstance(self.label, tuple)

    @property
    def own_columns(self) -> list[Column]:
        columns = [*(column for feature in self.features for column in feature.columns), *self.columns]
        return sorted(columns, key=lambda column: column.feature != TEXT.name)

    @property
    def shard_columns(self) -> tuple[Column, ...]:
        """All columns that its shards can have, in order."""
        return shard_columns(self.own_columns)

    @property
    def id_columns(self) -> list[Column]:
        """The columns of the shards that have the ids of `text`."""
        return [each for each in self.columns if each.holds_text] or [INPUT_IDS]

    @property
    def audits(self) -> list[Audit]:
        return [*filter(None, [self.audit]), *(feature.audit for feature in self.features)]

    # The steps that a task may change, in their order

    def check_tokenizers(self, tokenizers: Mapping[TextField, Tokenizer]) -> None:
        """Raise UserError if it cannot work with its texts' tokenizers, whose files are now at hand."""

    def read_record(self, record: dict[str, Any], texts: Mapping[str, Any]) -> dict[str, Any]:
        """The values of `record_columns`, given a JSON record and its texts. Raises ValueError to reject it."""
        return {}

    def read_batch(self, columns: dict[str, pa.Array]) -> dict[int, str]:
        """Change and add to the columns that a format has read. Returns the rows to reject, each with the reason."""
        return {}

    def prepare(self, columns: dict[str, pa.Array], needs_split_key: bool = False) -> None:
        """Finish the records once their texts' parts are joined. If asked, add the text that decides their split."""
        if needs_split_key:
            columns[SPLIT_KEY] = columns[TEXT.text]

    def review(self, batch: Batch) -> Batch:
        """Look at the cleaned records: reject some, or count what `settled` needs to know."""
        return batch

    def tokenize(
        self, batch: Batch, tokenizer: Tokenizer, cleaner: Cleaner, offsets: bool, for_counting: bool
    ) -> Batch:
        return tokenizer.tokenize(batch, cleaner, offsets, for_counting)

    def measure(self, batch: Batch, column: str) -> Array:
        """Each record's length without special tokens, by its `tokens` or `input_ids`."""
        return np.asarray(sum(np.diff(unnest(batch[each.column(column)])[0]) for each in batch.main_fields(column)))

    def settled(self, counts: Counter[str]) -> Self:
        """The task with what only all records together can tell, given their counts. A version stores this one."""
        return self

    def finish_records(self, batch: Batch) -> Batch:
        """Apply what was settled to the records that are left."""
        return batch

    def cleaned_texts(self, batch: Batch) -> dict[str, pa.Array]:
        """The records' texts as they are written, by their names. Given tokens have spaces between them."""
        texts = {each.key: batch[each.cleaned] for each in self.text_fields}
        for each in self.text_fields:
            if (is_split := batch.get(CLEANED + each.is_split)) is not None:
                spaced = pc.replace_substring(texts[each.key], TOKEN_SEPARATOR, " ")
                texts[each.key] = pc.if_else(is_split.fill_null(False), spaced, texts[each.key])
        return texts

    def count_special_tokens(self, settings: SequenceSettings, vocabulary: Vocabulary) -> int:
        """How many a whole record's row has beside the tokens of its texts."""
        return template_of(settings, vocabulary, len(self.main_fields)).size

    def make_rows(self, batch: Batch, settings: SequenceSettings, vocabulary: Vocabulary) -> Iterator[Batch]:
        """Turn encoded records into ragged rows, in one or more batches. Served records have only their texts."""
        for rows, _ in Arrangement(batch, settings, vocabulary, self.shard_columns).parts():
            yield rows

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        for feature in self.all_features:
            if feature.is_required and not getattr(self, feature.name):
                raise ValueError(f"the task {self.name} needs input.{feature.name}; name its column")
        if not self.label_columns and (keys := self.changed(["label_type", "label_names"])):
            raise ValueError(f"{keys[0]} needs label, the column that holds the labels")
        if self.label_names is not None and self.label_type not in (None, "class", "multi"):
            raise ValueError(f"label_names are classes, but label_type is {self.label_type}; remove one")
        if isinstance(self.label, tuple) and (self.label_names or self.label_type not in (None, "multi")):
            raise ValueError("label is a list of 0/1 columns, which are the classes; remove label_names and label_type")
        for key, names in (("label_names", self.label_names or ()), ("label", self.label_columns)):
            if len(set(names)) < len(names):
                raise ValueError(f"{key} holds a name twice")
        return self


def implied_task(keys: Mapping[str, Any]) -> str:
    """The name of the task that the keys of an `input` section imply. Of its sources' tasks, it is the first."""
    if isinstance(sources := keys.get("sources"), dict) and sources:
        given = (each.model_dump() if isinstance(each, Settings) else each for each in sources.values())
        implied = {implied_task({**keys, **each, "sources": None}) for each in given if isinstance(each, dict)}
        return next((name for name in TASKS if name in implied), list(TASKS)[-1])
    for name, task in TASKS.items():
        has_its_values = any(keys.get(key) == value for key, value in task.required.get("input", {}).items())
        if has_its_values or any(keys.get(key) is not None for key in task.implied_by):
            return name
    return list(TASKS)[-1]
