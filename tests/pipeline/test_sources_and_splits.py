"""Several sources in one dataset, benchmarks, a user's own transform, and the ways to cut splits."""

import json
import random
from collections import Counter
from pathlib import Path

import apache_beam as beam
import pytest

from malmoi.pipeline import Dataset, load_config, run
from malmoi.pipeline.job.dry_run import dry_run
from malmoi.transforms.errors import UserError
from support import RAGGED, Built, build, hub, malmoi, write_files

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = {"sequence": RAGGED, "output": {"tokens": True}}


def lines(*records):
    return "".join(json.dumps(each) + "\n" for each in records)


def texts(built, split="train"):
    return [" ".join(row) for row in built.column("tokens", split)]


def turns(*contents, role="role", content="content", names=("user", "assistant")):
    return [{role: names[index % 2], content: each} for index, each in enumerate(contents)]


CHATS = {
    "alpaca.json": json.dumps(
        [{"instruction": "번역해 줘", "input": "rain", "output": "비"}, {"instruction": "인사해", "output": "안녕"}]
    ),
    "sharegpt.jsonl": lines(
        {
            "conversations": turns(
                "날씨 어때?", "맑아요", "내일은?", "흐려요", role="from", content="value", names=("human", "gpt")
            )
        }
    ),
    "openai.jsonl": lines({"messages": [{"role": "system", "content": "짧게"}, *turns("눈 와?", "아니요")]}),
}


def test_three_chat_layouts_give_the_rows_of_apply_chat_template(tmp_path):
    from transformers import AutoTokenizer

    sources = {
        "alpaca": {"paths": "alpaca.json", "text": ["instruction", "input"], "target": "output"},
        "sharegpt": {"paths": "sharegpt.jsonl", "messages": "conversations"},
        "openai": {"paths": "openai.jsonl", "messages": "messages"},
    }
    tokenizer = {"kind": "pretrained", "source": hub(SMOL)}
    built = build(
        tmp_path, CHATS, input={"sources": sources}, tokenizer=tokenizer, sequence=RAGGED, clean={"deduplicate": True}
    )
    chats = [
        turns("번역해 줘\nrain", "비"),
        turns("인사해", "안녕"),
        turns("날씨 어때?", "맑아요", "내일은?", "흐려요"),
        json.loads(CHATS["openai.jsonl"])["messages"],
    ]
    expected = AutoTokenizer.from_pretrained(SMOL).apply_chat_template(chats, return_dict=False)
    assert built.column("input_ids") == expected
    assert built.counts()["source_records"] == {"alpaca": 2, "sharegpt": 1, "openai": 1}
    assert built.counts()["sources"]["openai"] == len(expected[3])
    assert list(Dataset.open(built.path).encoder().encode(chats[2])["input_ids"]) == expected[2]


def test_init_proposes_a_source_for_each_layout(tmp_path):
    write_files(tmp_path / "chats", CHATS)
    (tmp_path / "config.yaml").write_text(malmoi("init", "chats", cwd=tmp_path).stdout)
    result = run(load_config(tmp_path / "config.yaml", overrides=[f"tokenizer.source={hub(SMOL)}"]))
    assert result.manifest.splits["train"].source_records == {"alpaca": 2, "openai": 1, "sharegpt": 1}


FILES = {
    "a.csv": "document,y,id\n비가 온다,pos,1\nIT RAINS,neg,2\n",
    "b.tsv": "content\ttag\turl\nit snows\tneg\tu\n",
    "c.jsonl": lines({"content": "해가 난다"}),
}
SOURCES = {
    "b": {"paths": "b.tsv", "label": "tag", "keep": "url", "weight": 2},
    "a": {"paths": "a.csv", "text": "document", "label": "y", "keep": "id", "clean": {"min_hangul_rate": 0.5}},
    "c": {"paths": "c.jsonl", "split": "test"},
}


