"""Pairs, truncation and windows, against the tokenizers library."""

from itertools import pairwise, product

import numpy as np
import pyarrow as pa
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from malmoi.transforms.core import Batch
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences.fitting import fit
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.tokenizers.tokenizer import TokenizerSettings
from texts import arrange

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
TOKENS = [*SPECIALS, *(f"w{number}" for number in range(100))]
TEMPLATES = {
    "bert": processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2)),
    "roberta": processors.RobertaProcessing(("[SEP]", 3), ("[CLS]", 2)),
    "xlnet": processors.TemplateProcessing(
        single="$A [SEP] [CLS]:2", pair="$A [SEP] $B:1 [SEP]:1 [CLS]:2", special_tokens=[("[CLS]", 2), ("[SEP]", 3)]
    ),
}
DIRECTIONS = {"post": "right", "pre": "left"}
RULES = ["longest_first", "only_first", "only_second"]


def tokenizer_with(template, folder):
    library = Tokenizer(models.WordLevel({token: index for index, token in enumerate(TOKENS)}, "[UNK]"))
    library.pre_tokenizer, library.post_processor = pre_tokenizers.WhitespaceSplit(), TEMPLATES[template]
    library.add_special_tokens(SPECIALS)
    library.save(str(folder / "tokenizer.json"))
    settings = TokenizerSettings(kind="pretrained", source=str(folder / "tokenizer.json"))
    return library, settings.own_vocabulary()


def texts_of(sizes):
    """No id appears twice in a record, so a token out of place shows."""
    return [list(range(start, start + size)) for start, size in zip((4, 54), sizes, strict=False)]


def batch_of(records):
    columns = zip(("input_ids", "pair_input_ids"), zip(*map(texts_of, records), strict=True), strict=False)
    return Batch(pa.record_batch({name: pa.array(ids, pa.list_(pa.int32())) for name, ids in columns}))


def rows_by_record(rows, count):
    grouped = [[] for _ in range(count)]
    for row in rows.rows.to_pylist():
        grouped[row["_record"]].append(row)
    return grouped


def encode_with(library, sizes):
    return library.encode(*(" ".join(TOKENS[index] for index in ids) for ids in texts_of(sizes)))


@pytest.mark.parametrize(("template", "rule", "side"), list(product(TEMPLATES, RULES, ["post", "pre"])))
def test_pairs_are_cut_or_refused_as_the_library_does(tmp_path, template, rule, side):
    library, vocabulary = tokenizer_with(template, tmp_path)
    records = list(product(range(13), repeat=2))
    for length in (6, 11, 12):
        settings = SequenceSettings(max_length=length, pair_truncation=rule, truncating=side)
        library.enable_truncation(length, strategy=rule, direction=DIRECTIONS[side])
        arranged = arrange(batch_of(records), settings, vocabulary)
        grouped = rows_by_record(arranged, len(records))
        for sizes, rows in zip(records, grouped, strict=True):
            try:
                encoding = encode_with(library, sizes)
                expected = [(encoding.ids, encoding.type_ids)]
            except Exception as error:
                assert "too short" in str(error)
                expected = []
            assert [(row["input_ids"], row["token_type_ids"]) for row in rows] == expected, (length, sizes)
        assert len(arranged.rejects) == arranged.stats.counts["train"]["records_rejected"] == grouped.count([])
        assert arranged.stats.counts["train"]["records_kept"] == len(arranged)


@pytest.mark.parametrize(("template", "rule", "side"), list(product(TEMPLATES, [None, *RULES], ["post", "pre"])))
def test_windows_equal_the_librarys(tmp_path, template, rule, side):
    library, vocabulary = tokenizer_with(template, tmp_path)
    random = np.random.default_rng(0)
    for _ in range(8):
        space, stride = int(random.integers(10, 20)), int(random.integers(0, 5))
        length = space + library.num_special_tokens_to_add(bool(rule))
        # The text that every window repeats leaves space to move on; the library panics otherwise.
        most = {None: [40], "longest_first": [40, 40], "only_first": [40, 6], "only_second": [6, 40]}[rule]
        records = random.integers(0, most, (25, len(most))).tolist()
        strategy = rule or "longest_first"
        settings = SequenceSettings(
            max_length=length, overflow="window", stride=stride, pair_truncation=strategy, truncating=side
        )
        library.enable_truncation(length, stride=stride, strategy=strategy, direction=DIRECTIONS[side])
        grouped = rows_by_record(arrange(batch_of(records), settings, vocabulary), len(records))
        for record, (sizes, rows) in enumerate(zip(records, grouped, strict=True)):
            first = encode_with(library, sizes)
            assert [row["input_ids"] for row in rows] == [each.ids for each in (first, *first.overflowing)], sizes
            assert rows[0]["token_type_ids"] == first.type_ids
            assert {row["overflow_to_sample_mapping"] for row in rows} == {record}


