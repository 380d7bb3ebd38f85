"""Stems, users' words, Kiwi, and morphemes put back into words."""

import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from malmoi.transforms.processes.pool import close_processes
from support import build, need_java
from texts import UNCHANGED, random_texts, tokenized, tokens_of

KIWI = pytest.param("kiwi", marks=pytest.mark.engines)
JAVA = [pytest.param(name, marks=pytest.mark.engines) for name in ("okt", "komoran", "kkma", "hannanum")]


@pytest.fixture
def morph(request):
    if request.param not in ("mecab", "kiwi"):
        need_java()
    yield {"kind": "morph", "analyzer": request.param}
    close_processes()


@pytest.mark.parametrize("morph", ["mecab", KIWI, *JAVA], indirect=True)
def test_stems_are_dictionary_forms_that_point_at_their_letters(morph):
    text = "밥을 먹었고 학교에 갔다"
    if morph["analyzer"] == "okt":
        assert tokens_of([text], stem=True, **morph) == [["밥", "을", "먹다", "학교", "에", "가다"]]
        assert tokens_of(["재밌닼ㅋㅋㅋㅋㅋ"], norm=True, **morph) == [["재밌다", "ㅋㅋㅋ"]]
        with pytest.raises(UserError, match="no offsets"):
            tokenized([text], offsets=True, stem=True, **morph)
        return
    [row] = tokenized([text], offsets=True, stem=True, keep_pos=["VV", "P"], **morph).rows.to_pylist()
    assert row["tokens"] == ["먹다", "가다"]
    assert "하다" in tokens_of(["열심히 공부했다"], stem=True, **morph)[0] or morph["analyzer"] == "hannanum"
    assert [text[start:end] for start, end in row["offsets"]] == ["먹", "갔"]


@pytest.mark.parametrize("morph", ["mecab", KIWI, *JAVA[:2]], indirect=True)
def test_a_users_word_stays_whole(morph, tmp_path):
    files = {
        "a.txt": "나는 눈물의여왕전을 봤다",
        "words.txt": "\ufeff# titles\r\n\r\n눈물의여왕전\tNNP\r\n꿀잼각 NNG\r\n",
    }
    built = build(
        tmp_path,
        files,
        input={"paths": "a.txt"},
        tokenizer=morph | {"user_words": "words.txt"},
        output={"tokens": True},
    )
    assert built.column("tokens")[0][2:4] == ["눈물의여왕전", "을"]
    assert "Sample rows" in (built.path / "report.html").read_text("utf-8")
    (tmp_path / "words.txt").unlink()
    assert Dataset.open(built.path).encoder().tokenize("꿀잼각을 봤다")[0] == "꿀잼각"


def test_words_that_csv_or_a_tag_could_garble():
    words = ["a,b", 'c"d', "바람과 함께", "LG G", "꿀잼/nng"]
    assert tokens_of(['a,b c"d 바람과 함께 LG G 꿀잼'], kind="morph", user_words=words, pos_tags=True) == [
        ["a,b/NNP", 'c"d/NNP', "바람과 함께/NNP", "LG G/NNP", "꿀잼/NNG"]
    ]
    with pytest.raises(UserError, match="a word and a tag"):
        tokens_of(["밥"], kind="morph", user_words=["밥\t명사"])


@pytest.mark.engines
def test_kiwi_gives_its_own_morphemes_and_survives_any_text():
    from kiwipiepy import Kiwi

    texts, settings = (
        ["학교에 갔습니다. 정말 재밌었어요ㅋㅋ", ""],
        {"kind": "morph", "analyzer": "kiwi", "pos_tags": True},
    )
    assert tokens_of(texts, **settings) == [[f"{t.form}/{t.tag}" for t in row] for row in Kiwi().tokenize(texts)]
    texts = random_texts(3, 200)
    for text, spans in zip(texts, tokenized(texts, UNCHANGED, True, **settings)["offsets"].to_pylist(), strict=True):
        assert all(0 <= start < end <= len(text) for start, end in spans)
    close_processes()


@pytest.mark.parametrize(("pos_tags", "expected"), [(True, "학생이 학교에 갔다."), (False, "학생 이 학교에 갔다.")])
def test_decoding_puts_particles_and_endings_back_where_it_can_tell(tmp_path, pos_tags, expected):
    built = build(tmp_path, {"a.txt": "학생이 학교에 갔다."}, tokenizer={"kind": "morph", "pos_tags": pos_tags})
    assert Dataset.open(built.path).encoder().decode(built.column("input_ids")[0]) == expected
