"""Every column that a batch can have. A task declares its own beside these, in its module.

A batch first has a row for each record, and once it is arranged, a row for each row of the dataset. Columns whose
names start with `_` are bookkeeping, and reach no shard. Any other column passes through to the shards.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import pyarrow as pa

from .arrays import SPAN

TRAIN = "train"
BENCHMARK = "(benchmark)"
"""Stands for the split of the records that train is only compared with."""

# Where a record belongs, and where it came from.
SPLIT = "_split"
"""The name of the record's split. Without this column, all records belong to train."""
FILE = "_file"
"""The index of the record's file in the batch's `locations`."""
LINE = "_line"
"""The record's line, counted from the `first_line` of that location."""
RECORD = "_record"
"""The record's index in its split. For packed rows, the row's own index."""
WINDOW = "_window"
"""Which of its record's windows a row is, from 0."""

ORDER, PART, PATH, NAME = "_order", "_part", "_path", "_name"
"""In a user's own pipeline: the batch's `order` and `part`, and the path and the name of the record's file."""

COPIES = "_copies"
"""How often the record appears, by its weight."""
SOURCE = "_source"
"""The place of the record's source, or of its pattern of `input.weights`, among them all."""
COPY = "_copy"
"""Which of those appearances a row is of, from 0."""

# What else is read with the texts.
LABEL = "label"
"""The label as text, until all labels are known and it becomes `labels`. A list for several labels, or tags."""
KEPT = "keep:"
"""The prefix of the columns of `input.keep`, which keeps their names apart from ours until they are written."""
CLEANED = "_cleaned:"
"""The prefix of the cleaned texts, and of the label as it is spelt, where the output needs them."""
SPELLING = "_spelling:"
"""The prefix of a kept JSON column's values as text, in case all batches together have no common type for it."""

# Columns that live within one transform.
RAW = "_raw"
"""Reading: the record as it stands in its file, in case it is rejected."""
CELLS = "_cells"
"""Reading: the cells of a table's row."""
WORDS = "_words"
"""Reading: the words that a format has joined into the text, with `TOKEN_SEPARATOR` between them."""
SPLIT_KEY = "_split_key"
"""Reading: the value of `input.split_by`."""
FIELD = "_field:"
"""Reading: the prefix of the fields that conditions and templates read. Null where a record lacks one."""
FAULT = "_fault"
"""Reading: why the record is to be rejected, unless `input.where` leaves it out."""
DRAW, STRATUM = "_draw", "_stratum"
"""Reading: the hash, from 0 to 1, by which fractions are cut from train, and the class in which they are."""
RESULT = "_result"
"""Cleaning: what a user's function made of a text."""
FINGERPRINT = "_fingerprint"
"""Deduplication: a hash of the record's texts."""
CLEANED_FINGERPRINT = "_cleaned_fingerprint"
"""Finding leaks: a hash of the texts after all cleaning."""
PROMPT_FINGERPRINT = "_prompt_fingerprint"
"""Finding leaks: a hash of a chat's system prompt, which is odd if that varies by record."""
COMPARED = "_compared"
"""Near duplicates and decontamination: a list of the record's texts, or of a chat's turns."""
PARTITION = "_partition"
"""Grouping: the partition that the row goes to."""
PLACE = "_place"
"""Shuffling: the hash by which rows are sorted."""
UNENCODED = "_unencoded:"
"""Making rows: the prefix of the tokens as they were before their ids were looked up."""
FEATURE_IS_CUT = "_feature_is_cut"
"""Making rows: whether any of the record's further features has lost tokens."""
STARTS_DOCUMENT = "_starts_document"
"""Packing, where a batch has a row for each token: whether the token is its record's first."""

TOKEN_SEPARATOR = "\x1f"
"""Joins the tokens of a text that was given as a list. Every step but the tokenizer takes it for white space."""
MESSAGES = "_messages"
"""A conversation as JSON, without its messages' contents. Those are the text, joined by `TOKEN_SEPARATOR`."""


