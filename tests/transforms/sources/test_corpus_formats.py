"""CoNLL, aligned files, documents and escaped CSV, in the forms that people save them in."""

import csv
import gzip
import io
import lzma
import random

import pytest

from malmoi.transforms.errors import UserError

SENTENCES = [[("#", "O"), ("서울", "B-LC"), ("$", "O")], [("#날씨", "O"), ("비", "O"), ("#", "O")], [(";", "O")]]
SAVED = {
    "plain": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "no last line end": str.rstrip,
    "empty lines at the end": lambda text: text + "\n\n",
}


def conll(separator="\t", above="", between="\n"):
    return between.join(above + "".join(f"{word}{separator}{tag}\n" for word, tag in each) for each in SENTENCES)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize(
    "text",
    [
        conll(),
        conll(" "),
        conll("   "),
        conll(between="\n\n \n"),
        conll(between="\t\n"),
        conll(above="# sent_id = 1\n## dev_0\t<서울:LC> 문장\n"),
        conll(" ", above="# a comment\n"),
        "-DOCSTART- O\n\n" + conll(" "),
        "Word\tTag\n" + conll(),
    ],
    ids=range(9),
)
def test_conll(read, text, saved):
    found = read({"a.CONLL": SAVED[saved](text)}, chunk_bytes=32, keep="tags")
    assert found["text"] == [" ".join(word for word, _ in each) for each in SENTENCES]
    assert (found["keep:tags"], found.rejects) == ([[tag for _, tag in each] for each in SENTENCES], [])


def test_conll_of_characters_and_a_broken_sentence(read):
    found = read({"a.conll": "비\tO\n \tO\n옴\tO\n\n눈\n옴\tO\n\n끝\tO\n"}, join="")
    assert (found["text"], found.lines) == (["비 옴", "끝"], [1, 8])
    assert found.rejects == [(5, "its line '눈' has 1 cells where the file has 2 columns", "눈\n옴\tO")]


def test_conllu_has_words_and_no_ranges_or_empty_nodes(read):
    rows = [("1-2", "don't"), ("1", "do"), ("2", "n't"), ("2.1", "go"), ("3", "#"), ("4", "New York")]
    text = "# newdoc\n# text = x\n" + "".join("\t".join([*row, "_", "X", *"______"]) + "\n" for row in rows)
    found = read({"a.conllu": text}, keep="upos")
    assert (found["text"], found["keep:upos"]) == (["do n't # New York"], [["X"] * 4])
    with pytest.raises(UserError, match="has no column 'pos'; it has id, form"):
        read({"a.conllu": text}, keep="pos")


@pytest.mark.parametrize("saved", SAVED)
def test_aligned_files_keep_their_blank_lines(read, saved):
    files = {"a.KO": SAVED[saved]("비\n\n\n눈\u2028보라\n"), "a.en.gz": gzip.compress(b"rain\nfog\n\nsnow\n")}
    found = read(files, format="aligned", text="ko", text_pair="en")
    assert (found["text"], found["pair_text"]) == (["비", "", "", "눈\u2028보라"], ["rain", "fog", "", "snow"])
    assert (found.lines, found.warnings) == ([1, 2, 3, 4], [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.ko": "비\n눈\n", "a.en": "rain\n"}, r"a.ko, line 2: \S*a.en has ended"),
        ({"a.ko": "비\n", "b.en": "rain\n"}, "needs a partner"),
        ({"a.kor": "비\n", "a.en": "rain\n"}, "no file with the suffix 'ko'.* en, kor"),
    ],
)
def test_aligned_files_that_do_not_fit(read, files, message):
    with pytest.raises(UserError, match=message):
        read(files, format="aligned", text="ko")


def test_documents(read):
    files = {"neg/1.txt": "\ufeff별로\r\n\r\n였다\r\n", "neg/2.txt": "", "pos/1.txt.xz": lzma.compress("좋다".encode())}
    found = read(files, format="document", label="$folder")
    assert (found["text"], found["label"]) == (["별로\n\n였다", "", "좋다"], ["neg", "neg", "pos"])


@pytest.mark.parametrize("seed", range(20))
def test_escaped_csv_is_read_as_python_wrote_it(read, seed):
    draw, text = random.Random(seed), io.StringIO()
    rows = [["가" + "".join(draw.choices('가 a,"\\\n', k=draw.randrange(8))) for _ in "ab"] for _ in range(30)]
    csv.writer(text, escapechar="\\", doublequote=False, quoting=seed % 2).writerows([["text", "b"], *rows])
    found = read({"a.csv": text.getvalue()}, chunk_bytes=40, escape="\\", keep="b")
    assert (list(map(list, zip(found["text"], found["keep:b"], strict=True))), found.rejects) == (rows, [])


def test_an_escaped_quote_without_the_setting_names_it(read):
    assert "input.escape" in read({"a.csv": 'id,text\n1,"그가 \\"좋다\\" 했다"\n'}).rejects[0][1]


@pytest.mark.parametrize("pattern", ["[라벨]날씨/*.txt", "[라벨]*/[ab].txt", "**/[라벨]날씨/a.txt", "[라벨]날씨"])
def test_brackets_that_a_folder_really_has(read, pattern):
    assert read({"[라벨]날씨/a.txt": "맑다", "라날씨/a.txt": "흐리다"}, paths=pattern)["text"] == ["맑다"]