@pytest.mark.parametrize("side", ["post", "pre"])
def test_windows_cover_each_token_and_share_exactly_the_stride(side):
    random = np.random.default_rng(1)
    for _ in range(60):
        length = int(random.integers(5, 30))
        stride, sizes = int(random.integers(0, length - 4)), random.integers(0, 90, (2, 12))
        settings = SequenceSettings(
            max_length=length, overflow="window", stride=stride, pair_truncation="only_second", truncating=side
        )
        fitted = fit(sizes, settings, specials=3)
        rows = fitted.windows(0, fitted.row_counts.sum())
        assert not fitted.unfit.any() and rows.lengths.sum(axis=0).max() <= length - 3
        assert fitted.count_tokens(3).tolist() == np.bincount(rows.records, rows.lengths.sum(axis=0) + 3).tolist()
        first, last = np.sort(random.integers(0, np.maximum(sizes[1], 1), (2, 12)), axis=0)
        inside = (rows.starts[1] <= first[rows.records]) & (last[rows.records] < rows.starts[1] + rows.lengths[1])
        assert (fitted.holds(1, first, last) == (np.bincount(rows.records, inside) > 0))[sizes[1] > 0].all()
        for record, size in enumerate(sizes[1]):
            starts, lengths = rows.starts[1, rows.records == record], rows.lengths[1, rows.records == record]
            windows = [set(range(start, start + count)) for start, count in zip(starts, lengths, strict=True)]
            assert set().union(*windows) == set(range(size))
            assert all(len(one & other) == stride and other - one for one, other in pairwise(windows))


def test_a_repeated_text_is_cut_only_when_it_blocks_the_window():
    settings = SequenceSettings(
        max_length=13, overflow="window", stride=2, pair_truncation="only_second", max_question_length=4
    )
    fitted = fit(np.array([[7, 8, 9, 30], [4, 4, 1, 0]]), settings, specials=3)
    assert fitted.windows(0, 5).records.tolist() == [0, 0, 1, 2, 3]
    assert fitted.windows(0, 5).lengths.tolist() == [[7, 7, 4, 9, 4], [3, 3, 4, 1, 0]]
    assert fitted.truncated.tolist() == [False, True, False, True]


def test_a_pair_that_cannot_fit_is_rejected_with_the_reason(tmp_path):
    settings = SequenceSettings(max_length=9, overflow="window", stride=3)
    rows = arrange(batch_of([(1, 9), (4, 4)]), settings, tokenizer_with("bert", tmp_path)[1])
    assert set(rows["_record"].to_pylist()) == {0}
    [reject] = rows.rejects.to_pylist()
    assert "4 and 4 tokens" in reject["reason"] and "stride: 3" in reject["reason"]
    assert reject["raw"] == "w0 w1 w2 w3\tw50 w51 w52 w53"


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"max_length": 4}, "max_length is 4"), ({"max_length": 8, "overflow": "window", "stride": 4}, "stride is 4")],
)
def test_settings_that_no_record_could_fit_are_refused(settings, named):
    with pytest.raises(UserError, match=named):
        fit(np.ones((2, 1), int), SequenceSettings(**settings), specials=3)


@pytest.mark.parametrize("overflow", ["truncate", "window", "pack"])
def test_an_empty_batch_has_the_columns_of_a_full_one(tmp_path, overflow):
    batch, vocabulary = batch_of([(2, 3)]), tokenizer_with("bert", tmp_path)[1]
    settings = SequenceSettings(overflow=overflow)
    assert (
        arrange(batch.with_rows(batch.rows[:0]), settings, vocabulary).rows.schema
        == arrange(batch, settings, vocabulary).rows.schema
    )
