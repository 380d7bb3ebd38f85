"""A new source, format, cleaning step, tokenizer kind, task or sink is one module and one line in its registry."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support import ROOT, Built, malmoi, write_files

# The toy's name, module and class; its folder; the file of its registry; and the name before which it goes there.
TOYS = [
    ("labelled", "labelled_lines:LabelledLines", "sources/formats", "sources/formats/__init__.py", "squad"),
    ("drop_shouting", "shouting:Shouting", "cleaning", "cleaning/cleaner.py", "normalize"),
    ("runs", "runs:Runs", "tokenizers/kinds", "tokenizers/tokenizer.py", "pretrained"),
    ("places", "places:Places", "tasks", "tasks/task.py", "text"),
    ("squares", "squares:Squares", "sources", "sources/source.py", "files"),
    ("plain", "plain:Plain", "sinks", "sinks/sink.py", "parquet"),
    ("triplets", "triplets:Triplets", "tasks", "tasks/task.py", "text"),
]


@pytest.fixture(scope="module")
def with_toys(tmp_path_factory):
    """Runs the command of a copy of the source to which the toys were added."""
    site = tmp_path_factory.mktemp("site")
    for package in ("pipeline", "transforms"):
        shutil.copytree(ROOT / package, site / "malmoi" / package)
    for name, place, folder, registry, neighbour in TOYS:
        shutil.copy(Path(__file__).parent / f"toys/{place.partition(':')[0]}.py", site / "malmoi/transforms" / folder)
        registry = site / "malmoi/transforms" / registry
        line = f'\n    {neighbour}="'
        registry.write_text(registry.read_text("utf-8").replace(line, f'\n    {name}="{place}",{line}', 1), "utf-8")

    def command(*arguments, cwd, fails=False):
        done = malmoi(*arguments, "--json", cwd=cwd, env=os.environ | {"PYTHONPATH": str(site)})
        if fails:
            assert done.returncode == 2
            return done.stderr
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return command


def test_the_job_and_the_encoder_run_with_a_toy_format_cleaning_step_and_tokenizer(with_toys, tmp_path):
    write_files(tmp_path, {"in.labelled": "sun:abcabcx\nrain:ABC\nno mark\nrain:x\n"})
    settings = (
        "input.paths=in.labelled input.label=first input.mark=':' gates.max_rejected_rate=1 sequence.max_length=3"
    )
    settings += " clean.drop_shouting=true tokenizer.kind=runs tokenizer.width=3"
    built = Built(Path(with_toys("run", "--set", *settings.split(), cwd=tmp_path)["path"]))
    assert (built.column("input_ids"), built.column("labels")) == ([[2, 2, 3], [3, 0, 0]], [1, 0])
    assert (built.counts()["filtered"], built.rejects[0]["line"]) == ({"drop_shouting": 1}, 3)
    assert with_toys("encode", built.path, "ABCabc", cwd=tmp_path)["input_ids"] == [1, 2, 0]


@pytest.mark.parametrize(
    ("overflow", "expected"),
    [
        ("window", [[-100, 0, 1, -100], [-100, 2, -100, -100], [-100, 0, -100, -100]]),
        ("pack", [[-100, 0, 1, 2], [-100, -100, 0, -100]]),
    ],
)
def test_a_toy_tasks_column_is_carried_through_windows_packing_and_padding(with_toys, overflow, expected, tmp_path):
    write_files(tmp_path, {"in.txt": "가 나 다\n라\n"})
    settings = f"input.paths=in.txt input.places=true sequence.max_length=4 sequence.overflow={overflow}"
    result = with_toys("run", "--set", *settings.split(), "sequence.add_special_tokens=true", cwd=tmp_path)
    assert Built(Path(result["path"])).column("labels") == expected


TRIPLETS = "text,synonym,antonym\n크다 아주,거대 하다 정말,Small 010-1234-5678\n빠르다,신속,Slow\n빠르다,신속,Late\n"
READ_TRIPLETS = ["run", "--set", "input.paths=in.csv", "input.synonym=synonym", "input.antonym=antonym"]


def test_each_sequence_of_a_toy_task_has_its_own_encoder_and_length(with_toys, tmp_path):
    write_files(tmp_path, {"in.csv": TRIPLETS + "빠르다,신속,Late\n"})
    settings = (
        "sequence.max_length=3 sequence.padding=pre sequence.pad_value=-1 clean.deduplicate=true clean.mask=phone"
    )
    settings += (
        " synonym.max_length=2 antonym.max_length=longest antonym.clean.lowercase=true antonym.tokenizer.kind=word"
    )
    built = Built(Path(with_toys(*READ_TRIPLETS, *settings.split(), cwd=tmp_path)["path"]))
    assert built.column("input_ids") == [[-1, 4, 5], [-1, -1, 2], [-1, -1, 2]]
    assert built.column("synonym_input_ids") == [[6, 7], [-1, 3], [-1, 3]]
    assert built.column("synonym_attention_mask") == [[1, 1], [0, 1], [0, 1]]
    assert built.column("antonym_input_ids") == [[2, 3], [0, 4], [0, 5]]
    counts = built.counts()
    assert (counts["synonyms"]["truncated"], counts["truncated_rows"], counts["duplicates"]) == (1, 1, 1)
    sample = with_toys("inspect", built.path, cwd=tmp_path)["samples"]["train"][0]
    assert (sample["synonym"], sample["antonym"]) == (["거대", "하다"], ["small", "[PHONE]"])
    row = with_toys("inspect", built.path, "--rows", "1:2", cwd=tmp_path)["rows"][0]
    assert "".join(stretch["text"] for stretch in row["documents"][0]) == "빠르다 → 신속 → slow"
    assert "<h2>Antonyms</h2>" in (built.path / "report.html").read_text("utf-8")


def test_a_child_keeps_the_ids_and_lengths_of_each_sequence(with_toys, tmp_path):
    write_files(tmp_path, {"in.csv": TRIPLETS})
    run = [*READ_TRIPLETS, "vocabulary.extend=latest", "antonym.tokenizer.kind=word"]
    parent = Built(Path(with_toys(*run, "synonym.max_length=2", cwd=tmp_path)["path"]))
    write_files(tmp_path, {"in.csv": "text,synonym,antonym\n빠르다,신속,New New Late\n"})
    child = Built(Path(with_toys(*run, cwd=tmp_path)["path"]))
    assert child.column("synonym_input_ids") == parent.column("synonym_input_ids")[2:]
    assert child.column("antonym_input_ids")[0][:3] == [6, 6, parent.column("antonym_input_ids")[2][0]]
    assert with_toys("diff", parent.path, child.path, cwd=tmp_path)["reasons"] == [
        "B's antonym has 1 more ids; grow its embedding to 7 rows"
    ]


def test_further_sequences_are_repeated_in_each_window_and_are_neither_packed_nor_split(with_toys, tmp_path):
    write_files(tmp_path, {"in.csv": TRIPLETS})
    run = [*READ_TRIPLETS, "sequence.max_length=1"]
    built = Built(Path(with_toys(*run, "sequence.overflow=window", cwd=tmp_path)["path"]))
    assert built.column("synonym_input_ids") == [[6], [6], [3], [3]]
    assert "pack does not apply" in with_toys(*run, "sequence.overflow=pack", cwd=tmp_path, fails=True)
    assert "sentences does not apply" in with_toys(*run, "clean.sentences=ko", cwd=tmp_path, fails=True)


READ_SQUARES = ["run", "--set", "input.squares_below=5", "input.text=sum", "input.label=square"]


def test_a_toy_source_that_is_no_file_gives_a_version_that_follows_its_content(with_toys, tmp_path):
    first = with_toys(*READ_SQUARES, "output.provenance=true", cwd=tmp_path)
    built = Built(Path(first["path"]))
    assert built.column("labels") == [0, 4, 16, 1, 9]
    assert (built.column("source"), built.column("line")) == (["even"] * 3 + ["odd"] * 2, [1, 2, 3, 1, 2])
    assert with_toys(*READ_SQUARES, "output.provenance=true", cwd=tmp_path)["reused"]
    larger = with_toys(*READ_SQUARES, "input.squares_below=200", "input.splits.test=0.2", cwd=tmp_path)
    assert (larger["records_kept"], list(larger["splits"])) == (200, ["train", "test"])
    assert "paths does not apply" in with_toys(*READ_SQUARES, "input.paths=in.txt", cwd=tmp_path, fails=True)


def test_a_toy_sink_writes_cleaned_text_in_two_files_a_shard(with_toys, tmp_path):
    run = [*READ_SQUARES, "clean.lowercase=true", "output.shuffle_seed=1", "output.num_shards=2"]
    ids = Built(Path(with_toys(*run, cwd=tmp_path)["path"]))  # leaves tokens without their text in the cache
    folder = Path(with_toys(*run, "output.formats=plain", cwd=tmp_path)["path"])
    texts, labels = (
        [line for path in sorted(folder.glob(f"plain/train-*.{extension}")) for line in path.read_text().splitlines()]
        for extension in ("txt", "labels")
    )
    assert list(map(int, labels)) == ids.column("labels") != [0, 4, 16, 1, 9]
    assert texts == [f"{round(label**0.5)} times {round(label**0.5)}" for label in ids.column("labels")]
    assert with_toys("verify", folder, cwd=tmp_path)["ok"]
    assert not (folder / "parquet").exists()
    windows = [*run, "output.formats=[plain, parquet]", "sequence.overflow=window"]
    assert "a row for each record" in with_toys(*windows, cwd=tmp_path, fails=True)


def test_a_feature_without_its_column_is_refused(with_toys, tmp_path):
    assert "triplets needs input.antonym" in with_toys(*READ_TRIPLETS[:-1], cwd=tmp_path, fails=True)
