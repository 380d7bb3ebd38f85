"""`malmoi compare`: try each tokenizer on a sample of the corpus, with the job's own functions but no runner."""

import random
import sys
import textwrap
import time
import zlib
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from malmoi.transforms import storage
from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import Array
from malmoi.transforms.core.columns import SPLIT, TOKEN_SEPARATOR, TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.processes.pool import close_processes
from malmoi.transforms.sequences.arranging import text_sizes
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.records import read_start
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.tokenizers.kinds.pretrained.kind import Pretrained
from malmoi.transforms.tokenizers.readable import readable
from malmoi.transforms.tokenizers.tokenizer import TOKENIZERS, Tokenizer
from malmoi.transforms.vocabulary.counting import count_batch, merge_counts
from malmoi.transforms.vocabulary.ranking import build_vocabulary, shortlist
from malmoi.transforms.vocabulary.rules import VocabularyRules
from malmoi.transforms.vocabulary.settings import VocabularySettings
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ...config.loading import load_config
from ...config.model import Config
from ...job.plan import list_input
from ..console import print_json, print_table, say

_HEADER = ("tokenizer", "vocabulary", "OOV", "p50", "p90", "p99", "bytes/token", "MB/s", "the sentence")
_PERCENTILES = (50, 90, 99)
_HELD_OUT, _HELD_OUT_ONE_IN = "held_out", 10
_FILES_SAMPLED, _SENTENCE_LETTERS = 16, 16


def compare_command(arguments: Namespace) -> None:
    config = load_config(*arguments.configs, overrides=arguments.set, date=arguments.date)
    try:
        comparison = compare_tokenizers(config, arguments.sample)
    finally:
        close_processes()
    if arguments.json:
        print_json(asdict(comparison))
        return
    say(f"{comparison.records:,} records, {comparison.held_out:,} of them held out to measure OOV.", sys.stderr)
    say(f"p50 to p99 are tokens in a record. The sentence: {comparison.sentence}", sys.stderr)
    print_table(_HEADER, map(_row, comparison.tokenizers))


@dataclass(frozen=True)
class Trial:
    """One tokenizer's results, or the `error` that stopped it.

    `oov_rate` is measured on the held-out records. `lengths` are percentiles of the records' lengths without special
    tokens, and `tokens` are those of the example sentence.
    """

    tokenizer: str
    vocabulary_size: int | None = None
    oov_rate: float | None = None
    lengths: dict[str, int] = field(default_factory=dict)
    megabytes_per_second: float | None = None
    tokens: list[str] = field(default_factory=list)
    error: str | None = None
    bytes_per_token: float | None = None


@dataclass(frozen=True)
class Trials:
    records: int
    held_out: int
    sentence: str
    tokenizers: list[Trial]


def compare_tokenizers(config: Config, size: int) -> Trials:
    """Try the config's tokenizer, and each other kind that needs no settings, on up to `size` records."""
    storage.configure({name: value for name, value in config.runner.items() if value is not None})
    config = config.with_files_loaded()
    clean = config.clean
    records = _read_sample(config, clean, size)
    is_held_out = _hold_out(records)
    sample = records.with_columns({SPLIT: pa.array([TRAIN, _HELD_OUT]).take(is_held_out.astype(np.int8))})
    sentence = _sentence(records["text"].take(np.argsort(~is_held_out, kind="stable")))
    trials = []
    for name, tokenizer in _tokenizers(config.tokenizer).items():
        try:
            trials.append(replace(_try(tokenizer, clean, config.vocabulary, sample, sentence), tokenizer=name))
        except UserError as error:  # such as a max_size that is too small for WordPiece's alphabet
            trials.append(Trial(name, error=str(error)))
    return Trials(len(sample), int(is_held_out.sum()), sentence, trials)


def _tokenizers(chosen: Tokenizer) -> dict[str, Tokenizer]:
    """The tokenizers to try, by name. The config's own takes the place of the one that is most like it."""
    variants = {kind: {"kind": kind} for kind in TOKENIZERS}
    if find_spec("kiwipiepy"):
        variants["morph (kiwi)"] = {"kind": "morph", "analyzer": "kiwi"}
    alike = [name for name, keys in variants.items() if keys.items() <= dict(chosen).items()]
    tokenizers = {}
    for name in sorted(variants, key=lambda name: list(TOKENIZERS).index(variants[name]["kind"])):
        with suppress(ValidationError):  # the kind needs settings, such as a source
            tokenizers[name] = chosen if name == alike[-1] else Tokenizer(**variants[name])
    return tokenizers


