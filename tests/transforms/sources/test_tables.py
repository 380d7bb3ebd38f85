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
    ("name", "text", "expected"),
    [
        ("a.tsv", 'id\ttext\n1\tplain\n2\t"a ""b"" c"\n', ["plain", 'a "b" c']),
        ("a.tsv", 'id\ttext\n1\tplain\n2\t"two\nlines"\n3\t"a\tb"\n', ["plain", "two\nlines", "a\tb"]),
        ("a.tsv", 'id\ttext\n1\tplain\n2\t"as Excel, saves"\n3\tplain\n', ["plain", "as Excel, saves", "plain"]),
        ("a.tsv", 'id\ttext\n1\t"all"\n2\t"quoted"\n', ["all", "quoted"]),
        ("a.tsv", 'id\ttext\n1\t"Go," he said.\n2\t"No, no."\n', ['"Go," he said.', '"No, no."']),
        ("a.tsv", 'id\ttext\n1\t"Go"\n2\ta\n3\tb\n', ['"Go"', "a", "b"]),
        ("a.tsv", 'id\ttext\n1\t"wide\n2\tnarrow\n3\t5 inches"\n', ['"wide', "narrow", '5 inches"']),
        ("a.csv", 'id,text\n1,"Well, yes.\nThen, no.\nLater, maybe."\n', ["Well, yes.\nThen, no.\nLater, maybe."]),
        ("a.csv", 'id,text,y\n1,"1,200원이\n1,234,000원이 됐다",0\n', ["1,200원이\n1,234,000원이 됐다"]),
        ("a.csv", 'text,y\n"안녕,친구\n잘가",1\n비,0\n', ["안녕,친구\n잘가", "비"]),
        ("a.csv", 'text\n"비\n눈"\n', ["비\n눈"]),
        ("a.csv", 'text,y\n"비,눈\n해,달",a\n별,a\n', ["비,눈\n해,달", "별"]),
        ("a.txt", "A:\t안녕\nB:\t그래\nA:\t잘 가\n", ["A:\t안녕", "B:\t그래", "A:\t잘 가"]),
        ("a.csv", "Exported by,Kim\ntext,y\n비,1\n눈,0\n", ["비", "눈"]),
        ("a.csv", "Notes\n\ntext\n비\n", ["비"]),
        ("a.txt", "id\ttext\n1\t비\n2\t눈\n", ["비", "눈"]),
        ("a.txt", "날씨 메모\n\ntext;y\n비;맑음\n", ["비"]),
        ("a.dat", 'id,text\n1,"비, 눈"\n2,"안개, 해"\n', ["비, 눈", "안개, 해"]),
        ("a.txt", '{"text": "비"}\n', ["비"]),
        ("a.txt", "서울\tB-LC\n에\tO\n\n비\tO\n온다\tO\n", ["서울 에", "비 온다"]),
        ("a.txt", '<doc id="1" title="비">\n비가 온다\n</doc>\n', ["비가 온다"]),
        ("a.txt", "비\r눈\r해\r\n", ["비", "눈", "해"]),
        ("a.txt", "비\r눈\n해\n", ["비\r눈", "해"]),
        ("a.txt", "&lt;a&gt;\n&lt;b&gt;\n&lt;c&gt;\n", ["&lt;a&gt;", "&lt;b&gt;", "&lt;c&gt;"]),
        ("a.txt", "Well, it rained.\nThen, snow.\nAt last, sun.", ["Well, it rained.", "Then, snow.", "At last, sun."]),
        ("a.txt", "\t비가 온다\n\t눈이 온다\n\t해가 뜬다\n", ["\t비가 온다", "\t눈이 온다", "\t해가 뜬다"]),
    ],
)
def test_a_file_is_read_as_what_it_is(read, name, text, expected):
    reading = read({name: text})
    assert (reading["text"], reading.rejects, reading.warnings) == (expected, [], [])


def test_the_whole_file_decides_whether_a_tsv_is_quoted(read):
    plain = "".join(f"{number}\t그냥 {number}\n" for number in range(8000))
    assert read({"a.tsv": f'id\ttext\n1\t"a"\n{plain}2\t"""b"""\n'}, 4096)["text"][::8001] == ["a", '"b"']
    texts = read({"a.tsv": f'id\ttext\n1\t"a\nb"\n{plain}2\t"c\n3\t"d" e\n'}, 4096)["text"]
    assert (texts[0], texts[-2:]) == ('"a', ['"c', '"d" e'])


