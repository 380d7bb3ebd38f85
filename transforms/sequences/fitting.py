"""Which tokens of each text go into which row: truncation and windows, as the tokenizers library defines them."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, ordinals, rows_of
from ..errors import UserError
from .settings import SequenceSettings


@dataclass(frozen=True)
class Fit:
    """Row r has, of text t of record `records[r]`, the `lengths[t, r]` tokens from `starts[t, r]`.

    `truncated` and `unfit` are per record: it lost tokens; it cannot be fitted, and has no row.
    """

    records: Array
    starts: Array
    lengths: Array
    truncated: Array
    unfit: Array


def check_room(settings: SequenceSettings, specials: int, texts: int) -> None:
    """Refuse a length or a stride that no record could ever fit."""
    if not isinstance(settings.max_length, int) or settings.overflow == "pack":
        return
    room = settings.max_length - specials
    if room < texts:
        raise UserError(f"sequence.max_length is {settings.max_length}, and {specials} go to special tokens; raise it")
    if settings.overflow == "window" and settings.stride >= room - (texts - 1):
        raise UserError(
            f"sequence.stride is {settings.stride}, but a window of max_length {settings.max_length} has room for "
            f"{room - (texts - 1)} tokens of a text and must move on by one; lower stride or raise max_length"
        )


def fit(sizes: Array, settings: SequenceSettings, specials: int, is_question: bool = False) -> Fit:
    """`sizes[t, record]` are the texts' numbers of tokens."""
    check_room(settings, specials, len(sizes))
    whole = sizes
    if is_question:
        sizes = np.stack([np.minimum(sizes[0], settings.max_question_length), sizes[1]])
    if settings.limit is None or settings.overflow == "pack":
        kept = sizes
    else:
        room = settings.limit - specials
        if settings.overflow == "window" and len(sizes) == 2 and settings.pair_truncation != "longest_first":
            sizes = _cut_repeated_text(sizes, room, settings)
        kept = _share_room(sizes, room, settings.pair_truncation)

    is_cut = kept < sizes
    if settings.overflow == "window":
        steps = np.maximum(kept - settings.stride, 1)
        unfit = (is_cut & (kept <= settings.stride)).any(axis=0)
        windows, truncated = 1 - (kept - sizes) // steps, (sizes < whole).any(axis=0)
    else:
        steps = windows = np.ones_like(sizes)
        unfit = (is_cut & (kept < 1)).any(axis=0)
        truncated = (kept < whole).any(axis=0)

    counts = np.where(unfit, 0, windows.prod(axis=0))
    records = rows_of(counts)
    skipped = _window_numbers(ordinals(counts), windows[:, records]) * steps[:, records]
    lengths = np.minimum(kept[:, records], sizes[:, records] - skipped)
    starts = skipped if settings.truncating == "post" else whole[:, records] - skipped - lengths
    return Fit(records, starts, lengths, np.asarray(truncated & ~unfit), np.asarray(unfit))


def _cut_repeated_text(sizes: Array, room: int, settings: SequenceSettings) -> Array:
    """The text that every window repeats must leave the other one more room than the stride."""
    repeated = int(settings.pair_truncation == "only_first")
    most = room - settings.stride - 1
    blocks = (sizes.sum(axis=0) > room) & (sizes[repeated] > most)
    sizes = sizes.copy()
    sizes[repeated, blocks] = min(most, settings.max_question_length)
    return sizes


def _share_room(sizes: Array, room: int, rule: str) -> Array:
    if len(sizes) == 1:
        return np.asarray(np.minimum(sizes, room))
    first, second = sizes
    if rule == "only_first":
        limits = [room - second, second]
    elif rule == "only_second":
        limits = [first, room - first]
    else:
        shorter = np.minimum(sizes.min(axis=0), room // 2)
        limits = [np.where(first > second, room - shorter, shorter), np.where(first > second, shorter, room - shorter)]
    return np.where(first + second > room, np.minimum(sizes, limits), sizes)


def _window_numbers(numbers: Array, windows: Array) -> Array:
    """A row's number within its record -> its window of each text.

    Where both overflow, the library gives (0, 0), then the first text's later windows with all of the second's, then
    its window 0 with the second's later ones.
    """
    if len(windows) == 1:
        return numbers[None]
    later = (windows[0] - 1) * windows[1]
    first = np.where((numbers == 0) | (numbers > later), 0, (numbers - 1) // windows[1] + 1)
    return np.stack([first, np.where(first == 0, np.maximum(numbers - later, 0), (numbers - 1) % windows[1])])