def test_each_source_has_its_own_columns_split_weight_and_cleaning(tmp_path):
    keys = {"text": "content", "sources": SOURCES}
    built = build(tmp_path, FILES, input=keys, sequence=RAGGED, output={"tokens": True, "provenance": True})
    assert (texts(built), built.column("labels")) == (["it snows", "it snows", "비가 온다"], [0, 0, 1])
    assert (built.column("url"), built.column("id")) == (["u", "u", None], [None, None, "1"])
    assert built.column("source") == ["b/b.tsv", "b/b.tsv", "a/a.csv"]
    assert (texts(built, "test"), built.column("labels", "test")) == (["해가 난다"], [None])
    counts = built.counts()
    assert (counts["sources"], counts["source_records"]) == ({"b": 4, "a": 2}, {"b": 1, "a": 1})
    assert (counts["filtered"], built.counts("test")["source_records"]) == ({"min_hangul_rate": 1}, {"c": 1})
    assert "records of train: 1 b, 1 a" in malmoi("inspect", built.path).stdout
    assert "train's records" in (built.path / "report.html").read_text()
    assert Dataset.open(built.path).manifest.settings.source.members["b"].task.text == "content"

    changed = run(load_config(tmp_path / "config.yaml", overrides=["input.sources.a.clean.min_hangul_rate=0"]))
    assert (changed.chunks, changed.chunks_tokenized, changed.manifest.splits["train"].records_kept) == (3, 1, 3)


def test_a_sources_filter_sees_composed_hangul_and_shows_no_unmasked_text(tmp_path):
    files = {"a.txt": "\u1107\u1175\ncall 010-1234-5678\n"}
    sources = {"a": {"paths": "a.txt", "clean": {"drop_matching": "call|^\u1107"}}}
    built = build(tmp_path, files, input={"sources": sources}, clean={"mask": "phone"}, **TOKENS)
    assert texts(built) == ["비"]
    assert not any(b"1234-5678" in file.read_bytes() for file in built.path.iterdir() if file.is_file())


@pytest.mark.parametrize("own", [{"strip_punctuation": True}, {"replace": {"[@-]": " "}}, {"lowercase": True}])
def test_a_sources_rewrite_hides_nothing_from_masks_or_benchmarks(own, tmp_path):
    files = {"a.txt": "kim@example.com 010-1234-5678\nSo it's well-known rain\n", "b.txt": "it's well-known rain\n"}
    clean = {"mask": ["phone", "email"], "decontaminate": 3, "decontaminate_against": {"b": {"paths": "b.txt"}}}
    built = build(tmp_path, files, input={"sources": {"a": {"paths": "a.txt", "clean": own}}}, clean=clean, **TOKENS)
    assert texts(built) == ["[EMAIL] [PHONE]"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"paths": "a.csv", "sources": SOURCES}, "paths cannot stand beside sources"),
        ({"sources": {"a": {"text": "x"}}}, "needs paths"),
        ({"sources": {"a": {"paths": "a", "txet": "x"}}}, r"sources\.a: unknown setting txet; did you mean text"),
        ({"sources": {"a": {"paths": "a", "clean": {"deduplicate": True}}}}, "move it to the section clean"),
        ({"sources": {"a": {"paths": "a"}, "b": {"paths": "b", "text_pair": "p"}}}, "differ in their texts"),
        ({"sources": {"a": {"paths": "a"}, "b": {"paths": "b", "target": "t"}}}, r"sources\.a: its keys"),
        ({"sources": SOURCES, "splits": {"test": 0.1}}, "cuts from train too"),
        ({"paths": "a", "splits": {"test": {"share": 0.1, "where": "a > 1"}}}, "either"),
        ({"paths": "a", "splits": {"test": {"share": 0.1, "stratify": "y"}}, "split_by": "g"}, "cannot be stratified"),
        ({"sql": "SELECT 1"}, "url and query"),
        ({"paths": "a", "split_seed": 1}, "split_seed applies"),
    ],
)
def test_settings_that_do_not_fit_together_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        load_config({"input": keys})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"paths": "a.csv", "text": "documnet"}, "documnet"),
        ({"paths": "c.jsonl", "text": "contnet"}, "contnet"),
        ({"paths": "c.jsonl", "where": "scroe > 1"}, "scroe"),
        ({"paths": "c.jsonl", "label": "tag"}, "has the label 'tag'"),
    ],
)
def test_a_dry_run_fails_on_a_wrong_column_of_any_source(source, message, tmp_path, monkeypatch):
    write_files(tmp_path, FILES)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        dry_run(load_config({"input": {"text": "content", "sources": {"b": SOURCES["b"], "x": source}}}))
    assert not (tmp_path / "datasets").exists()


