"""Answer positions and their audit."""

import re

import numpy as np
import pyarrow as pa
import pytest

from malmoi.transforms.core import Batch
from malmoi.transforms.core.arrays import SPAN
from malmoi.transforms.sequences.settings import SequenceSettings
from malmoi.transforms.vocabulary.vocabulary import SpecialTokens, Template, Vocabulary
from texts import arrange

PAIR = Template(special_tokens=[[(1, 0)], [(2, 0)], [(2, 1)]], type_ids=[0, 1])
VOCABULARY = Vocabulary(
    pa.array(["[PAD]", "[CLS]", "[SEP]", "word"]), np.zeros(4), SpecialTokens(templates=[Template.bare(1), PAIR])
)
AUDIT = (
    "answers.exact",
    "answers.inside_token",
    "answers.in_no_window",
    "answers.unanswerable",
    "answers.questions_cut",
)


def label(cases, question=1, copies=1, **settings):
    """Cases are (context, answer). Tokens are runs of letters, each there `copies` times as a syllable's jaso are."""
    spans = [[word.span() for word in re.finditer(r"\w+", context) for _ in range(copies)] for context, _ in cases]
    starts = [context.index(answer) if answer else -1 for context, answer in cases]
    batch = Batch(
        pa.record_batch(
            {
                "input_ids": [[3] * question] * len(cases),
                "offsets": pa.array([[(0, 1)] * question] * len(cases), pa.list_(SPAN)),
                "pair_input_ids": pa.array([[3] * len(row) for row in spans], pa.list_(pa.int32())),
                "pair_offsets": pa.array(spans, pa.list_(SPAN)),
                "example_id": [""] * len(cases),
                "_answer_start": starts,
                "_answer_end": [start + len(answer) for start, (_, answer) in zip(starts, cases, strict=True)],
            }
        )
    )
    rows = arrange(
        batch,
        SequenceSettings(**{"overflow": "window", "pair_truncation": "only_second"} | settings),
        VOCABULARY,
        "question_answering",
    )
    counts = rows.stats.counts["train"]
    positions = zip(rows["start_positions"].to_pylist(), rows["end_positions"].to_pylist(), strict=True)
    return list(positions), {name: counts[name] for name in AUDIT if counts[name]}


CASES = [
    ("...", "..", (0, 0), "answers.in_no_window"),
    ("aa bb cc", "bb cc", (4, 5), "answers.exact"),
    ("aa bb cc", "aa", (3, 3), "answers.exact"),
    ("수도는 서울이다", "서울", (4, 4), "answers.inside_token"),
    ("aa (bb) cc", "(bb)", (4, 4), "answers.inside_token"),
    ("(aa)", "(aa)", (3, 3), "answers.inside_token"),
    ("aa % cc", "%", (0, 0), "answers.in_no_window"),
    ("aa bb", "", (0, 0), "answers.unanswerable"),
    ("", "", (0, 0), "answers.unanswerable"),
]


@pytest.mark.parametrize(("context", "answer", "positions", "verdict"), CASES)
def test_only_tokens_that_the_answer_touches_are_labelled(context, answer, positions, verdict):
    assert label([(context, answer)]) == ([positions], {verdict: 1})


def test_neighbours_in_a_batch_do_not_matter():
    for seed in range(20):
        cases = [CASES[index] for index in np.random.default_rng(seed).permutation(len(CASES))]
        assert label([case[:2] for case in cases])[0] == [case[2] for case in cases]


def test_tokens_that_share_a_character_are_labelled_together():
    assert label([("가 나 다", "나")], copies=3) == ([(6, 8)], {"answers.exact": 1})


def test_an_answer_across_two_windows_is_in_neither():
    assert label([("a b c d", "b c")], max_length=6) == ([(0, 0), (0, 0)], {"answers.in_no_window": 1})
    assert label([("a b c d", "b c")], max_length=6, stride=1) == ([(0, 0), (3, 4), (0, 0)], {"answers.exact": 1})


@pytest.mark.parametrize("overflow", ["window", "truncate"])
def test_a_long_question_is_cut_and_counted(overflow):
    result = label([("a b", "b")], question=9, max_question_length=2, overflow=overflow)
    assert result == ([(5, 5)], {"answers.exact": 1, "answers.questions_cut": 1})


def test_a_cut_context_is_no_cut_question():
    assert label([("a b c", "c")], max_length=6, overflow="truncate") == ([(0, 0)], {"answers.in_no_window": 1})


def test_a_rejected_record_is_not_audited():
    assert label([("a b c", "c"), ("a", "")], question=4, max_length=6, overflow="truncate") == ([], {})
