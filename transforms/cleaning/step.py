"""What a cleaning step is, and its three usual shapes."""

import inspect
from functools import cached_property
from typing import Any, Generic, TypeVar

import pyarrow as pa

from ..core import CHUNK_BYTES, Batch, filter_out
from ..core.arrays import Array
from ..settings import Settings

S = TypeVar("S", bound=Settings)


class CleaningStep(Generic[S]):
    """An entry of `CLEANING_STEPS`. Its methods get the whole `clean` section, which inherits from `settings`."""

    name: str
    """The name under which it counts the records that it leaves out."""
    settings: type[S]
    """Its keys of the `clean` section."""
    libraries: tuple[str, ...] = ()
    """The packages whose versions can change its results."""
    applies_at_serving = True
    applies_to_pairs = True
    keeps_offsets = True
    """Whether it can always tell where a character came from. If not, it refuses offsets once it changes a text."""
    chunk_bytes = CHUNK_BYTES
    """A slow step asks for smaller chunks, so that a small corpus too is spread over workers."""
    compares_records = False
    """Whether it needs the records of all batches."""
    lists_keys = False
    """Whether it does so through the keys of `matching`."""
    multiplies_records = False
    """Whether it may make several records of one."""
    acts_on_tokens = False
    """Whether tokenizing must know its settings."""
    changes_ids = False
    """Whether the same text gets other ids when the step's settings change. A child version then inherits them."""
    respells_tokens = False
    """Whether a vocabulary fits only text that was cleaned alike. A child version then may not change the settings."""

    @cached_property
    def keys(self) -> list[str]:
        """The keys that its model declares itself. It may inherit others, to read another step's settings."""
        return list(inspect.get_annotations(self.settings))

    def is_on(self, settings: S) -> bool:
        return bool(settings.changed(self.keys))

    def load(self, settings: S) -> dict[str, Any]:
        """New values for the keys that name files: what the files hold, since workers may not have them."""
        return {}

    def apply(self, batch: Batch, settings: S, offsets: bool) -> Batch:
        """Clean a batch of records. With `offsets`, a step that moves characters must note where they came from."""
        return batch

    def serve(self, batch: Batch, settings: S, offsets: bool) -> Batch:
        """As `apply`, for the encoder, which must leave no record out."""
        return self.apply(batch, settings, offsets)

    def apply_to_tokens(self, batch: Batch, settings: S) -> Batch:
        """Its work on a batch whose texts have become tokens."""
        return batch


class TextRewrite(CleaningStep[S]):
    """A step that replaces characters one for one, so that offsets stay right."""

    changes_ids = respells_tokens = True

    def rewrite(self, texts: pa.StringArray, settings: S) -> pa.StringArray:
        raise NotImplementedError

    def apply(self, batch: Batch, settings: S, offsets: bool) -> Batch:
        names = [field.text for field in batch.text_fields("text")]
        return batch.with_columns({name: self.rewrite(batch[name], settings) for name in names})


class RecordFilter(CleaningStep[S]):
    """A step that leaves whole records out."""

    applies_at_serving = False

    def unwanted(self, texts: list[pa.StringArray], settings: S) -> Array:
        """Whether to leave each record out, given a column for each of its texts that are cleaned alike."""
        raise NotImplementedError

    def apply(self, batch: Batch, settings: S, offsets: bool) -> Batch:
        texts = [batch[field.text] for field in batch.text_fields("text")]
        return filter_out(batch, self.unwanted(texts, settings), self.name)


class TokenFilter(CleaningStep[S]):
    """A step that leaves tokens out, and so does its work once the text is tokenized."""

    changes_ids = acts_on_tokens = True

    def unwanted(self, tokens: pa.StringArray, forms: pa.StringArray, settings: S) -> Array:
        """Whether to leave each distinct token out. `forms` are the tokens without any part-of-speech tags."""
        raise NotImplementedError
