"""The tokenizers side by side on a sample of the corpus, by the job's own functions and with no runner."""

import random
import tempfile
import textwrap
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from malmoi.transforms import storage
from malmoi.transforms.arrays import Array
from malmoi.transforms.batches import TRAIN, Ledger, sides
from malmoi.transforms.cleaning.clean import clean_text
from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.cleaning.stopwords import load_stopwords
from malmoi.transforms.errors import UserError
from malmoi.transforms.reading.parsed import PRESPLIT_SEPARATOR
from malmoi.transforms.reading.pieces import Chunk, Scan, Scanner, Syntax
from malmoi.transforms.reading.records import read_chunk
from malmoi.transforms.reading.scanning import scan_with
from malmoi.transforms.sequences.rows import text_sizes
from malmoi.transforms.tokenizing.pretrained import load_pretrained
from malmoi.transforms.tokenizing.settings import Kind, TokenizerSettings
from malmoi.transforms.tokenizing.tokenize import tokenize
from malmoi.transforms.vocabulary.counting import count_batch, merge_counts
from malmoi.transforms.vocabulary.lookup import encode
from malmoi.transforms.vocabulary.pretrained import pretrained_vocabulary
from malmoi.transforms.vocabulary.ranking import Recipe, build_vocabulary, shortlist
from malmoi.transforms.vocabulary.settings import VocabularySettings
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .config import IGNORED_BY_KIND, Config
from .request import list_input

_KINDS: tuple[Kind, ...] = ("word", "morph", "syllable", "jaso", "wordpiece")
_PERCENTILES = (50, 90, 99)
_HELD_OUT, _HELD_OUT_ONE_IN = "held_out", 10
_FILES_SAMPLED, _PIECE_BYTES, _SENTENCE_LETTERS = 16, 1 << 17, 16


@dataclass(frozen=True)
class Trial:
    """`oov_rate` is of the held-out records' tokens, and `lengths` are without special tokens."""

    tokenizer: str
    vocabulary_size: int | None = None
    oov_rate: float | None = None
    lengths: dict[str, int] = field(default_factory=dict)
    megabytes_per_second: float | None = None
    tokens: list[str] = field(default_factory=list)
    error: str | None = None


@dataclass(frozen=True)
class Comparison:
    records: int
    held_out: int
    sentence: str
    tokenizers: list[Trial]


def compare(config: Config, size: int) -> Comparison:
    """The config's own tokenizer keeps its settings, and is one more row if it is pretrained."""
    storage.configure({name: value for name, value in config.runner.items() if value is not None})
    config = config.model_copy(update={"clean": load_stopwords(config.clean)})
    records = _read_sample(config, size)
    is_held_out = _hold_out(records)
    sample = records.append_column("_split", pa.array([TRAIN, _HELD_OUT]).take(is_held_out.astype(np.int8)))
    sentence = _sentence(records["text"].take(np.argsort(~is_held_out, kind="stable")))
    tokenizers = {kind: TokenizerSettings(kind=kind) for kind in _KINDS} | {config.tokenizer.kind: config.tokenizer}
    trials = []
    for kind, tokenizer in tokenizers.items():
        try:
            trials.append(_try(tokenizer, config, sample, sentence))
        except UserError as error:  # such as a max_size that is too small for WordPiece's alphabet
            trials.append(Trial(kind, error=str(error)))
    return Comparison(len(sample), int(is_held_out.sum()), sentence, trials)


class _EnoughError(Exception):
    pass


@dataclass
class _Sampler(Scanner):
    """Reads each piece as soon as it is cut, and ends the scan once it has the `wanted` records."""

    clean: CleanSettings
    wanted: int
    tables: list[pa.Table]

    def add(self, data: bytes, syntax: Syntax, first_line: int, offset: int | None = None) -> None:
        super().add(data, syntax, first_line, offset)
        batch = read_chunk(Chunk(0, self.scan.file.split, (self.scan.pieces[-1],)), self.settings)
        batch = clean_text(batch, self.clean)[: self.wanted].replace_schema_metadata()
        texts = {name for side in sides(batch, "text") for name in (f"{side}text", f"_{side}text_is_split")}
        self.tables.append(pa.table(batch.select(sorted(texts.intersection(batch.schema.names)))))
        self.wanted -= len(batch)
        if not self.wanted:
            raise _EnoughError


