import pytest

from malmoi.transforms.errors import UserError

SAVED = {
    "bom and crlf": "\ufeffid,text\r\n007,맑은 날\r\n8,NA\r\n",
    "macintosh": "id,text\r007,맑은 날\r8,NA\r",
    "cr cr lf": 'id,text\r\r\n007,"맑은 날"\r\r\n8,NA\r\r\n',
    "sep line": "sep=;\nid;text\n007;맑은 날\n8;NA",
    "titles": '"Notes, spring",\n,\n\nid,text\n007,맑은 날\n,\n8,NA\n',
    "blank lines first": "\n" * 70_000 + "id,text\n007,맑은 날\n8,NA\n",
    "spelling and order": " TEXT |Id\n맑은 날|007\nNA|8\n",
    "spaces after commas": 'id, text\n007, "맑은 날"\n8, NA\n',
    "unnamed columns": ",id,text,,\n0,007,맑은 날,,\n1,8,NA\n",
    "trailing delimiter": "id,text\n007,맑은 날,\n8,NA,\n",
    "all quoted": '"id"\t"text"\n"007"\t"맑은 날"\n"8"\t"NA"\n',
}


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("form", SAVED)
def test_as_people_save_them(read, form, name):
    reading = read({name: SAVED[form]}, keep="id")
    assert (reading["text"], reading["keep:id"]) == (["맑은 날", "NA"], ["007", "8"])
    assert reading.rejects == reading.warnings == []


def test_each_file_has_its_own_order(read):
    reading = read({"a.csv": "text,label\n하나,x\n", "b.tsv": "Label\tText\ny\t둘\n"}, label="label")
    assert (reading["text"], reading["label"]) == (["하나", "둘"], ["x", "y"])


@pytest.mark.parametrize("top", ["", "ID;Text\n"])
def test_named_columns(read, top):
    assert read({"a.csv": top + "1;비, 눈\n2;\n"}, columns=["id", "text"])["text"] == ["비, 눈", ""]


def test_in_one_column_a_comma_is_text(read):
    assert read({"a.csv": 'text\n비, 눈\n"a ""b"""\n'})["text"] == ["비, 눈", 'a "b"']


def test_a_lone_cr_is_text(read):
    assert read({"a.csv": 'id,text\n"1",비\r눈\n'})["text"] == ["비\r눈"]


def test_odd_rows_are_rejected_with_line_and_reason(read):
    reading = read({"a.csv": 'id,text\n1,"open\n2,fine\n3\n4,a,b\n\ufeff"id","text"\n5,"a\nb"\n"id","text"\n'})
    assert reading["text"] == ["fine", "a\nb"]
    assert [(line, reason.split(";")[0]) for line, reason, _ in reading.rejects] == [
        (2, "a quote never closes, or text follows the closing quote"),
        (4, "has 1 cell where the table has 2 columns"),
        (5, "has 3 cells where the table has 2 columns"),
        (6, "repeats the header"),
        (9, "repeats the header"),
    ]
    assert reading.rejects[0][2] == '1,"open'


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("a.csv", 'id,text\n1,"wide\n2,narrow\n3,5 inches"\n', "stray quote"),
        ("a.tsv", 'id\ttext\n1\tplain\n2\tplain\n3\t"a ""b"" c"\n', "input.quoting"),
        ("a.tsv", 'id\ttext\n1\tplain\n2\t"two\nlines"\n', "input.quoting"),
        ("a.csv", "id,kind,body\n1,photo,cat\n2,text,hello\n3,photo,dog\n", "header on line 3"),
        ("a.csv", "id,text\n", "no records"),
        ("a.txt", "id\ttext\n1\t비\n2\t눈\n", "input.format to tsv"),
        ("a.txt", 'id,text\n1,"비, 눈"\n2,"안개, 해"\n', "input.format to csv"),
        ("a.txt", '{"text": "비"}\n', "JSON"),
        ("a.txt", "비\r눈\r", "CR alone"),
    ],
)
def test_doubtful_files_draw_a_warning(read, name, text, warning):
    [message] = read({name: text}).warnings
    assert warning in message


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("a.csv", 'id,text\n1,"Well, yes.\nThen, no.\nLater, maybe."\n', {}),
        ("a.tsv", 'id\ttext\n1\t"a ""b"" c"\n', {"quoting": False}),
        ("a.tsv", 'id\ttext\n1\t"Go," he said.\n2\tShe said "no"\n', {}),
        ("a.txt", "id\ttext\n1\t비\n2\t눈\n", {"format": "text"}),
        ("a.csv", 'id,text,y\n1,"1,200원이던 것이\n1,234,000원이 되었다",0\n', {}),
        ("a.txt", "&lt;a&gt;\n&lt;b&gt;\n&lt;c&gt;\n", {}),
        ("a.txt", "Well, it rained.\nThen, it snowed.\nAt last, sun.\n", {}),
    ],
)
def test_ordinary_or_confirmed_files_draw_none(read, name, text, settings):
    assert read({name: text}, **settings).warnings == []


def test_a_quoted_tab_names_the_setting(read):
    assert "input.quoting: true" in read({"a.tsv": 'id\ttext\n1\t"a\tb"\n'}).rejects[0][1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,review\n1,비\n", "no column 'text'; it has 'id', 'review'"),
        ("text,text\n비,눈\n", "2 columns named 'text'"),
        ("id,text\n1,a\n".encode("utf-16-le"), "input.encoding"),
    ],
)
def test_a_header_that_does_not_fit(read, text, message):
    with pytest.raises(UserError, match=message):
        read({"a.csv": text})
