"""Wherever chunks are cut, each record is read exactly once and the counts add up."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.transforms.sources.formats.table import cells, quoting
from malmoi.transforms.sources.formats.table.layout import TableLayout

SEEDS = range(12)
BITS = ["하늘", "rain", " ", ",", '"', "\t", "\n", ";", "\\", "]", "{", "😀", "\u2028", "\x85", "007", "null"]


def texts(rng, without=""):
    bits = [bit for bit in BITS if bit not in without]
    return ["가" + "".join(rng.choices(bits, k=rng.randrange(9))) for _ in range(40)]


def at_any_size(read, rng, name, text, **settings):
    """The one result of reading `text` whole, and in small chunks however it is stored."""
    whole = read({name: text}, **settings)
    stored = [(name, text, "utf-8"), (name + ".gz", gzip.compress(text.encode()), "utf-8")]
    for file, content, encoding in [*stored, (name, text.encode("utf-16"), "utf-16")]:
        cut = read({file: content}, rng.choice([1, 7, 30, 100]), encoding=encoding, **settings)
        assert len(cut.batches) > 1
        assert (cut["text"], cut.lines, cut.rejects) == (whole["text"], whole.lines, whole.rejects)
        assert cut.count("records_rejected") == len(cut.rejects)
        assert cut.count("records_read") == len(cut["text"]) + len(cut.rejects)
    return whole


@pytest.mark.parametrize("seed", SEEDS)
def test_text(read, seed):
    rng = random.Random(seed)
    lines = [rng.choice([text, text, "", " \t"]) for text in texts(rng, without="\n")]
    text = rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)
    reading = at_any_size(read, rng, "a.txt", text)
    assert list(zip(reading.lines, reading["text"], strict=True)) == [x for x in enumerate(lines, 1) if x[1].strip()]


@pytest.mark.parametrize("seed", SEEDS)
def test_documents(read, seed):
    rng = random.Random(seed)
    documents = [text + "끝" for text in texts(rng)]
    text = "".join(f"<doc id={n}>\n{document}\n\n</doc>\n" for n, document in enumerate(documents))
    text = text.replace("\n", rng.choice(["\n", "\r\n"]))
    assert at_any_size(read, rng, "a.txt", text, document_separator="^</?doc.*>$")["text"] == documents


@pytest.mark.parametrize("seed", SEEDS)
def test_tables_as_the_csv_module_writes_them(read, seed):
    rng = random.Random(seed)
    wanted, file = texts(rng), io.StringIO()
    style = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])}
    csv.writer(file, lineterminator=rng.choice(["\n", "\r\n", "\r\r\n"]), **style).writerows(
        [("id", "text"), *enumerate(wanted)]
    )
    reading = at_any_size(read, rng, "a.csv", file.getvalue(), keep="id")
    assert (reading["text"], reading["keep:id"], reading.rejects) == (wanted, list(map(str, range(40))), [])


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize("seed", SEEDS)
def test_malformed_tables_lose_no_line(read, seed, name):
    rng = random.Random(seed)
    delimiter = "," if name == "a.csv" else "\t"
    rows = [
        f"{n}{delimiter}" + "".join(rng.choices(['"', '"', '""', delimiter, "비", " ", "\r"], k=3)) for n in range(60)
    ]
    reading = at_any_size(read, rng, name, "\n".join([f"id{delimiter}text", *rows]), keep="id", quoting=name == "a.csv")
    spans = [(line, raw.count("\n")) for line, _, raw in reading.rejects]
    cells_of_rows = zip(reading.lines, reading["text"], strict=True)
    spans += [(line, text.count("\n")) for line, text in cells_of_rows]
    assert sorted(line + more for line, extra in spans for more in range(extra + 1)) == list(range(2, 62))


@pytest.mark.parametrize("seed", SEEDS)
def test_json_lines(read, seed):
    rng = random.Random(seed)
    wanted = texts(rng)
    broken = set(rng.sample(range(1, 40), 6))
    lines = [json.dumps({"text": text}, ensure_ascii=rng.random() < 0.5) for text in wanted]
    text = "\n".join(line[: rng.randrange(1, len(line))] if n in broken else line for n, line in enumerate(lines))
    reading = at_any_size(read, rng, "a.jsonl", text)
    assert reading["text"] == [text for n, text in enumerate(wanted) if n not in broken]
    assert {line - 1 for line, _, _ in reading.rejects} == broken


@pytest.mark.parametrize("seed", SEEDS)
def test_json_arrays(read, seed):
    rng = random.Random(seed)
    wanted = texts(rng)
    records = [*({"text": text} for text in wanted), 5]
    key = rng.choice([None, "body.rows"])
    whole = {"tags": [{"text": "x"}], "body": {"rows": records}, "n": 1} if key else records
    reading = at_any_size(read, rng, "a.json", json.dumps(whole, indent=rng.choice([None, 1])), records=key)
    assert (reading["text"], reading.rejects) == (wanted, [(41, "is not a JSON object", "5")])


def test_a_json_array_of_many_blocks(read):
    wanted = [f"{n} " + "한" * (n % 700) for n in range(3000)]
    text = json.dumps([{"text": text, "n": 10**9} for text in wanted], ensure_ascii=False)
    assert read({"a.json": text})["text"] == wanted


@pytest.mark.parametrize("seed", SEEDS)
def test_parquet(read, tmp_path, seed):
    rng = random.Random(seed)
    wanted = texts(rng)
    pq.write_table(pa.table({"text": wanted}), tmp_path / "a.parquet", row_group_size=rng.randrange(1, 50))
    reading = read({}, rng.choice([1, 50, 300]), paths="a.parquet")
    assert (reading["text"], reading.lines, reading.count("records_read")) == (wanted, list(range(1, 41)), 40)


@pytest.mark.parametrize(
    ("extension", "top", "row", "broken"),
    [
        ("txt", "\n", "줄 %d", ""),
        ("csv", "id,text\n", "1,줄 %d", "lone"),
        ("csv", "id,text\n", "1,줄 %d", '2,"open'),
        ("jsonl", "\n", '{"text": "줄 %d"}', "{"),
    ],
)
def test_many_small_files_share_few_chunks(read, extension, top, row, broken):
    files = {f"in/{n:03}.{extension}": top + row % n + ["", "\n", "\n\n" + broken][n % 3] for n in range(300)}
    reading = read(files, paths="in")
    assert (reading["text"], reading.lines) == ([f"줄 {n}" for n in range(300)], [2] * 300)
    assert [(line, raw) for line, _, raw in reading.rejects] == [(4, broken)] * 100 * bool(broken)
    assert len(reading.batches) < 10
    names = [batch.locations[file].name for batch in reading.batches for file in batch["_file"].to_pylist()]
    assert names == [name.removeprefix("in/") for name in files]


def test_the_quick_way_to_split_cells_agrees_with_the_grammar():
    rng, layout, compared = random.Random(0), TableLayout(",", True, ()), 0
    for _ in range(3000):
        data = "".join(rng.choices(['"', '""', ',"', '",', ",", "\n", "\r\n", "\r", "비"], k=8)).encode()
        if quick := cells._split_by_parity(data, layout):
            slow = cells._split_row_by_row(data, layout)
            assert (quick.columns, []) == (slow.columns, slow.rejects().to_pylist()), data
            compared += 1
    assert compared > 200


def test_skipping_to_a_fault_agrees_with_trying_each_line():
    rng, layout = random.Random(0), TableLayout(",", True, ())
    for _ in range(2000):
        data = "".join(rng.choices(['"', 'x","y', ",", "\n", "\n", "a"], k=20)).encode() + b"\n"
        rest, plain = data, []
        while rest:
            plain.append(next(quoting.split_rows(layout, rest)))
            rest = rest[len(plain[-1][0]) :]
        assert list(quoting.split_rows(layout, data)) == plain


def test_lines_that_each_leave_a_quote_open(read):
    # Each line's quote stays open to the end of the file: quadratic work on these would take many minutes.
    reading = read({"a.csv": "id,text\n" + 'x","y\n' * 100_000}, 200_000)
    assert (len(reading.rejects), reading["text"]) == (100_000, [])
