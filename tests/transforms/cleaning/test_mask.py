import json
import random
import re

import pyarrow.parquet as pq
import pytest
from personal_data_cases import ALL, FOUND, SPARED

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import MalmoiError
from support import RAGGED, build
from texts import tokens_of


@pytest.mark.parametrize(("placeholder", "text"), [(name, text) for name, texts in FOUND.items() for text in texts])
def test_found_also_with_a_particle(placeholder, text):
    assert tokens_of([f"번호는{text}로, {text}."], {"mask": ALL}) == [[f"번호는{placeholder}로,", f"{placeholder}."]]


@pytest.mark.parametrize("text", SPARED)
def test_dates_isbns_and_amounts_are_spared(text):
    assert tokens_of([f"그 {text} 끝"], {"mask": ALL}) == [["그", *text.split(), "끝"]]


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("1.010-1234-5678 10.02-123-4567", "1.[PHONE] 10.[PHONE]"),
        ("010 1234 5678kim@a.com 2021 2022 2023 2024kim@a.com", "[PHONE][EMAIL] 2021 2022 2023 [EMAIL]"),
        ("a@b.com-kim@c.com a@b.com010-1234-5678kim@c.com a@b.com_logo@2x.png", "[EMAIL] [EMAIL] [EMAIL]"),
        ("03/15/2024 4012 8888 8888 1881 2025년", "03/15/2024 [CARD] 2025년"),
        ("2021 2022 2023 2024 4012 8888 8888 1881 5000원", "2021 2022 2023 2024 [CARD] 5000원"),
        ("010 1234 5678 4012 8888 8888 1881, Mar 02 2024 3782 822463 10005", "[PHONE] [CARD], Mar 02 2024 [CARD]"),
        ("2024.03.02 4012 8888 8888 1881 0507 123 4567", "2024.03.02 [CARD] [PHONE]"),
        ("7310 4012 8888 8888 1881, 4012 8888 8888 1881 4012/8888/8888/1881", "[CARD], [CARD] [CARD]"),
        ("4012-8888-8888-1881-123 1-4012-8888-8888-1881-1227", "[CARD]-123 1-[CARD]"),
        ("2024-03-02-4012-8888-8888-1881, 4111111111111111-1227", "2024-03-02-[CARD], [CARD]-1227"),
        ("1-010-2345-6789 02-123-4567-8 010-2345-6789-010-3456-7890", "1-[PHONE] [PHONE]-8 [PHONE]-[PHONE]"),
        ("2024-03-15-010-2345-6789 1-900101-1234567 978-0316769488", "2024-03-15-[PHONE] 1-[RRN] 978-0316769488"),
        ("4111  1111  1111  1111, 4111\t1111\t1111\t1111", "[CARD], [CARD]"),
        ("4111111111111111 명의자 9001011234567 개인", "[CARD] 명의자 [RRN] 개인"),
        (r"\ucc98010-1234-5678 \nkim@example.com 9001011234567.0", r"\ucc98[PHONE] \n[EMAIL] [RRN].0"),
    ],
)
def test_found_beside_what_could_hide_it(text, masked):
    assert tokens_of([text], {"mask": ALL}) == [masked.split()]


@pytest.mark.parametrize("gap", " -")
@pytest.mark.parametrize("card", ["4012 8871 6653 3884", "3782 822463 10005"])
def test_no_group_of_a_card_stays_whatever_numbers_stand_before_it(card, gap):
    draw = random.Random(0)
    numbers = ["2024", "1999", "7310", "0215", "02", "010", "12:31", "2024.03.02", "03/15/2024", "010 1234 5678"]
    texts = [" ".join([*draw.choices(numbers, k=draw.randrange(8)), card]).replace(" ", gap) for _ in range(2000)]
    for text, tokens in zip(texts, tokens_of(texts, {"mask": ALL}), strict=True):
        assert set(card.split()).isdisjoint(re.findall(r"\d+", " ".join(tokens))), (text, tokens)


def test_a_text_that_was_masked_before_keeps_its_placeholders_under_lowercase():
    tokens = tokens_of(["Call [PHONE] or 010-1234-5678, not [CARD]"], {"mask": ["phone"], "lowercase": True})
    assert tokens == [["call", "[PHONE]", "or", "[PHONE],", "not", "[card]"]]


@pytest.mark.parametrize("kind", ["morph", "syllable", "jaso", "wordpiece", "bpe", "unigram"])
def test_a_placeholder_is_one_token(tmp_path, kind):
    from transformers import AutoTokenizer

    text, clean = "Tel 010-1234-5678로 a@b.kr", {"mask": ALL, "lowercase": True}
    clean |= {"strip_punctuation": kind == "morph"}
    built = build(
        tmp_path, {"a.txt": text}, clean=clean, tokenizer={"kind": kind}, output={"offsets": True}, sequence=RAGGED
    )
    [row] = built.table().to_pylist()
    spans = {
        built.vocabulary[index]: text[slice(*span)]
        for index, span in zip(row["input_ids"], row["offset_mapping"], strict=True)
    }
    assert (spans["[PHONE]"], spans["[EMAIL]"]) == ("010-1234-5678", "a@b.kr")
    assert Dataset.open(built.path).encoder().encode(text)["input_ids"] == row["input_ids"]
    if (built.path / "tokenizer.json").exists():
        for given in (text, *["tel [PHONE]로 [EMAIL]"] * (kind != "syllable")):
            assert AutoTokenizer.from_pretrained(built.path)(given)["input_ids"] == row["input_ids"]


def test_what_is_masked_is_nowhere_in_the_version_the_cache_or_the_messages(tmp_path, caplog):
    secret = "연락은010-8642-9753 zyxw@example.com"
    others = {"copy": secret, "meta": {"in": [secret]}, "number": 9001011864297, "y": secret}
    records = [{"text": text, **others} for text in (secret, secret, f"광고 {secret}")]
    lines = [
        *map(json.dumps, records),
        json.dumps({"other": f"{secret} 010-<b>8642-</b>9753 zyxw&#64;example.com"}),
        '{"text": "' + secret,
    ]
    files = {"a.jsonl": "\n".join(lines), "b.jsonl": lines[0]}
    config = {
        "input": {"splits": {"train": "a.jsonl", "test": "b.jsonl"}, "keep": ["copy", "meta", "number"], "label": "y"},
        "clean": {"mask": ALL, "deduplicate": True, "drop_matching": "광고", "drop_leaks": False},
        "output": {"tokens": True, "formats": ["parquet", "tfrecord"]},
    }
    built = build(tmp_path, files, gates={"max_rejected_rate": None}, **config)
    assert built.column("copy") == ["연락은[PHONE] [EMAIL]"] and len(built.rejects) == 2
    messages = []
    for more, changes in ((files, config), ({"c.csv": f"{secret},x\n"}, {"clean": {"mask": ALL}})):
        with pytest.raises(MalmoiError) as caught:
            build(tmp_path, more, **changes)
        messages.append(str(caught.value))
    stored = [
        str(pq.read_table(path).to_pydict()).encode() if path.suffix == ".parquet" else path.read_bytes()
        for path in (tmp_path / "datasets").rglob("*")
        if path.is_file()
    ]
    assert list(tmp_path.glob("datasets/.malmoi/cache/*")) and list(tmp_path.glob("datasets/.malmoi/failed/*"))
    for content in (*stored, *map(str.encode, [*messages, caplog.text])):
        assert b"8642-" not in content and b"zyxw" not in content and b"1864297" not in content
