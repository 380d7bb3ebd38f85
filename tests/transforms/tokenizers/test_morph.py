import json
import re
import subprocess
import sys
from collections import Counter

import jpype
import mecab_ko
import psutil
import pytest

from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.processes.pool import close_processes
from support import build, need_java
from texts import BMP, FULL_CORPUS, UNCHANGED, kowiki, random_texts, tokenized, tokens_of

SPACES = re.compile(r"[\x00-\x1f\x7f-\x9f\s]")
BLANK = ["", " ", "\n \n", "\0", "\u3000\u00a0"]
TRAPS = ["사과\0배", "밥\n \n국", "좋다😀좋다 👍🏽", "인구는 90명/km2으로 늘었다", "a+b / c", "갔다ㄱ했다"]
RUNS = [letters * 150 + " 끝" for letters in ["ㅋ", "ㄱ", "ㅋㅠ", "가", "a", "1", ".", "😀", "漢"]]
# In a process of its own, since a JVM would take over this one's signals.
KONLPY = """
import json, sys
from konlpy import tag
tagger = getattr(tag, sys.argv[1].capitalize())()
with open(sys.argv[2], "w") as file:
    json.dump([tagger.pos(text) for text in json.load(sys.stdin)], file)
"""


def letters(text):
    return SPACES.sub("", text)


def non_syllables(text):
    return Counter(re.sub("[가-힣]", "", letters(text)))


@pytest.fixture(scope="module", params=["okt", "komoran", "kkma", "hannanum"])
def java_analyzer(request):
    need_java()
    yield {"kind": "morph", "analyzer": request.param, "pos_tags": True}
    close_processes()


def test_mecab_gives_what_mecab_ko_gives():
    texts, tagger = [SPACES.sub(" ", line) for line in kowiki()[::50]], mecab_ko.Tagger()
    nodes = [[line.split("\t") for line in tagger.parse(text).split("\n")[:-2]] for text in texts]
    assert tokens_of(texts, UNCHANGED, kind="morph") == [[form for form, _ in row] for row in nodes]
    tagged = [[f"{form}/{features.split(',')[0]}" for form, features in row] for row in nodes]
    assert tokens_of(texts, UNCHANGED, kind="morph", pos_tags=True) == tagged


@pytest.mark.parametrize("pos_tags", [False, True])
def test_mecab_loses_nothing_and_its_offsets_are_exact(pos_tags):
    texts = [*BLANK, *TRAPS, *RUNS, "".join(BMP), "ㅋ" * 30_000, "긴 글 " * 10_000, *random_texts(10)]
    batch = tokenized(texts, UNCHANGED, offsets=True, kind="morph", pos_tags=pos_tags)
    for text, tokens, offsets in zip(texts, batch["tokens"].to_pylist(), batch["offsets"].to_pylist(), strict=True):
        forms = [token.rpartition("/")[0] for token in tokens] if pos_tags else tokens
        assert "".join(forms) == letters(text)
        assert [text[start:end] for start, end in offsets] == forms


def test_keep_pos_takes_tag_prefixes_and_stop_words_see_forms():
    text = ["고양이가 생선을 먹었다 /"]
    assert tokens_of(text, kind="morph", keep_pos=["NN", "VV"]) == [["고양이", "생선", "먹"]]
    assert tokens_of(text, {"stopwords": ["생선"]}, kind="morph", keep_pos="N", pos_tags=True) == [["고양이/NNG"]]
    assert tokens_of([""], kind="morph", keep_pos="N") == [[]]


@pytest.mark.engines
def test_java_analyzers_give_what_konlpy_gives_wherever_it_loses_nothing(java_analyzer, tmp_path):
    texts = [SPACES.sub(" ", line) for line in kowiki()[:: 100 if FULL_CORPUS else 1000] if len(line) < 300]
    command = [sys.executable, "-c", KONLPY, java_analyzer["analyzer"], tmp_path / "konlpy.json"]
    subprocess.run(command, input=json.dumps(texts).encode(), check=True, capture_output=True, timeout=600)
    expected = json.loads((tmp_path / "konlpy.json").read_text())
    equal = 0
    for text, tokens, morphemes in zip(texts, tokens_of(texts, UNCHANGED, **java_analyzer), expected, strict=True):
        spelt = letters("".join(form for form, _ in morphemes))
        if len(spelt) >= len(letters(text)) and non_syllables(text) <= non_syllables(spelt):
            assert tokens == [f"{form}/{tag}" for form, tag in morphemes]
            equal += 1
    assert equal >= 0.9 * len(texts)


@pytest.mark.engines
def test_java_analyzers_lose_nothing(java_analyzer):
    characters = BMP[:: 1 if FULL_CORPUS else 150]
    every = [" ".join(f"밥{each}국" for each in characters[at : at + 8]) for at in range(0, len(characters), 8)]
    texts = [*BLANK, *TRAPS, *RUNS, *every, *random_texts(11, 40)]
    batch = tokenized(texts, UNCHANGED, offsets=True, **java_analyzer)
    for text, tokens, offsets in zip(texts, batch["tokens"].to_pylist(), batch["offsets"].to_pylist(), strict=True):
        spelt = letters("".join(token.rpartition("/")[0] for token in tokens))
        assert len(spelt) >= len(letters(text)) and non_syllables(text) <= non_syllables(spelt), ascii(text)
        assert bool(tokens) == bool(letters(text))
        assert len(offsets) == len(tokens) and all(0 <= start < end <= len(text) for start, end in offsets)


@pytest.mark.engines
def test_restored_stems_point_at_the_letters_they_came_from(java_analyzer):
    text = "어제  학교에 갔다 왔고, 책을 샀다"
    batch = tokenized([text], offsets=True, **java_analyzer)
    forms = [token.rpartition("/")[0] for token in batch["tokens"][0].as_py()]
    sources = [text[start:end] for start, end in batch["offsets"][0].as_py()]
    assert set("".join(sources)) >= set(letters(text))
    for form, source in zip(forms, sources, strict=True):
        assert source == form or (form[0] in "가오사았었아" and source in "갔다|왔고|샀다"), (forms, sources)


def test_without_java_the_message_names_the_cure(monkeypatch, tmp_path):
    def find_none():
        raise jpype.JVMNotFoundException("none")

    monkeypatch.setattr(jpype, "getDefaultJVMPath", find_none)
    with pytest.raises(UserError, match=r"okt needs Java.*mecab"):
        build(tmp_path, {"a.txt": "밥"}, tokenizer={"kind": "morph", "analyzer": "okt"})


def test_a_dead_analyzer_is_an_error_and_not_a_hang():
    close_processes()
    tokens_of(["밥"], kind="morph")
    [analyzer] = [child for child in psutil.Process().children() if "child.py" in " ".join(child.cmdline())]
    analyzer.kill()
    with pytest.raises(MalmoiError, match="mecab process died"):
        tokens_of(["밥"], kind="morph")
    assert tokens_of(["밥"], kind="morph") == [["밥"]]
