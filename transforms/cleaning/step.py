"""What a cleaning step is, and its three usual shapes."""

from typing import Any, ClassVar, Self

import pyarrow as pa

from ..core import LARGEST_CHUNK_BYTES, Batch, filter_out
from ..core.arrays import Array
from ..core.columns import TEXT
from ..settings import Part, Settings

Normalizer = dict[str, Any]
"""One of the tokenizers library's, as tokenizer.json describes it."""


class NoNormalizerError(ValueError):
    """The tokenizers library cannot do a step's work. The message says why."""


class CleaningStep(Part):
    """A member of `CLEANING_STEPS`. Its name is the key of `clean` that switches it on."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """The packages whose versions can change its results."""
    chunk_bytes: ClassVar[int] = LARGEST_CHUNK_BYTES
    """A slow step asks for smaller chunks, so that a small corpus too is spread over workers."""
    applies_at_serving: ClassVar[bool] = True
    keeps_offsets: ClassVar[bool] = True
    """Whether it can always tell where a character came from. If not, it refuses offsets once it changes a text."""
    compares_records: ClassVar[bool] = False
    """Whether it needs the records of all batches."""
    multiplies_records: ClassVar[bool] = False
    """Whether it may make several records of one, which it can only if a record has one text."""
    acts_on_tokens: ClassVar[bool] = False
    """Whether tokenizing must know of it."""
    runs_users_code: ClassVar[bool] = False
    changes_ids: ClassVar[bool] = False
    """Whether the same text gets other ids when the step's settings change. A child version then inherits them."""
    respells_tokens: ClassVar[bool] = False
    """Whether a vocabulary fits only text that was cleaned alike. A child version then may not change the settings."""

    @classmethod
    def is_on(cls, name: str, section: Settings) -> bool:
        if name not in cls.model_fields:  # else it would never be on
            raise TypeError(f"{cls.__name__} is registered as {name}, which must be one of its keys")
        return bool(section.changed([name]))

    def with_files_loaded(self) -> Self:
        """The step with its files' content in place of their names, since workers may not have them."""
        return self

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        """Clean a batch of records. With `offsets`, a step that moves characters must note where they came from."""
        return batch

    def serve(self, batch: Batch, offsets: bool) -> Batch:
        """As `apply`, for the encoder, which must leave no record out."""
        return self.apply(batch, offsets)

    def serve_text(self, text: str) -> str | None:
        """As `serve`, for one plain text; None if that is rejected. A step may spare itself the batch."""
        served = self.serve(Batch(pa.record_batch([pa.array([text], pa.string())], [TEXT.text])), False)
        return str(served[TEXT.text][0].as_py()) if len(served) else None

    def as_normalizers(self) -> list[Normalizer]:
        """What does the work of `serve` in a tokenizer.json. Raises NoNormalizerError if nothing can."""
        raise NoNormalizerError("the tokenizers library has no such step")

    def apply_to_tokens(self, batch: Batch) -> Batch:
        """Its work on a batch whose texts have become tokens."""
        return batch


class TextRewrite(CleaningStep):
    """A step that replaces characters one for one, so that offsets stay right."""

    changes_ids = respells_tokens = True

    def rewrite(self, texts: pa.StringArray) -> pa.StringArray:
        raise NotImplementedError

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        return batch.with_columns({field.text: self.rewrite(batch[field.text]) for field in batch.text_fields("text")})


class RecordFilter(CleaningStep):
    """A step that leaves whole records out. They are counted under its name."""

    applies_at_serving = False

    def unwanted(self, texts: list[pa.StringArray]) -> Array:
        """Whether to leave each record out, given a column for each of its texts that are cleaned alike."""
        raise NotImplementedError

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        return filter_out(batch, self.unwanted([batch[field.text] for field in batch.text_fields("text")]), self.name)


class TokenFilter(CleaningStep):
    """A step that leaves tokens out, and so does its work once the text is tokenized."""

    changes_ids = acts_on_tokens = True

    def unwanted(self, tokens: pa.StringArray, forms: pa.StringArray) -> Array:
        """Whether to leave each distinct token out. `forms` are the tokens without any part-of-speech tags."""
        raise NotImplementedError

    def unwanted_pattern(self, character: str) -> str:
        """Oniguruma's pattern for those tokens, given that for any one of a token's characters."""
        raise NoNormalizerError("the tokenizers library has no such step")
