"""Personal data, planted in every kind of field, is in no file that a masked run leaves."""

import decimal
import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from malmoi.transforms.core import Batch
from malmoi.transforms.errors import MalmoiError
from support import RAGGED, build, hub

MASK = {"mask": ["rrn", "phone", "email", "card"]}
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Secrets:
    """Makes personal data, and remembers a part of each that nothing else spells."""

    def __init__(self, seed):
        self.draw, self.parts = random.Random(seed), []

    def digits(self, count):
        self.parts.append(str(self.draw.randrange(10 ** (count - 1), 10**count)))
        return self.parts[-1]

    def number(self):
        return int(f"9001011{self.digits(6)}")

    def text(self):
        dash, kind = self.draw.choice("-ㅡ"), self.draw.randrange(4)
        if kind == 0:
            self.parts.append("".join(self.draw.choices("qxzjkvw", k=9)))
            return f"{self.parts[-1]}@example.com"
        digits = self.digits(8)
        halves = digits[:4], digits[4:]
        if kind == 1:
            return dash.join([self.draw.choice(["010", "(+82)10"]), *halves])
        return dash.join(["4111", *halves, "1111"]) if kind == 2 else f"900101{dash}1{self.digits(6)}"

    def sentence(self):
        return self.draw.choice(["연락처 {} 입니다", "줄\n{}로", "1.{}", "“{}”"]).format(self.text())


def lines(*records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def kept_json(secrets, folder):
    def record():
        return {
            "text": secrets.sentence(),
            "pair": re.findall(r"\w+|\S", secrets.sentence().replace("ㅡ", "-").replace("로", "")),
            "y": secrets.text(),
            "number": secrets.number(),
            "float": float(secrets.number()),
            "mixed": secrets.draw.choice([True, float(secrets.number()), [secrets.sentence()]]),
            "keys": {secrets.text(): 1},
            "deep": [{"in": [secrets.sentence()], "number": secrets.number()}],
            "escaped": json.dumps(f"전화{secrets.text()}"),
        }

    broken = lines({"other": secrets.sentence()}, {"other": list(secrets.text())}) + lines(record())[:-20]
    source = {"text_pair": "pair", "label": "y", "keep": list(record())[3:]}
    return {"a.jsonl": lines(*(record() for _ in range(6))) + broken}, {"input": source}


def kept_parquet(secrets, folder):
    columns = {
        "text": [secrets.sentence()],
        "decimal": [decimal.Decimal(secrets.number())],
        "bytes": [b"\xff" + secrets.sentence().encode()],
        "large": pa.array([secrets.sentence()], pa.large_string()),
        "unsigned": pa.array([secrets.number()], pa.uint64()),
        "classes": pa.array([secrets.text()]).dictionary_encode(),
        "map": pa.array([[(secrets.text(), secrets.text())]], pa.map_(pa.string(), pa.string())),
        "fixed": pa.array([[float(secrets.number())]], pa.list_(pa.float64(), 1)),
    }
    pq.write_table(pa.table(columns), folder / "a.parquet")
    return {}, {"input": {"paths": "a.parquet", "keep": list(columns)}, "output": {"formats": ["parquet"]}}


def questions(secrets, folder):
    answer = secrets.text()
    record = {"id": secrets.text(), "question": secrets.sentence(), "context": f"번호 {answer} 끝"}
    records = [record | {"answers": [{"text": answer, "answer_start": start}]} for start in (3, 1)]
    return {"a.jsonl": lines(*records)}, {"input": {"format": "squad", "keep": ["context", "answers"]}, "sequence": {}}


def characters(secrets, folder):
    def sentence(extra=""):
        return "".join(f"{character}\tO\n" for character in f"번호 {secrets.text()} 끝") + extra + "\n"

    text = "".join(sentence(extra) for extra in ["", "x\ty\tO\n"] * 5)
    return {"a.conll": text}, {"input": {"token_labels": "tags", "join": ""}, "tokenizer": {"kind": "syllable"}}


def sentences(secrets, folder):
    digits = secrets.digits(8)
    return {"a.txt": f"Call me. 010. {digits[:4]}. {digits[4:]}. Thanks.\n"}, {"clean": MASK | {"sentences": "en"}}


def targets(secrets, folder):
    rows = "".join(f"{secrets.text()},{secrets.text()}\n" for _ in range(3)) + f"{secrets.text()},a,b\n"
    config = {"input": {"target": "y"}, "target": {"clean": {"lowercase": True}}}
    return {"a.csv": f"text,y\n{rows}"}, config | {"clean": MASK | {"near_duplicates": 0.8}}


def calls(secrets, folder):
    def record(role):
        arguments = json.dumps({secrets.text(): f"전화\n{secrets.text()}", "number": secrets.number()})
        messages = [
            {"role": "user", "content": secrets.sentence(), "name": secrets.text()},
            {"role": role, "content": None, "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]},
            {"role": "tool", "content": json.dumps({"found": f"전화{secrets.text()}"})},
            {"role": "assistant", "content": secrets.sentence()},
        ]
        return {"messages": messages, "system": secrets.sentence()}

    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.name }}{{ m.content }}{% for c in m.tool_calls or [] %}"
        "{{ c.function | tojson }}{% endfor %}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    files = {"a.jsonl": lines(*map(record, ["assistant", "assistant", "user"])), "t.jinja": template}
    tokenizer = {"kind": "pretrained", "source": hub(SMOL), "chat_template": "t.jinja"}
    return files, {"input": {"paths": "a.jsonl", "messages": "messages"}, "tokenizer": tokenizer}


