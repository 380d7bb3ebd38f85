"""Turning ids into rows: pairs, truncation, windows, packing and padding."""

from .arranging import Arrangement, Rows, add_special_tokens_mask, text_sizes, truncate
from .fitting import check_space, fit
from .packing import pack_whole, to_rows, to_stream
from .padding import Padding, add_one_hot, check_one_hot_size, one_hot, pad, pad_to_longest
from .settings import MAX_LENGTH, SequenceSettings
from .special_tokens import append_token, separator_id, template_of

__all__ = [
    "MAX_LENGTH",
    "Arrangement",
    "Padding",
    "Rows",
    "SequenceSettings",
    "add_one_hot",
    "add_special_tokens_mask",
    "append_token",
    "check_one_hot_size",
    "check_space",
    "fit",
    "one_hot",
    "pack_whole",
    "pad",
    "pad_to_longest",
    "separator_id",
    "template_of",
    "text_sizes",
    "to_rows",
    "to_stream",
    "truncate",
]