def test_a_benchmark_is_matched_whatever_the_filters_and_reaches_no_file(tmp_path):
    files = {
        "in.txt": "어제 밤에 Heavy rain fell 했다\n그는 누가 먼저 왔나 하고 물었다\n눈이 많이 왔다\n",
        "nli.tsv": "premise\thypothesis\nheavy rain fell, they say\tunique-marker\n",
        "chat.jsonl": lines({"messages": turns("누가 먼저 왔나?", "철수")}),
    }
    against = {
        "nli": {"paths": "nli.tsv", "text": "premise", "text_pair": "hypothesis"},
        "chat": {"paths": "chat.jsonl", "messages": "messages"},
    }
    clean = {"decontaminate": 3, "decontaminate_against": against, "min_hangul_rate": 0.2, "near_duplicates": 0.8}
    built = build(tmp_path, files, input={"paths": "in.txt"}, clean=clean, **TOKENS)
    assert (texts(built), list(built.manifest["splits"])) == (["눈이 많이 왔다"], ["train"])
    assert (built.counts()["records_read"], built.counts()["filtered"]) == (3, {"decontaminate": 2})
    assert not any(
        b"unique-marker" in file.read_bytes() for file in (tmp_path / "datasets").rglob("*") if file.is_file()
    )

    files["nli.tsv"] = "premise\thypothesis\na\tb\n"
    assert len(texts(build(tmp_path, files, input={"paths": "in.txt"}, clean=clean, **TOKENS))) == 2
    with pytest.raises(UserError, match=r"decontaminate_against\.nli holds no records"):
        build(tmp_path, files | {"nli.tsv": "premise\thypothesis\n\n\t\n"}, input={"paths": "in.txt"}, clean=clean)
    with pytest.raises(UserError, match=r"decontaminate_against\.nli: .*line 3"):
        build(
            tmp_path,
            files | {"nli.tsv": "premise\thypothesis\na\tb\nc\td\te\n"},
            input={"paths": "in.txt"},
            clean=clean,
        )


def test_a_users_transform_gives_one_version_whatever_its_order(tmp_path):
    records = [{"body": f"비 {n} 눈", "y": "ab"[n % 2], "n": n} for n in range(60)] * 2
    keys = {"text": "body", "label": "y", "keep": "n", "where": "n < 50", "splits": {"test": 0.2}}
    config = {"input": keys, "output": {"path": tmp_path}}
    first = run(config, data=beam.Create(records))
    built = Built(Path(first.path))
    assert sorted(built.column("n") + built.column("n", "test")) == sorted([*range(50)] * 2)
    assert built.vocabulary[2:4] == ["비", "눈"] and (built.path / "report.html").exists()
    again = run(config, data=beam.Create(records[::-1]) | beam.Map(lambda each: beam.Row(**each)), workers=1)
    assert (again.version, again.reused) == (first.version, True)
    with pytest.raises(UserError, match="gave a int"):
        run(config, data=beam.Create([1]))


def labelled(sizes, files=3):
    chance = random.Random(3)
    rows = [f"글 {name} {n},{name},g{chance.randrange(40)},{n}\n" for name, size in sizes.items() for n in range(size)]
    chance.shuffle(rows)
    return {f"{index}.csv": "text,y,group,n\n" + "".join(rows[index::files]) for index in range(files)}


SIZES = {"a": 1003, "b": 57, "c": 10, "d": 21}