def _read_sample(config: Config, clean: CleanSettings, size: int) -> Batch:
    """Read `size` cleaned records from the start of several training files, in equal parts where possible."""
    everything = list_input(config)
    files = [file for file in everything if file.split in config.vocabulary.fit_on] or everything
    random.Random(0).shuffle(files)
    # The smallest come first, so that larger files can make up for the records that those lack.
    files[:_FILES_SAMPLED] = sorted(files[:_FILES_SAMPLED], key=lambda file: file.size)
    tables: list[pa.Table] = []
    for index, file in enumerate(files):
        if not (missing := size - sum(map(len, tables))):
            break
        tables += _read_texts(file, config, clean, -(-missing // max(min(len(files), _FILES_SAMPLED) - index, 1)))
    if not any(map(len, tables)):
        raise UserError("the input has no records to compare on; check the input section and clean.drop_matching")
    return Batch(pa.concat_batches(pa.concat_tables(tables, promote_options="default").to_batches()))


def _read_texts(file: InputFile, config: Config, clean: CleanSettings, wanted: int) -> list[pa.Table]:
    """The cleaned texts of a file's first records."""
    tables: list[pa.Table] = []
    cleaner = clean.cleaner

    def add(batch: Batch) -> bool:
        rows = cleaner.clean(batch).rows[: wanted - sum(map(len, tables))]
        names = [name for field in config.chosen_task.main_fields for name in (field.text, field.is_split)]
        tables.append(pa.table(rows.select([name for name in names if name in rows.schema.names])))
        return sum(map(len, tables)) < wanted

    read_start(file, config.source, add)
    return tables


def _hold_out(records: Batch) -> Array:
    """Choose the records to hold out, by their last text, so that the questions on one context stay together."""
    texts = records[records.text_fields("text")[-1].text].cast(pa.binary()).to_pylist()
    distinct, ranks = np.unique(list(map(zlib.crc32, texts)), return_inverse=True)
    is_held_out: Array = ranks % _HELD_OUT_ONE_IN == min(len(distinct), _HELD_OUT_ONE_IN) - 1
    return is_held_out & (len(distinct) > 1)


def _sentence(texts: pa.StringArray) -> str:
    """Choose a short example: several Korean words if any text starts so, else the start of any text."""
    korean = r"^[가-힣]{2,4}( [가-힣]{2,5}){2}[.?!]?$", r"^[가-힣]{2,} [가-힣]{2,} [가-힣]{2,}"
    found = (texts.filter(pc.match_substring_regex(texts, pattern)) for pattern in (*korean, r"\pL \pL", r"\S"))
    text = next((each[0].as_py() for each in found if len(each)), "").replace(TOKEN_SEPARATOR, " ")
    width = _SENTENCE_LETTERS * (1 + text.isascii())
    return "".join(textwrap.wrap(" ".join(text.split())[: 2 * width], width)[:1])


def _try(
    tokenizer: Tokenizer,
    clean: CleanSettings,
    settings: VocabularySettings,
    sample: Batch,
    sentence: str,
) -> Trial:
    """Tokenize the sample, build a vocabulary from its training part, and measure the result."""
    cleaner = clean.without(tokenizer.ignored.get("clean", ())).cleaner
    # This also loads the tokenizer, outside the timing.
    example = tokenizer.tokenize(Batch(pa.record_batch({"text": [sentence]})), cleaner.for_serving())

    started = time.perf_counter()
    tokens = tokenizer.tokenize(sample, cleaner)
    seconds = time.perf_counter() - started
    vocabulary = _fit(tokens, tokenizer, settings)
    shown = readable(encode(example, vocabulary, keep_tokens=True)["tokens"].flatten().to_pylist(), vocabulary)
    started = time.perf_counter()
    encoded = encode(tokens, vocabulary)
    seconds += time.perf_counter() - started

    held_out = encoded.stats.counts.get(_HELD_OUT)
    lengths = np.percentile(
        text_sizes(encoded).sum(axis=0) if len(encoded) else [0], _PERCENTILES, method="inverted_cdf"
    )
    size = sum(pc.sum(pc.binary_length(sample[field.text])).as_py() for field in sample.text_fields("text"))
    return Trial(
        tokenizer.kind,
        len(vocabulary),
        held_out["oov_tokens"] / held_out["tokens"] if held_out and held_out["tokens"] else None,
        {f"p{percent}": int(length) for percent, length in zip(_PERCENTILES, lengths, strict=True)},
        round(size / seconds / 1e6, 2),
        shown,
        bytes_per_token=round(size / (int(text_sizes(encoded).sum()) or 1), 2),
    )


def _fit(tokens: Batch, tokenizer: Tokenizer, settings: VocabularySettings) -> Vocabulary:
    """Build a vocabulary from the training records' tokens, or take a pretrained tokenizer's own."""
    if isinstance(tokenizer, Pretrained):
        return tokenizer.own_vocabulary()
    sizes = VocabularySettings(max_size=settings.max_size, min_frequency=settings.min_frequency)
    rules = VocabularyRules(sizes, trainer=tokenizer.trainer)
    rules.check()
    return build_vocabulary([shortlist(merge_counts(0, [count_batch(tokens, (TRAIN,), 1)]), rules)], rules)


def _row(trial: Trial) -> list[object]:
    if trial.error:
        return [trial.tokenizer, *"-" * (len(_HEADER) - 2), f"failed: {trial.error}"]
    return [
        trial.tokenizer,
        trial.vocabulary_size,
        "-" if trial.oov_rate is None else f"{trial.oov_rate:.2%}",
        *trial.lengths.values(),
        f"{trial.bytes_per_token:.2f}",
        f"{trial.megabytes_per_second:.1f}",
        " ".join(token.replace(" ", "_") if token.strip() else "_" for token in trial.tokens),
    ]
