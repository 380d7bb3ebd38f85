import json

import pytest
import yaml

from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.transforms.errors import GateError, UserError
from support import SHARED, build, hub, need_java, shared, write_files

FILES = ("worked.json", "awkward.json", "wider.json", "deeper.json")
AREAS = {"core", "tokenizers", "tasks", "input", "faults", "corpora", "korean", "models", "pretraining"}
AREAS |= {"training", "defaults", "sources"}
# The ambiguous cases that are refused, each with the setting that its message must name.
REFUSED = {
    "a conversation marked false is not learned": "input.text",
    "a dialogue and its summary": "input.text",
    "scores with decimal commas": "input.label_type",
    "lists of numbers are several labels": "input.label_type",
}
CASES = [
    case
    for name in FILES
    if (path := SHARED / "examples" / name).exists()
    for case in json.loads(path.read_bytes())
    if case["area"] in AREAS
]


def test_the_cases_are_there():
    assert all(shared(f"examples/{name}") for name in FILES)
    assert {case["area"] for case in CASES} == AREAS


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['area']}: {case['name']}")
def test_case(case, tmp_path, monkeypatch):
    tokenizer, split = case["config"].get("tokenizer", {}), case.get("split", "train")
    if "source" in tokenizer and not any(
        tokenizer["source"] in (name, name.partition("/")[0]) for name in case["files"]
    ):
        hub(tokenizer["source"])
    if tokenizer.get("analyzer", "mecab") not in ("mecab", "kiwi"):
        need_java()
    files = {name: text.encode(case.get("encoding", "utf-8")) for name, text in case["files"].items()}

    if "init" in case:
        write_files(tmp_path, files)
        monkeypatch.chdir(tmp_path)
        case = case | {"config": case["config"] | {"input": yaml.safe_load(suggest(case["init"]).config)["input"]}}

    if "error" in case:
        with pytest.raises((UserError, GateError)) as caught:
            build(tmp_path, files, **case["config"])
        assert all(part in str(caught.value) for part in case["error"])
        assert not list(tmp_path.glob("datasets/*/*/manifest.json"))
        return
    if case["name"] in REFUSED:
        assert case["may_refuse"]
        with pytest.raises(UserError, match=REFUSED[case["name"]]):
            build(tmp_path, files, **case["config"])
        return
    built = build(tmp_path, files, **case["config"])
    assert {name: built.column(name, split) for name in case.get("columns", {})} == case.get("columns", {})
    assert built.vocabulary == case.get("vocabulary", built.vocabulary)
    assert set(case.get("has", ())) <= set(built.vocabulary)
    assert set(case.get("lacks", ())).isdisjoint(built.vocabulary)
    assert all(part in " ".join(built.manifest["warnings"]) for part in case.get("warning", ()))
    assert case.get("counts", {}).items() <= built.counts(split).items()
