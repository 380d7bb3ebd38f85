import random
import re

import pytest

from malmoi.pipeline import load_config
from malmoi.transforms.errors import UserError
from support import RAGGED, build
from texts import random_texts, tokenized, tokens_of

RULES = [
    ("[^가-힣a-z ]", ""),
    (r"(\w)\1+", r"\1"),
    (r"(?P<letter>[a-m])([가-힣])?", r" \g<letter>\t\2 "),
    (r"\s+", " "),
    (r"\b", " "),
    ("[n-z]", " "),
]


@pytest.mark.parametrize("seed", range(8))
def test_replace_is_re_sub_and_offsets_follow_the_characters(seed):
    rules = random.Random(seed).sample(RULES, 3)
    texts = [text.replace("\x1f", " ") for text in random_texts(seed, 200)]
    batch = tokenized(texts, {"normalize": "none", "replace": rules}, offsets=True, kind="syllable")
    for text, row in zip(texts, batch.rows.to_pylist(), strict=True):
        expected = text
        for rule in rules:
            expected = re.sub(*rule, expected)
        assert "".join(row["tokens"]) == expected
        found = [(token, text[slice(*span)]) for token, span in zip(row["tokens"], row["offsets"], strict=True)]
        assert all(token == original for token, original in found if not token.isspace())


def test_offsets_pass_through_sentences_normalizing_and_replacing():
    text = "첫 문장이다. ﬁne \u1112\u1161\u11ab글 100원 http://a.b/c 끝"
    rules = [[r"http\S+", "URL"], [r"(\d+)(원)", r"\1 \2"]]
    row = tokenized([text], {"sentences": "ko", "normalize": "NFKC", "replace": rules}, offsets=True).rows.to_pylist()[
        1
    ]
    assert row["tokens"] == ["fine", "한글", "100", "원", "URL", "끝"]
    assert [text[slice(*span)] for span in row["offsets"]] == [
        "ﬁne",
        "\u1112\u1161\u11ab글",
        "100",
        "원",
        "http://a.b/c",
        "끝",
    ]


def test_given_tokens_are_replaced_one_by_one(tmp_path):
    files = {"a.jsonl": '{"text": ["비!", "x", "온다"]}'}
    built = build(tmp_path, files, clean={"replace": [["[^가-힣]", ""]]}, output={"tokens": True}, sequence=RAGGED)
    assert built.column("tokens") == [["비", "온다"]]


@pytest.mark.parametrize("rules", [[["(", ""]], [["a", r"\1"]], ["a", "b"], [["a"]]])
def test_a_wrong_rule_is_refused_before_any_work(rules):
    with pytest.raises(UserError, match=r"clean\.replace"):
        load_config({"input": {"paths": "a"}, "clean": {"replace": rules}})


def test_min_tokens_counts_after_stop_words_and_in_each_text(tmp_path):
    files = {"a.csv": "text,b\n비 온다,눈 온다\n그 비,눈 온다\n비 온다,눈\n"}
    built = build(tmp_path, files, input={"text_pair": "b"}, clean={"min_tokens": 2, "stopwords": ["그"]})
    assert (built.counts()["rows"], built.counts()["filtered"]) == (1, {"min_tokens": 2})


@pytest.mark.parametrize(
    "sentences",
    [
        ["2021. 3. 15. 법을 고쳤다.", "다음이다."],
        ["1. 서론이다.", "2. 본론이다.", "가. 첫째다.", "II. 둘째다."],
        ["J. K. 롤링이 썼다.", "좋다."],
        ['화면은 27" 크기다.', '새것은 32" 크기다.'],
        ['그는 "간다. 10"이라고 말했다.', '그는 "온다."라고 말했다.', "왜? 라고 물었다.", "끝이다."],
    ],
)
def test_korean_sentences(sentences):
    assert list(map(" ".join, tokens_of([" ".join(sentences)], {"sentences": "ko"}))) == sentences
