"""Which tokens of each text go into which row: truncation and windows, as the tokenizers library defines them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array, to_row_splits
from ..errors import UserError
from .settings import SequenceSettings


@dataclass(frozen=True)
class Windows:
    """The tokens that some rows take from their records.

    Row r is window `numbers[r]` of record `records[r]`. From that record's text t, it takes `lengths[t, r]` tokens,
    starting at `starts[t, r]`.
    """

    records: Array
    numbers: Array
    starts: Array
    lengths: Array


@dataclass(frozen=True)
class Fit:
    """How each record of a batch is cut into rows.

    `truncated` and `unfit` are indexed by record, and the other arrays by text and then record.
    """

    whole: Array
    """How many tokens the text has."""
    usable: Array
    """How many of them rows may use. Fewer than `whole` only if the text is repeated in every window and too long."""
    kept: Array
    """How many tokens of the text a row holds at most."""
    steps: Array
    """How far each window moves on."""
    window_counts: Array
    truncated: Array
    """Whether the record loses tokens."""
    unfit: Array
    """Whether the record cannot be fitted, and so has no row."""
    from_end: bool
    """Whether rows take their tokens from the end of a text, as with `truncating: pre`."""

    @cached_property
    def row_counts(self) -> Array:
        """Each record's number of rows: one for each combination of its texts' windows."""
        return np.where(self.unfit, 0, self.window_counts.prod(axis=0))

    @cached_property
    def row_splits(self) -> Array:
        return to_row_splits(self.row_counts)

    def count_tokens(self, specials: int) -> Array:
        """Count the tokens in all the rows of each record, given the number of special tokens in a row."""
        earlier = self.window_counts - 1
        in_windows = earlier * self.kept + np.minimum(self.kept, self.usable - earlier * self.steps)
        return np.asarray(
            (in_windows * (self.row_counts // self.window_counts)).sum(axis=0) + specials * self.row_counts
        )

    def holds(self, text: int, first: Array, last: Array, records: Array | slice = slice(None)) -> Array:
        """Whether some row of each of these records holds all of this text's tokens from `first` to `last`."""
        whole, usable, kept, steps, windows = (
            each[text][records] for each in (self.whole, self.usable, self.kept, self.steps, self.window_counts)
        )
        if self.from_end:
            first, last = whole - 1 - last, whole - 1 - first
        skipped = np.minimum(first // steps, windows - 1) * steps
        return np.asarray((last < np.minimum(skipped + kept, usable)) & ~self.unfit[records])

    def windows(self, start: int, stop: int) -> Windows:
        """Work out which tokens go into the rows `start` to `stop`, numbered across all records."""
        rows = np.arange(start, stop)
        records = np.searchsorted(self.row_splits, rows, "right") - 1
        numbers = rows - self.row_splits[records]
        skipped = _window_of_each_text(numbers, self.window_counts[:, records]) * self.steps[:, records]
        lengths = np.minimum(self.kept[:, records], self.usable[:, records] - skipped)
        return Windows(
            records, numbers, self.whole[:, records] - skipped - lengths if self.from_end else skipped, lengths
        )


def check_space(settings: SequenceSettings, specials: int, texts: int) -> None:
    """Refuse a length or a stride that no record could ever fit."""
    if not isinstance(settings.max_length, int) or settings.overflow == "pack":
        return
    space = settings.max_length - specials
    if space < texts:
        raise UserError(f"sequence.max_length is {settings.max_length}, and {specials} go to special tokens; raise it")
    if settings.overflow == "window" and settings.stride >= space - (texts - 1):
        raise UserError(
            f"sequence.stride is {settings.stride}, but a window of max_length {settings.max_length} has space for "
            f"{space - (texts - 1)} tokens of a text and must move on by one; lower stride or raise max_length"
        )


def fit(whole: Array, settings: SequenceSettings, specials: int, first_text_limit: int | None = None) -> Fit:
    """Decide how to cut records whose texts have `whole[text, record]` tokens."""
    check_space(settings, specials, len(whole))
    usable = whole if first_text_limit is None else np.stack([np.minimum(whole[0], first_text_limit), *whole[1:]])
    if settings.limit is None or settings.overflow == "pack":
        kept = usable
    else:
        space = settings.limit - specials
        if settings.overflow == "window" and len(whole) == 2 and settings.pair_truncation != "longest_first":
            usable = _cut_repeated_text(usable, space, settings)
        kept = _share_space(usable, space, settings.pair_truncation)

    if settings.overflow == "window":
        steps = np.maximum(kept - settings.stride, 1)
        unfit = ((kept < usable) & (kept <= settings.stride)).any(axis=0)
        window_counts, truncated = 1 - (kept - usable) // steps, (usable < whole).any(axis=0)
    else:
        steps = window_counts = np.ones_like(usable)
        unfit = ((kept < usable) & (kept < 1)).any(axis=0)
        truncated = (kept < whole).any(axis=0)
    from_end = settings.truncating == "pre"
    return Fit(whole, usable, kept, steps, window_counts, np.asarray(truncated & ~unfit), np.asarray(unfit), from_end)


def _cut_repeated_text(sizes: Array, space: int, settings: SequenceSettings) -> Array:
    """Shorten the text that every window repeats, such as a question, if it is too long for windows to advance."""
    repeated = int(settings.pair_truncation == "only_first")
    most = space - settings.stride - 1
    blocks = (sizes.sum(axis=0) > space) & (sizes[repeated] > most)
    sizes = sizes.copy()
    sizes[repeated, blocks] = min(most, settings.max_question_length)
    return sizes


def _share_space(sizes: Array, space: int, rule: str) -> Array:
    """How many tokens of each text fit into a row, by a rule of `pair_truncation`."""
    if len(sizes) == 1:
        return np.asarray(np.minimum(sizes, space))
    first, second = sizes
    if rule == "only_first":
        limits = [space - second, second]
    elif rule == "only_second":
        limits = [first, space - first]
    else:
        shorter = np.minimum(sizes.min(axis=0), space // 2)
        limits = [
            np.where(first > second, space - shorter, shorter),
            np.where(first > second, shorter, space - shorter),
        ]
    return np.where(first + second > space, np.minimum(sizes, limits), sizes)


def _window_of_each_text(numbers: Array, windows: Array) -> Array:
    """Find each text's window from a row's number within its record.

    Where both texts overflow, the order is that of the tokenizers library: first the windows (0, 0), then each later
    window of the first text with every window of the second, then window 0 of the first with the second's later ones.
    """
    if len(windows) == 1:
        return numbers[None]
    later = (windows[0] - 1) * windows[1]
    first = np.where((numbers == 0) | (numbers > later), 0, (numbers - 1) // windows[1] + 1)
    return np.stack([first, np.where(first == 0, np.maximum(numbers - later, 0), (numbers - 1) % windows[1])])
