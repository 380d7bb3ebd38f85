"""Records' ids -> ragged rows, with their special tokens."""

import numpy as np
import pyarrow as pa

from ..arrays import Array, bounds_of, nest, ranges, spans_to_arrow, spans_to_numpy, to_numpy, unnest
from ..batches import Ledger, Reject, sides, with_columns
from ..errors import UserError
from ..vocabulary.vocabulary import Template, Vocabulary
from .answers import label_answers
from .fitting import Fit, fit
from .settings import SequenceSettings

_PER_TOKEN = [side + name for side in ("", "pair_") for name in ("input_ids", "tokens", "offsets")]


def has_special_tokens(settings: SequenceSettings, vocabulary: Vocabulary) -> bool:
    if settings.add_special_tokens and not vocabulary.scheme.templates:
        raise UserError("sequence.add_special_tokens needs a vocabulary that was built with special tokens")
    return bool(vocabulary.scheme.templates) and settings.add_special_tokens is not False


def template_of(settings: SequenceSettings, vocabulary: Vocabulary, texts: int) -> Template:
    scheme = vocabulary.scheme
    template = scheme.templates[texts - 1] if has_special_tokens(settings, vocabulary) else Template.bare(texts)
    if settings.overflow != "pack" or template.gaps[-1]:
        return template
    if scheme.separator_id is None:
        raise UserError("sequence.overflow: pack needs a separator, and this vocabulary has no [SEP] or end of text")
    return Template(
        gaps=[*template.gaps[:-1], [(scheme.separator_id, template.type_ids[-1])]], type_ids=template.type_ids
    )


def text_sizes(batch: pa.RecordBatch) -> Array:
    return np.stack([np.diff(unnest(batch[side + "input_ids"])[0]) for side in sides(batch, "input_ids")])


def arrange(batch: pa.RecordBatch, settings: SequenceSettings, vocabulary: Vocabulary) -> pa.RecordBatch:
    """A record becomes one row, or one a window. For packing it stays whole, and ends in a separator."""
    sizes, is_question = text_sizes(batch), "_answer_start" in batch.schema.names
    template = template_of(settings, vocabulary, len(sizes))
    fitted = fit(sizes, settings, template.size, is_question)
    segments = _Segments(batch, fitted, template)
    ledger = Ledger.of(batch)

    specials = np.array([index for gap in template.gaps for index, _ in gap], np.int32)
    columns = {"input_ids": segments.gather("input_ids", pa.array(specials))}
    if len(sizes) == 2 or has_special_tokens(settings, vocabulary):
        columns["token_type_ids"] = segments.fill(segments.type_ids)
    if "tokens" in batch.schema.names:
        columns["tokens"] = segments.gather("tokens", vocabulary.tokens.take(specials))
    if "offsets" in batch.schema.names:
        columns["offset_mapping"] = segments.gather("offsets", spans_to_arrow(np.zeros((len(specials), 2))))
    if "_record" not in batch.schema.names:
        batch = with_columns(batch, {"_record": np.arange(len(batch))})
    if settings.overflow == "window":
        columns["overflow_to_sample_mapping"] = batch["_record"].take(fitted.records)
    if is_question:
        columns["sequence_ids"] = segments.fill(segments.texts)
        columns |= label_answers(batch, fitted, template, ledger)

    _reject_unfit(batch, fitted, sizes, settings, vocabulary, ledger)
    rows = with_columns(batch, dict.fromkeys(_PER_TOKEN)).take(fitted.records)
    ledger.tally(rows, "rows")
    ledger.tally(rows, "row_tokens", np.diff(segments.bounds))
    ledger.tally(rows, "truncated_rows", fitted.truncated[fitted.records])
    ledger.tally_values(batch, "lengths", sizes.sum(axis=0) + template.size)
    return ledger.attach(with_columns(rows, columns))


class _Segments:
    """Each row as a series of ranges in one pool of values: the special tokens, then each text's column."""

    def __init__(self, batch: pa.RecordBatch, fitted: Fit, template: Template) -> None:
        self._batch, self._sides = batch, sides(batch, "input_ids")
        ones = np.ones(len(fitted.records), np.int64)
        starts, lengths = [], []
        self.type_ids: list[int] = []
        self.texts: list[int] = []
        special, pool = 0, template.size
        for text, gap in enumerate(template.gaps):
            for _, type_id in gap:
                starts.append(ones * special)
                lengths.append(ones)
                self.type_ids.append(type_id)
                self.texts.append(-1)
                special += 1
            if text < len(self._sides):
                bounds = unnest(batch[self._sides[text] + "input_ids"])[0]
                starts.append(pool + bounds[fitted.records] + fitted.starts[text])
                lengths.append(fitted.lengths[text])
                self.type_ids.append(template.type_ids[text])
                self.texts.append(text)
                pool += bounds[-1]
        self.bounds = bounds_of(np.sum(lengths, axis=0))
        self._lengths = np.stack(lengths, axis=1).ravel()
        self._positions = ranges(np.stack(starts, axis=1).ravel(), self._lengths)

    def gather(self, column: str, specials: pa.Array) -> pa.ListArray:
        texts = [unnest(self._batch[side + column])[1].cast(specials.type) for side in self._sides]
        pool = pa.concat_arrays([specials, *texts])
        if column == "offsets":
            return nest(self.bounds, spans_to_arrow(spans_to_numpy(pool).take(self._positions, axis=0)))
        return nest(self.bounds, pool.take(self._positions))

    def fill(self, value_of_segment: list[int]) -> pa.ListArray:
        values = np.tile(np.array(value_of_segment, np.int32), len(self.bounds) - 1)
        return nest(self.bounds, np.repeat(values, self._lengths))


def _reject_unfit(
    batch: pa.RecordBatch, fitted: Fit, sizes: Array, settings: SequenceSettings, vocabulary: Vocabulary, ledger: Ledger
) -> None:
    ledger.tally(batch, "records_rejected", fitted.unfit)
    ledger.tally(batch, "records_kept", ~fitted.unfit)
    rule = f"pair_truncation: {settings.pair_truncation}" + (f", stride: {settings.stride}" if settings.stride else "")
    for row in np.flatnonzero(fitted.unfit).tolist():
        place = [batch[name][row].as_py() if name in batch.schema.names else 0 for name in ("_file", "_line")]
        reason = f"texts of {sizes[0, row]} and {sizes[1, row]} tokens do not fit max_length {settings.limit} ({rule})"
        texts = [to_numpy(batch[side + "input_ids"][row].values) for side in sides(batch, "input_ids")]
        raw = "\t".join(" ".join(vocabulary.tokens.take(ids).to_pylist()) for ids in texts)
        ledger.rejects.append(Reject(place[0], place[1], reason, raw))