def _read_sample(config: Config, size: int) -> pa.RecordBatch:
    """The cleaned texts from the start of several training files, in equal parts where the files have enough."""
    everything = list_input(config)
    files = [file for file in everything if file.split in config.vocabulary.fit_on] or everything
    random.Random(0).shuffle(files)
    files[:_FILES_SAMPLED] = sorted(files[:_FILES_SAMPLED], key=lambda file: file.size)  # large ones make up for small
    tables: list[pa.Table] = []
    missing = size
    with tempfile.TemporaryDirectory() as spool:
        for index, file in enumerate(files):
            share = -(-missing // max(min(len(files), _FILES_SAMPLED) - index, 1))
            sampler = _Sampler(Scan(file), config.input, spool, _PIECE_BYTES, config.clean, share, tables)
            with suppress(_EnoughError):
                scan_with(sampler)
            if not (missing := missing - share + sampler.wanted):
                break
    if missing == size:
        raise UserError("the input has no records to compare on; check the input section and clean.drop_matching")
    return pa.concat_batches(pa.concat_tables(tables, promote_options="default").to_batches())


def _hold_out(records: pa.RecordBatch) -> Array:
    """By a hash of the last text, so that duplicates, and the questions on one context, stay on one side."""
    texts = records[sides(records, "text")[-1] + "text"].cast(pa.binary()).to_pylist()
    distinct, ranks = np.unique(list(map(zlib.crc32, texts)), return_inverse=True)
    is_held_out: Array = ranks % _HELD_OUT_ONE_IN == min(len(distinct), _HELD_OUT_ONE_IN) - 1
    return is_held_out & (len(distinct) > 1)


def _sentence(texts: pa.StringArray) -> str:
    """The first short one with several Korean words; failing that, the start of the first with any word."""
    korean = r"^[가-힣]{2,4}( [가-힣]{2,5}){2}[.?!]?$", r"^[가-힣]{2,} [가-힣]{2,} [가-힣]{2,}"
    found = (texts.filter(pc.match_substring_regex(texts, pattern)) for pattern in (*korean, r"\pL \pL", r"\S"))
    text = next((each[0].as_py() for each in found if len(each)), "").replace(PRESPLIT_SEPARATOR, " ")
    width = _SENTENCE_LETTERS * (1 + text.isascii())
    return "".join(textwrap.wrap(" ".join(text.split())[: 2 * width], width)[:1])


def _try(tokenizer: TokenizerSettings, config: Config, sample: pa.RecordBatch, sentence: str) -> Trial:
    ignored = [key for key in IGNORED_BY_KIND.get(tokenizer.kind, ()) if key.startswith("clean.")]
    clean = config.replace({key: CleanSettings.model_fields[key.split(".")[1]].default for key in ignored}).clean
    example = tokenize(pa.record_batch({"text": [sentence]}), tokenizer, clean)  # also loads it, outside the timing

    started = time.perf_counter()
    tokens = tokenize(sample, tokenizer, clean)
    seconds = time.perf_counter() - started
    vocabulary = _fit(tokens, tokenizer, config.vocabulary)
    shown = encode(example, vocabulary, keep_tokens=True)["tokens"][0].as_py()
    started = time.perf_counter()
    encoded = encode(tokens, vocabulary)
    seconds += time.perf_counter() - started

    held_out = Ledger.of(encoded).counts.get(_HELD_OUT)
    lengths = np.percentile(text_sizes(encoded).sum(axis=0), _PERCENTILES, method="inverted_cdf")
    size = sum(pc.sum(pc.binary_length(sample[side + "text"])).as_py() for side in sides(sample, "text"))
    return Trial(
        tokenizer.kind,
        len(vocabulary),
        held_out["oov_tokens"] / held_out["tokens"] if held_out and held_out["tokens"] else None,
        {f"p{percent}": int(length) for percent, length in zip(_PERCENTILES, lengths, strict=True)},
        round(size / seconds / 1e6, 2),
        shown,
    )


def _fit(tokens: pa.RecordBatch, tokenizer: TokenizerSettings, settings: VocabularySettings) -> Vocabulary:
    if tokenizer.kind == "pretrained":
        return pretrained_vocabulary(load_pretrained(tokenizer))
    recipe = Recipe(VocabularySettings(max_size=settings.max_size, min_frequency=settings.min_frequency), tokenizer)
    return build_vocabulary([shortlist(merge_counts(0, [count_batch(tokens, (TRAIN,), 1)]), recipe)], recipe)