@dataclass(frozen=True)
class TextField:
    """One of a record's texts, such as `pair`. Gives the names of the columns that are made from it."""

    name: str

    def column(self, name: str) -> str:
        """The name of this field's own column: `tokens` for the main text, and `pair_tokens` for `pair`."""
        return name if self.name == "text" else f"{self.name}_{name}"

    @property
    def key(self) -> str:
        """The key of `input` that names its column, and its name where texts are written."""
        return "text_pair" if self == PAIR else self.name

    @property
    def is_main(self) -> bool:
        """Whether it goes into `input_ids`. Any other text makes a feature of its own."""
        return self in (TEXT, PAIR)

    @property
    def text(self) -> str:
        """The text, until it is tokenized."""
        return self.column("text")

    @property
    def cleaned(self) -> str:
        """The cleaned text, where it outlasts tokenizing."""
        return CLEANED + self.key

    @property
    def is_split(self) -> str:
        """Whether the text was given as a list of tokens, which are now joined by `TOKEN_SEPARATOR`."""
        return f"_{self.text}_is_split"

    @property
    def start(self) -> str:
        """For offsets: where in its original record a sentence started."""
        return f"_{self.text}_start"

    @property
    def origins(self) -> str:
        """For offsets: the span in the original text of each cleaned character. Empty if no character moved."""
        return f"_{self.text}_origins"

    @property
    def tokens(self) -> str:
        """The tokens, as a list of dictionary-encoded strings."""
        return self.column("tokens")

    @property
    def item_lengths(self) -> str:
        """If it holds several texts, joined by `TOKEN_SEPARATOR`: how many of its tokens each has. Null until then."""
        return "_" + self.column("item_lengths")

    @property
    def counted(self) -> str:
        """The tokens to count for the vocabulary, where those differ from `tokens`."""
        return "_" + self.column("counted")

    @property
    def offsets(self) -> str:
        """Each token's (start, end) in the characters of the original text."""
        return self.column("offsets")

    @property
    def input_ids(self) -> str:
        """The tokens' ids."""
        return self.column("input_ids")


TEXT, PAIR, TARGET = TextField("text"), TextField("pair"), TextField("target")
IGNORED = -100
"""The label of a position that the loss leaves out."""


@dataclass(frozen=True)
class Column:
    """A column of the shards."""

    name: str
    meaning: str
    pad_value: int | str | tuple[int, int] | None = None
    """Set for a column with a value for each token: what padding gets. Cutting, packing and padding then carry it."""
    source: str | None = None
    """The column of each text field from which rows take their values. Special tokens get the pad value."""
    feature: str | None = None
    """Set if it has a value for each token of a further feature. Without a pad value, it holds that feature's ids."""
    pads_at_end: bool = False
    """Whether a feature's column is padded at its end whatever the settings say, as a decoder's must be."""
    is_position: bool = False
    """Whether the value is a position in the row, which padding in front moves."""
    holds_text: bool = False
    """Whether it has the ids of `text`, which count as the row's tokens."""

    @property
    def is_per_token(self) -> bool:
        return self.pad_value is not None and not self.feature

    def pad_values(self, count: int) -> pa.Array:
        """So many copies of the pad value, in the type of the column's values."""
        kind = (
            pa.string()
            if isinstance(self.pad_value, str)
            else SPAN
            if isinstance(self.pad_value, tuple)
            else pa.int32()
        )
        return pa.array([self.pad_value] * count, kind)


# For these two, the vocabulary supplies the special tokens and the padding.
INPUT_IDS = Column("input_ids", "The tokens' ids", pad_value=0, source="input_ids", holds_text=True)
TOKENS = Column("tokens", "The tokens before the vocabulary is applied", pad_value="[PAD]", source="tokens")

ATTENTION_MASK = Column("attention_mask", "1 for a token, 0 for padding")
TOKEN_TYPE_IDS = Column("token_type_ids", "Which text of a pair a token is from", pad_value=0)
SPECIAL_TOKENS_MASK = Column(
    "special_tokens_mask", "1 for a special token or padding, 0 for text", pad_value=1, source="special_tokens_mask"
)
LABELS = Column("labels", "The record's label")
SAMPLE_MAPPING = Column("overflow_to_sample_mapping", "The record's index in its split")
OFFSET_MAPPING = Column(
    "offset_mapping",
    "Each token's start and end, in characters of the original text",
    pad_value=(0, 0),
    source="offsets",
)
DOCUMENT_IDS = Column("document_ids", "Which of the row's documents a token is from", pad_value=-1)
POSITION_IDS = Column("position_ids", "A token's place in its document", pad_value=0)
SEQ_LENGTHS = Column("seq_lengths", "The lengths of the row's documents, of which any padding is the last")
ONE_HOT = Column("one_hot", "One vector for each position")
SOURCE_FILE = Column("source", "The record's file")
SOURCE_LINE = Column("line", "The record's line")


def shard_columns(of_task: Iterable[Column] = ()) -> tuple[Column, ...]:
    """The columns that shards can have, in order. A task's column takes the place of a shared one of its name."""
    own = {column.name: column for column in of_task}
    first = (INPUT_IDS, ATTENTION_MASK, TOKEN_TYPE_IDS, SPECIAL_TOKENS_MASK, LABELS, SAMPLE_MAPPING, OFFSET_MAPPING)
    last = (DOCUMENT_IDS, TOKENS, ONE_HOT, SOURCE_FILE, SOURCE_LINE)
    return tuple(({column.name: column for column in (*first, *own.values(), *last)} | own).values())
