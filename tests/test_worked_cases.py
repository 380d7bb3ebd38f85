"""Textbook cases, small enough to work out on paper, from a file to its rows."""

import json

import pytest

from support import RAGGED, build

# harbour 4, boat 3, gull 3, rope 2, and then fog, tide and net once each.
HARBOUR = {"in.txt": "boat harbour\ngull harbour boat\nrope gull\nfog harbour tide gull rope\nharbour net boat\n"}
PIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    "[MASK]",
    "배",
    "##가",
    "##는",
    "항구",
    "##에",
    "있다",
    "어디",
    "?",
    "지금",
]
BERT = {"kind": "pretrained", "source": "vocab.txt"}


def case(name, files, columns, **config):
    return pytest.param(files, {"sequence": RAGGED, **config}, columns, id=name)


def tokens(name, text, expected, **config):
    return case(name, {"in.txt": text}, {"tokens": expected}, output={"tokens": True}, **config)


def record(**fields):
    return {"in.jsonl": json.dumps(fields)}


CASES = [
    case(
        "ranked by count, and a tie goes to the word seen first",
        HARBOUR,
        {"input_ids": [[2, 1], [3, 1, 2], [4, 3], [5, 1, 6, 3, 4], [1, 7, 2]]},
        vocabulary={"oov": "drop"},
    ),
    case(
        "three words, and the rest unknown at 1",
        HARBOUR,
        {"input_ids": [[3, 2], [4, 2, 3], [1, 4], [1, 2, 1, 4, 1], [2, 1, 3]]},
        vocabulary={"max_size": 5},
    ),
    case(
        "a least count, and the unknown id behind the words",
        HARBOUR,
        {"input_ids": [[2, 1], [3, 1, 2], [4, 3], [5, 1, 5, 3, 4], [1, 5, 2]]},
        vocabulary={"min_frequency": 2, "oov": "last"},
    ),
    case(
        "unknown words left out",
        HARBOUR,
        {"input_ids": [[2, 1], [1, 2], [], [1], [1, 2]]},
        vocabulary={"max_size": 3, "oov": "drop"},
    ),
    case(
        "padded behind, to the longest",
        {"in.txt": "a b a\nb\n"},
        {"input_ids": [[2, 3, 2], [3, 0, 0]], "attention_mask": [[1, 1, 1], [1, 0, 0]]},
        sequence={"max_length": "longest"},
    ),
    case(
        "padded in front",
        {"in.txt": "a b a\nb\n"},
        {"input_ids": [[2, 3, 2], [0, 0, 3]], "attention_mask": [[1, 1, 1], [0, 0, 1]]},
        sequence={"max_length": "longest", "padding": "pre"},
    ),
    case(
        "cut in front, and padded with the id past the vocabulary",
        {"in.txt": "a b c\nb\n"},
        {"input_ids": [[2, 4], [2, 5]]},
        sequence={"max_length": 2, "truncating": "pre", "pad_value": "after_vocabulary"},
    ),
    case(
        "fitted on one split, with one-hot vectors on another",
        {"fit.txt": "배 그물 그물\n", "in.txt": "배 안개\n"},
        {"input_ids": [[3, 1]], "one_hot": [[[0, 0, 0, 1], [0, 1, 0, 0]]]},
        input={"splits": {"train": "in.txt", "fit": "fit.txt"}},
        vocabulary={"fit_on": "fit"},
        output={"one_hot": True},
    ),
    tokens("words padded", "배가 떠난다.", [["배가", "떠난다.", "[PAD]"]], sequence={"max_length": 3}),
    tokens(
        "sentences, lowercase, stop words and short words",
        "The Gull sat on a rope. It flew to the Harbour!",
        [["gull", "rope"], ["flew", "harbour"]],
        clean={
            "sentences": "en",
            "lowercase": True,
            "strip_punctuation": True,
            "stopwords": ["the", "sat"],
            "min_token_length": 3,
        },
    ),
    tokens(
        "the built-in stop words",
        "the boat is in the harbour",
        [["boat", "harbour"]],
        clean={"stopwords": "english"},
    ),
    tokens(
        "morphemes with tags",
        "바다가넓다.",
        [["바다/NNG", "가/JKS", "넓/VA", "다/EF", "./SF"]],
        tokenizer={"kind": "morph", "pos_tags": True},
    ),
    tokens(
        "morphemes padded",
        "학교에 갔다",
        [["학교", "에", "갔", "다", "[PAD]"]],
        tokenizer={"kind": "morph"},
        sequence={"max_length": 5},
    ),
    tokens("syllables, with the spaces", "큰 배.", [["큰", " ", "배", "."]], tokenizer={"kind": "syllable"}),
    tokens("jaso, with a mark behind each syllable", "큰 배", [list("ㅋㅡㄴᴥ ㅂㅐᴥ")], tokenizer={"kind": "jaso"}),
    case(
        "a pretrained tokenizer", {"in.txt": "배가 항구에 산다"}, {"input_ids": [[2, 5, 6, 8, 9, 1, 3]]}, tokenizer=BERT
    ),
    case(
        "a pair",
        record(text="배는 어디?", answer="항구에"),
        {"input_ids": [[2, 5, 7, 11, 12, 3, 8, 9, 3]], "token_type_ids": [[0, 0, 0, 0, 0, 0, 1, 1, 1]]},
        input={"text_pair": "answer"},
        tokenizer=BERT,
    ),
    case(
        "a question, with its answer in the second window",
        record(question="어디", context="배는 지금 항구에", answers=[{"text": "항구", "answer_start": 6}]),
        {
            "input_ids": [[2, 11, 3, 5, 7, 13, 3], [2, 11, 3, 13, 8, 9, 3]],
            "start_positions": [0, 4],
            "end_positions": [0, 4],
            "overflow_to_sample_mapping": [0, 0],
        },
        input={"format": "squad"},
        tokenizer=BERT,
        sequence={"max_length": 7, "stride": 1},
    ),
]


@pytest.mark.parametrize(("files", "config", "columns"), CASES)
def test_case(files, config, columns, tmp_path):
    (tmp_path / "vocab.txt").write_text("\n".join(PIECES), "utf-8")
    built = build(tmp_path, files, **config)
    assert {name: built.column(name) for name in columns} == columns
