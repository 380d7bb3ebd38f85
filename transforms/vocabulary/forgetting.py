"""`vocabulary.forget`: finding the tokens that hold a name, and erasing their spelling."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array
from ..core.strings import byte_alphabet
from .names import Names
from .vocabulary import Vocabulary

_FORGOTTEN = "[FORGOTTEN] "


def erased_spelling(index: int) -> str:
    """It has a space, so that no word can equal it."""
    return f"{_FORGOTTEN}{index}"


def is_erased(token: str) -> bool:
    return token.startswith(_FORGOTTEN)


def holds_name(tokens: pa.StringArray, names: tuple[str, ...], are_pieces: bool) -> Array:
    """Whether each token holds a name. A piece may hold it anywhere, so that none is left that was merged from one."""
    if not are_pieces:
        return Names(names).are_in(tokens)
    as_bytes = ("".join(byte_alphabet()[byte] for byte in name.encode()) for name in names)
    return Names((*names, *as_bytes)).may_be_in(tokens)


def forget(vocabulary: Vocabulary, names: tuple[str, ...]) -> Vocabulary:
    """The vocabulary with the same ids, in which no token holds a name."""
    holds = holds_name(vocabulary.tokens, names, bool(vocabulary.special_tokens.trained_by))
    holds = holds & ~np.isin(np.arange(len(vocabulary)), vocabulary.special_tokens.reserved)
    spellings = pa.array(list(map(erased_spelling, np.flatnonzero(holds).tolist())), pa.string())
    return replace(
        vocabulary,
        tokens=pc.replace_with_mask(vocabulary.tokens, pa.array(holds), spellings),
        counts=np.where(holds, 0, vocabulary.counts),
        details=None if vocabulary.details is None else np.where(holds, 0, vocabulary.details),
    )