def test_a_stratified_split_has_its_fraction_of_each_class_on_any_number_of_workers(tmp_path):
    splits = {"train": "*.csv", "test": {"share": 0.1, "stratify": "y"}, "validation": {"share": 0.2, "stratify": "y"}}
    keys = {"splits": splits, "label": "y", "keep": "y"}
    one, two = (build(tmp_path / str(n), labelled(SIZES), input=keys, workers=n) for n in (1, 2))
    assert one.digests() == two.digests()
    for split, share in (("test", 0.1), ("validation", 0.2)):
        counts = Counter(one.column("y", split))
        assert all(abs(counts[name] - share * size) < 1 for name, size in SIZES.items())
    by_column = build(tmp_path / "1", input={"splits": splits, "keep": "n"}, **TOKENS)
    assert len(texts(by_column, "test")) == len(one.table("test"))
    seeded = build(tmp_path / "1", input={"splits": splits, "split_seed": 0}, **TOKENS)
    assert set(texts(seeded, "test")) != set(texts(by_column, "test"))
    assert abs(len(texts(seeded, "test")) - 109) <= 3


def test_a_condition_takes_its_records_before_the_fractions_and_other_files_need_no_such_column(tmp_path):
    splits = {
        "train": "*.csv",
        "late": {"where": "n >= 900"},
        "later": {"where": "n >= 50"},
        "dev": 0.5,
        "test": "t.txt",
    }
    built = build(tmp_path, labelled(SIZES) | {"t.txt": "끝\n"}, input={"splits": splits}, **TOKENS)
    numbers = {split: [int(text.split()[-1]) for text in texts(built, split)] for split in splits if split != "test"}
    assert (min(numbers["late"]), len(numbers["late"]), len(numbers["later"])) == (900, 103, 857)
    assert max(numbers["train"] + numbers["dev"]) == 49
    with pytest.raises(UserError, match="no record meets the condition of late"):
        build(tmp_path, input={"splits": {"train": "*.csv", "late": {"where": "n > 5000"}}})


def test_folds_keep_groups_whole_and_only_train_has_them(tmp_path):
    keys = {"splits": {"train": "*.csv", "test": 0.2}, "folds": 4, "split_by": "group", "keep": "group"}
    built = build(tmp_path, labelled(SIZES), input=keys)
    pairs = set(zip(built.column("group"), built.column("fold"), strict=True))
    assert len(pairs) == len(set(built.column("group"))) and {fold for _, fold in pairs} == {0, 1, 2, 3}
    assert set(built.column("fold", "test")) == {None}
    sizes = Counter(build(tmp_path, input={"paths": "*.csv", "folds": 4}).column("fold"))
    assert all(220 < size < 330 for size in sizes.values())


def test_a_missing_class_and_a_lopsided_group_split_are_told(tmp_path):
    keys = {"splits": {"train": "*.csv", "test": 0.3}, "label": "group", "split_by": "y"}
    warnings = build(tmp_path, labelled(SIZES | dict.fromkeys("efghij", 5)), input=keys).manifest["warnings"]
    assert any("and not 30.0%" in each for each in warnings)
    assert any("has no record of" in each and "of the 40 classes" in each for each in warnings)


def test_init_gives_each_layout_its_columns_and_split(tmp_path):
    rows = "".join(f"비가 {n}번 온다,{n % 2}\n" for n in range(8))
    files = {"d/old/1.csv": "document,label\n" + rows, "d/old/2.csv": "document,label\n" + rows}
    files |= {"d/new.csv": "review,sentiment\n" + rows, "d/test.jsonl": lines({"content": "눈이 온다"})}
    write_files(tmp_path, files)
    (tmp_path / "config.yaml").write_text(malmoi("init", "d", cwd=tmp_path).stdout)
    splits = run(load_config(tmp_path / "config.yaml")).manifest.splits
    assert [each.source_records for each in splits.values()] == [{"new": 8, "old": 16}, {"test": 1}]
