"""HTML, lengths, the share of Hangul, and the quality rules."""

import json
import random

import pytest

from malmoi.transforms.cleaning.quality_rules import LANGUAGES, broken_rule
from malmoi.transforms.errors import UserError
from support import RAGGED, ROOT, build
from texts import tokenized, tokens_of


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ('<p class="a>b">비가 <B>온</B>다</p><p>눈<br/>해</p>', "비가 온다 눈 해"),
        ("&lt;b&gt; &amp;amp; &#54620;&#xAE00; a&nbsp;b R&D &nosuch;", "<b> &amp; 한글 a b R&D &nosuch;"),
        ("가<script>if (a<b) x()</script><style>p {}</style><!-- <p>숨김 -->나", "가나"),
        ("<신과함께> 1 < 2 > 0 <a@b.kr> <td>가</td><td>나</td>", "<신과함께> 1 < 2 > 0 <a@b.kr> 가 나"),
        ("<script>" * 20_000 + "<!--" * 20_000 + "끝", "<!--" * 20_000 + "끝"),
        ("<The Host> List<String> a<b 또는 c>d <img alt=그림 title='해'>", "<The Host> List<String> a<b 또는 c>d"),
    ],
    ids=range(6),
)
def test_strip_html(html, text):
    assert tokens_of([html], {"strip_html": True}) == [text.split()]


def test_offsets_pass_through_html_sentences_and_masking():
    text = "<p>첫 &amp; 문장이다.</p> <b>번호</b>는 010-1234-5678 이다."
    rows = tokenized([text], {"strip_html": True, "sentences": "ko", "mask": ["phone"]}, offsets=True).rows.to_pylist()
    assert [[text[slice(*span)] for span in row["offsets"]] for row in rows] == [
        ["첫", "&amp;", "문장이다."],
        ["번호</b>는", "010-1234-5678", "이다."],
    ]


def test_each_filter_counts_under_its_name(tmp_path):
    files = {"a.txt": "비\n비가 온다\n" + "긴" * 11 + "\nrain 온다\n123 456\nㅋㅋ ok 비\n"}
    built = build(
        tmp_path,
        files,
        clean={"min_chars": 2, "max_chars": 10, "min_hangul_rate": 0.6},
        output={"tokens": True},
        sequence=RAGGED,
    )
    assert built.column("tokens") == [["비가", "온다"], ["ㅋㅋ", "ok", "비"]]
    assert built.counts()["filtered"] == {"min_chars": 1, "max_chars": 1, "min_hangul_rate": 2}


def prose(language):
    lines = (ROOT / f"run_configs/sample/{language}.txt").read_text("utf-8").split("\n")
    return "\n".join(" ".join(lines[start : start + 3]).strip() for start in range(0, len(lines) - 3, 3))


def shuffled_lines(text, words, end):
    pool = random.Random(0).sample(text.split(), len(text.split()))
    return "\n".join(" ".join(pool[start : start + words]).rstrip(".!?") + end for start in range(0, len(pool), words))


@pytest.mark.parametrize(("language", "name"), [("en", "english"), ("ko", "korean")])
@pytest.mark.parametrize(
    ("spoil", "rule"),
    [
        (lambda text: text, None),
        (lambda text: text[:60], "words_too_low"),
        (lambda text: "", "words_too_low"),
        (lambda text: text + " 1234" * 200, "words_with_letters_too_low"),
        (lambda text: "- " + text.replace("\n", "\n- "), "bullet_lines_too_high"),
        (lambda text: shuffled_lines(text, 30, ""), "punctuated_lines_too_low"),
        (lambda text: text + "\n" + text, "repeated_lines_too_high"),
        (lambda text: text + " buy now" * 80 + ".", "top_2_gram_too_high"),
        (lambda text: text + " " + text[: len(text) * 2 // 3].replace("\n", " ") + ".", "repeated_5_grams_too_high"),
    ],
    ids=range(9),
)
def test_quality_rules(language, name, spoil, rule):
    assert broken_rule(spoil(prose(name)), LANGUAGES[language]) == rule


def test_each_rule_counts_what_it_drops_and_the_report_shows_it(tmp_path):
    good = prose("korean")
    files = {"a.jsonl": "\n".join(json.dumps({"text": text}) for text in (good, "짧은 글", "", f"{good}\n{good}"))}
    built = build(tmp_path, files, clean={"quality": "ko"})
    assert built.counts()["filtered"] == {"quality": 3}
    assert built.counts()["quality"] == {"words_too_low": 2, "repeated_lines_too_high": 1}
    report = (built.path / "report.html").read_text("utf-8")
    assert "· repeated_lines_too_high" in report and "짧은 글" in report


@pytest.mark.parametrize(
    "clean",
    [
        {"decontaminate": 3},
        {"min_chars": 5, "max_chars": 2},
        {"quality": "fr"},
        {"mask": ["name"]},
        {"near_duplicates": True},
    ],
)
def test_refused_before_any_work(tmp_path, clean):
    with pytest.raises(UserError, match="clean"):
        build(tmp_path, {"a.txt": "비"}, clean=clean)
    assert not (tmp_path / "datasets").exists()