def all_that_is_stored(folder):
    """Each file's text. Of a table, and of rejects, also the digits and letters alone, so that no spacing hides any."""
    for path in (path for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            names = [name for name in table.schema.names if not name.endswith(("_ids", "_mask", "labels"))]
            text = str([table.schema, *(table[name].to_pylist() for name in names)])  # ids in a row spell any number
        elif path.suffix == ".tokens":
            batch = Batch.deserialize(path.read_bytes()[:-4])
            columns = {name: batch[name].to_pylist() for name in batch.names if "token" in name or ":" in name}
            text = str([batch.stats, batch.rejects.to_pydict(), columns])
        else:
            text = path.read_bytes().decode(errors="replace")
        yield path, text
        if path.suffix in (".parquet", ".jsonl") and path.stem != "vocabulary":
            yield path, re.sub(r"\\[nt]|[^0-9a-z]", "", text)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("plant", [kept_json, kept_parquet, questions, characters, sentences, targets, calls])
def test_nothing_that_is_planted_is_stored(tmp_path, plant, seed):
    secrets = Secrets(seed)
    files, config = plant(secrets, tmp_path)
    config = {"clean": MASK, "sequence": RAGGED} | config
    config["output"] = {"tokens": True, "formats": ["parquet", "tfrecord"]} | config.get("output", {})
    built, message = build(tmp_path, files, gates={"max_rejected_rate": None}, **config), ""
    if built.rejects:
        with pytest.raises(MalmoiError) as caught:
            build(tmp_path, files, **config)
        message = str(caught.value)
    assert built.counts()["rows"] and secrets.parts
    for path, text in [("the message", message), *all_that_is_stored(tmp_path / "datasets")]:
        assert [part for part in secrets.parts if part in text] == [], path


def test_a_masked_version_does_not_quote_the_unmasked_one_before_it(tmp_path):
    files = {"a.csv": "text,y\n" + "전화 010-8642-9753,kim@example.com\n비,b\n" * 20}
    build(tmp_path, files, input={"label": "y"})
    masked = build(tmp_path, files, input={"label": "y"}, clean=MASK)
    assert [path for path, text in all_that_is_stored(masked.path) if "8642-" in text or "kim@" in text] == []
