"""What a kind of tokenizer is."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Generic, TypeVar

import pyarrow as pa

from ..cleaning.settings import CleanSettings
from ..core import CHUNK_BYTES, Tokens
from ..core.arrays import Array
from ..errors import UserError
from ..settings import Sections, Settings
from ..vocabulary.rules import Trainer
from ..vocabulary.vocabulary import Vocabulary

S = TypeVar("S", bound=Settings)


class TokenizerKind(Generic[S]):
    """An entry of `TOKENIZER_KINDS`. It needs a `name`, `settings` and `split`; the rest suits whole words as it is.

    Its methods get the whole `tokenizer` section, which inherits from `settings`.
    """

    name: str
    settings: type[S]
    """Its keys of the `tokenizer` section."""
    ignored: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The keys of other sections that it would ignore, and that a config therefore may not set."""
    defaults: ClassVar[Sections] = {}
    """Its own defaults for keys of other sections."""
    is_subword = False
    """Whether it cuts words into pieces. Rows then get special tokens, and given tokens are taken as words."""
    is_pretrained = False
    """Whether it brings its `own_vocabulary`, so that nothing is counted."""
    sets_placeholders_apart = True
    """Whether each placeholder of `clean.mask` is made one token for it, as it would cut one up."""
    location_keys: tuple[str, ...] = ()
    """The keys that only say where its files lie. What the files hold decides the tokens."""

    def check(self, settings: S) -> None:
        """Raise ValueError if its keys contradict each other."""

    def load(self, settings: S) -> dict[str, Any]:
        """New values for the keys that name small files: what the files hold, since workers may not have them."""
        return {}

    def check_installed(self, settings: S) -> None:
        """Raise UserError if this machine lacks a program that it needs."""

    def libraries(self, settings: S) -> tuple[str, ...]:
        """The packages whose versions can change its results."""
        return ()

    def chunk_bytes(self, settings: S) -> int:
        """The size of a chunk. A slow tokenizer asks for less, so that a small corpus too is spread over workers."""
        return CHUNK_BYTES

    def caches_offsets(self, settings: S) -> bool:
        """Whether the cache stores offsets unasked, so that turning them on never runs a slow tokenizer again."""
        return False

    def to_compare(self) -> dict[str, dict[str, Any]]:
        """The settings with which `malmoi compare` tries it, by the name that it shows."""
        return {self.name: {}}

    def describe(self, settings: S) -> str:
        return f"{self.name} tokenizer"

    def fetch_files(self, settings: S) -> dict[str, bytes]:
        """The files that it is made from, by name. Workers get them from the job, and the version stores them."""
        return {}

    def reading_from(self, folder: str, settings: S) -> S:
        """The settings with which it takes those files from this folder."""
        return settings

    # Splitting

    def split(self, texts: pa.StringArray, settings: S, offsets: bool) -> Tokens:
        """Cut each text into tokens; with `offsets`, give their spans too."""
        raise NotImplementedError

    def gives_special_tokens(self, settings: S) -> bool:
        """Whether text that spells a special token gets that token."""
        return False

    def failures(self, tokens: Tokens) -> dict[int, str]:
        """The rows that `split` could not cut, in order, each with the reason. Their records are rejected."""
        return {}

    def forms(self, tokens: pa.StringArray, settings: S) -> pa.StringArray:
        """The tokens as the text spells them, without any tags."""
        return tokens

    def spans(self, texts: pa.StringArray, tokens: Tokens, wanted: Array, settings: S) -> tuple[Array, Array]:
        """The rows' bounds and the spans to keep as offsets, given which entries of the dictionary are wanted."""
        kept = tokens.keep(wanted)
        if kept.spans is None:
            raise UserError(f"tokenizer.kind: {self.name} gives no offsets, which this output or task needs")
        return kept.bounds, kept.spans

    def count_problems(self, texts: pa.StringArray, settings: S) -> Counter[str]:
        """Count, under names of its own, what it may serve badly in these texts. `warnings` gets the totals."""
        return Counter()

    def check_problems(self, counts: Counter[str], settings: S) -> None:
        """Raise UserError if those totals, with the number of `records`, show that the settings are wrong."""

    def warnings(self, counts: Counter[str], settings: S) -> Iterator[str]:
        """Warnings about a finished run, from the totals of those counts and of `tokens` and `oov_tokens`."""
        return iter(())

    # The vocabulary

    def tokens_to_count(self, texts: pa.StringArray, settings: S) -> Tokens | None:
        """What the vocabulary is to be built from, if not the tokens themselves."""
        return None

    def trainer(self, settings: S) -> Trainer | None:
        """What learns pieces from the counts. Without one, the counted tokens are ranked."""
        return None

    def own_vocabulary(self, settings: S) -> Vocabulary:
        raise NotImplementedError

    def has_trained(self, vocabulary: Vocabulary) -> bool:
        """Whether the vocabulary holds this kind's pieces, so that tokens must go through `to_pieces`."""
        return False

    def to_pieces(self, tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
        """Cut tokens into a trained vocabulary's pieces, just before their ids are looked up."""
        return tokens

    def join(self, tokens: list[str], settings: S) -> str:
        """Turn tokens back into text, as far as they keep it."""
        return " ".join(tokens)

    def export(self, vocabulary: Vocabulary, settings: S, clean: CleanSettings) -> dict[str, bytes]:
        """The files with which transformers loads the version, by name; none if they cannot express it."""
        return {}
