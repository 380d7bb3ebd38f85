"""Text to tokenize, and the way from it to ids without a runner."""

import gzip
import os
import random
from functools import cache

import pyarrow as pa

from malmoi.transforms import CleanSettings, TokenizerSettings, VocabularySettings
from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import SPAN
from malmoi.transforms.tasks.task import TASKS
from malmoi.transforms.tokenizers.encode import encode
from malmoi.transforms.vocabulary.counting import count_batch, merge_counts
from malmoi.transforms.vocabulary.ranking import build_vocabulary, shortlist
from malmoi.transforms.vocabulary.rules import VocabularyRules
from support import shared

FULL_CORPUS = os.environ.get("MALMOI_FULL_CORPUS") == "1"
UNCHANGED = {"normalize": "none"}
BMP = [chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000]

_BLOCKS = [
    *[(0x20, 0x7F), (0x61, 0x7B), (0xAC00, 0xD7A4), (0xAC00, 0xAC20)] * 3,
    *[(0, 0x21), (0x80, 0x250), (0x300, 0x370), (0x370, 0x500), (0x900, 0x1000), (0x1100, 0x1200), (0x2000, 0x2070)],
    *[(0x3000, 0x3100), (0x3131, 0x318F), (0x4E00, 0x4F00), (0xF900, 0xFB10), (0xFF00, 0x10000), (0x1F600, 0x1F650)],
    *[(0x1D165, 0x1D173), (0, 0xD800), (0xE000, 0x110000)],
]
_AWKWARD = [
    " ",
    " ",
    "  ",
    "\t",
    "\u3000",
    "[SEP]",
    "[PAD]",
    "[UNK]",
    "##",
    "İ",
    "ΟΔΟΣ",
    "e\u0301",
    "\u1112\u1161\u11ab",
]


def random_texts(seed, count=500):
    """Short runs from many scripts, with marks, controls, white space and emoji among them."""
    rng = random.Random(seed)

    def run():
        if rng.random() < 0.4:
            return rng.choice(_AWKWARD)
        block = rng.choice(_BLOCKS)
        return "".join(chr(rng.randrange(*block)) for _ in range(rng.randint(1, 4)))

    return ["".join(run() for _ in range(rng.randrange(14))) for _ in range(count)]


@cache
def kowiki(part=0):
    text = gzip.decompress(shared(f"corpora/kowiki/part-{part:02}.txt.gz").read_bytes()).decode()
    return [line for line in text.split("\n") if line.strip()]


def kowiki_batches():
    """A sample of Korean Wikipedia, or with MALMOI_FULL_CORPUS=1 all of it."""
    if not FULL_CORPUS:
        return [kowiki()[::30]]
    return [lines[start : start + 5000] for lines in map(kowiki, range(8)) for start in range(0, len(lines), 5000)]


def batch_of(**columns):
    return Batch(pa.record_batch(columns))


def tokenized(texts, clean=None, offsets=False, **tokenizer):
    """`texts` is a list of strings, or a batch."""
    batch = texts if isinstance(texts, Batch) else batch_of(text=pa.array(texts, pa.string()))
    clean = CleanSettings(**clean or {})
    return TokenizerSettings(**tokenizer).tokenize(clean.cleaner.clean(batch, offsets), clean.cleaner, offsets)


def tokens_of(texts, clean=None, **tokenizer):
    return tokenized(texts, clean, **tokenizer)["tokens"].to_pylist()


def fit(batches, tokenizer=None, special_tokens=False, parent=None, partitions=3, **settings):
    """Tokenized batches -> their vocabulary."""
    tokenizer = TokenizerSettings(**tokenizer or {})
    if tokenizer.is_pretrained:
        return tokenizer.own_vocabulary()
    rules = VocabularyRules(VocabularySettings(**settings), special_tokens, parent, tokenizer.trainer)
    rules.check()
    counts = [count_batch(batch, rules.settings.fit_on, partitions) for batch in batches]
    merged = (
        merge_counts(partition, (each.filter(each["_partition"].to_numpy() == partition) for each in counts))
        for partition in range(partitions)
    )
    return build_vocabulary([shortlist(each, rules) for each in merged], rules)


def assert_as_reference(reference, texts, vocabulary, **tokenizer):
    """Ids and offsets equal those of a tokenizer of transformers."""
    expected = reference(texts, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True)
    located = encode(tokenized(texts, UNCHANGED, offsets=True, **tokenizer), vocabulary)
    ids = pa.array(expected["input_ids"], pa.list_(pa.int32()))
    assert located["input_ids"].equals(ids), _first_difference(texts, located["input_ids"], ids)
    offsets = pa.array(expected["offset_mapping"], pa.list_(SPAN))
    if tokenizer["kind"] == "pretrained":
        pairs = zip(texts, expected["offset_mapping"], strict=True)
        offsets = pa.array([_unshifted(reference, *each) for each in pairs], pa.list_(SPAN))
    assert located["offsets"].equals(offsets), _first_difference(texts, located["offsets"], offsets)
    assert encode(tokenized(texts, UNCHANGED, **tokenizer), vocabulary)["input_ids"].equals(located["input_ids"])


def _unshifted(reference, text, offsets):
    """The library's offsets are wrong behind a first character that it drops, so those are taken from the rest."""
    normalizer, rest = reference.backend_tokenizer.normalizer, text
    while normalizer and rest and not normalizer.normalize_str(rest[0]):
        rest = rest[1:]
    if rest == text:
        return offsets
    own = reference(rest, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True)
    return [tuple(place + len(text) - len(rest) for place in span) for span in own["offset_mapping"]]


def _first_difference(texts, *columns):
    rows = zip(texts, *(column.to_pylist() for column in columns), strict=True)
    return ascii(next(row for row in rows if row[1] != row[2]))


def exported(vocabulary, tokenizer, clean):
    """The files with which transformers loads a vocabulary."""
    return tokenizer.export(vocabulary, clean.cleaner.for_serving()).files


def arrange(batch, settings, vocabulary, task="text"):
    """The rows of encoded records, as one batch with the stats."""
    parts = list(TASKS[task](name=task).make_rows(batch, settings, vocabulary))
    return parts[0].with_rows(pa.concat_batches([part.rows for part in parts]))