QUOTED_ROWS = '"비, 눈",pos\n"해, 달",neg\n' * 3


@pytest.mark.parametrize(
    ("name", "text", "message", "settings", "expected"),
    [
        ("a.csv", 'id,text\n1,"wide\n2,5 inches"\n', "line 2.*quoting", {"quoting": False}, ['"wide', '5 inches"']),
        ("a.csv", 'id,text\n1,"wide\n2,5 inches"\n', "line 2.*quoting", {"quoting": True}, ["wide\n2,5 inches"]),
        ("a.csv", f'text,y\n"a,pos\nb,neg\nc",pos\n{QUOTED_ROWS}', "line 2.*quoting", {"quoting": True}, None),
        ("a.csv", "snow,1\ntext,y\nwind,0\n", "header on line 2", {"header_line": 2}, ["wind"]),
        ("a.csv", "snow,neg\ntext,y\nwind,pos\n", "header on line 2", {"columns": ["text", "y"]}, ["snow", "wind"]),
        ("a.txt", "비\t1\n눈\t0\n해\t1\n", "input.columns.*format: text", {"columns": ["text", "y"]}, list("비눈해")),
        ("a.txt", "비|1\n눈|0\n해|1\n", "looks like a table", {"format": "text"}, ["비|1", "눈|0", "해|1"]),
        ("a.conll", "B-LC 서울\nO 에\nO 간다\n", "input.columns", {"columns": ["tags", "text"]}, ["서울 에 간다"]),
        ("a.txt", "rain\n".encode("utf-16-le"), "input.encoding", {"encoding": "utf-16-le"}, ["rain"]),
    ],
)
def test_an_ambiguous_file_is_refused_until_a_setting_settles_it(read, name, text, message, settings, expected):
    with pytest.raises(UserError, match=message):
        read({name: text})
    assert read({name: text}, **settings)["text"] == (expected or ["a,pos\nb,neg\nc", *["비, 눈", "해, 달"] * 3])


@pytest.mark.parametrize(
    "text",
    [
        "id,text,y\n1,비,1\n2,,0\n3,눈,1\n합 계,,2\n",
        "id,text,y\n1,비,1\nSubtotal,,1\n2,,0\n3,눈,1\n",
        "text,y\n비,1\n,0\n눈,1\nTotal,2\n,\n",
        "kind,text,y\na,비,1\na,,0\na,눈,1\n합계,3건,2\n",
        "kind,text,y\na,비,1\na,,0\na,눈,1\nCS Total,,2\n",
        "|text|y|\n|---|--:|\n|비|1|\n||0|\n|눈|1|\n",
        "text,y\n,(점)\n비,1\n,0\n눈,1\n",
    ],
)
def test_totals_and_units_are_filtered_in_every_file(read, text):
    reading = read({f"{number}.csv": text for number in range(120)}, label="y")
    assert (reading["text"], reading["label"]) == (["비", "", "눈"] * 120, ["1", "0", "1"] * 120)
    assert (reading.count("records_read"), reading.count("records_filtered")) == (480, 120)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,text,y\n1,"a, b",0.1\n2,"c, d",0.2\n3,"e, f",0.3\n4,"wide,0.4\n5,g,0.5\n6,5 inches",0.6\n'),
        ("a.tsv", 'text\na\nb\n"Go.\n' + "c\n" * 9 + 'Now."\n'),
    ],
)
def test_stray_quotes_among_proper_ones_or_in_a_lone_column(read, name, text):
    with pytest.raises(UserError, match="look like rows"):
        read({name: text})


def test_a_text_that_spells_a_total_is_one_only_by_its_numbers(read):
    month = "비,0\n눈,1\nAverage,1\n해,1\n달,1\n소계,4\n"
    found = read({"a.csv": f"text,y\n{month * 300}평균,0.8\n"}, 1024, label="y")
    assert found["text"] == ["비", "눈", "Average", "해", "달"] * 300
    assert len(read({"a.csv": "id,text,y\n1,a,0\n2,b,1\n3,c,1\n4,total,0\n"})["text"]) == 4


def test_a_file_without_records_is_warned_of(read):
    [message] = read({"a.csv": "id,text\n"}).warnings
    assert "no records" in message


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
