"""Pairs, triplets, exams, an expanded tokenizer and Megatron's files, each in the library that trains on them."""

import csv
import json
import re
from contextlib import chdir
from copy import deepcopy
from importlib.util import find_spec

import pytest

from support import MBERT, ROOT, build, hub, need, run_examples
from training_support import randomized, trainer_loss

pytestmark = pytest.mark.engines

SMOL, SAMPLES = "HuggingFaceTB/SmolLM2-135M-Instruct", ROOT / "run_configs/sample"


def run_page(page, folder):
    """Run a page's examples, and give their variables."""
    import datasets

    text, variables = (ROOT / page).read_text("utf-8"), {}
    run_examples(text.replace("```python", "```"), folder)
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "hf")
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)), variables)
    variables.get("options", {})["output_dir"] = str(folder / "trained")
    return variables


def records_of(name):
    return list(map(json.loads, (SAMPLES / name).read_text("utf-8").splitlines()))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    need(find_spec("sentence_transformers"), "sentence-transformers is not installed")
    hub(SMOL), hub(MBERT)
    return run_page("docs/ranking.md", tmp_path_factory.mktemp("ranking"))


@pytest.mark.parametrize("layout", ["messages", "texts", "whole texts"])
def test_trl_has_the_loss_of_its_own_preprocessing(layout, page, tmp_path):
    import datasets
    import transformers
    import trl

    records = records_of("preferences.jsonl")[5:8]
    if layout != "messages":
        records = [{key: " " * (key != "prompt") + own[0]["content"] for key, own in each.items()} for each in records]
    if layout == "whole texts":
        records = [{key: each["prompt"] + each[key] for key in ("chosen", "rejected")} for each in records]
    files, keys = {"a.jsonl": "\n".join(map(json.dumps, records))}, {key: key for key in records[0]}
    built = build(tmp_path, files, input=keys, tokenizer={"kind": "pretrained", "source": SMOL})
    both = (
        datasets.load_dataset(str(built.path), split="train", cache_dir=tmp_path / "hf"),
        datasets.Dataset.from_list(records),
    )
    tokenizers = [transformers.AutoTokenizer.from_pretrained(each) for each in (built.path, SMOL)]
    scorer, policy, options = randomized(page["scorer"]), randomized(page["policy"]), page["options"] | {"bf16": False}
    losses = []
    for rows, tokenizer in zip(both, tokenizers, strict=True):
        data = {"train_dataset": rows, "processing_class": tokenizer}
        reward = trl.RewardTrainer(deepcopy(scorer), trl.RewardConfig(**options), **data)
        direct = trl.DPOTrainer(deepcopy(policy), page["reference"], trl.DPOConfig(**options), **data)
        losses.append([trainer_loss(reward), trainer_loss(direct)])
    assert losses[0] == pytest.approx(losses[1], rel=1e-5) and min(abs(each - 0.693) for each in losses[0]) > 0.001
    assert list(direct.train_dataset["prompt_ids"]) == [
        ids[:length] for ids, length in zip(built.column("chosen_ids"), built.column("prompt_length"), strict=True)
    ]


def test_a_multiple_choice_model_has_the_loss_of_transformers_preprocessing(page):
    import torch
    import transformers

    with (SAMPLES / "exam.csv").open(encoding="utf-8") as file:
        records = list(csv.DictReader(file))
    model, tokenizer = randomized(page["chooser"]), transformers.AutoTokenizer.from_pretrained(MBERT)
    assert type(model) is type(transformers.AutoModelForMultipleChoice.from_config(model.config))
    features = [
        {**tokenizer([each["question"]] * 4, [each[key] for key in "ABCD"]), "label": "ABCD".index(each["answer"])}
        for each in records
    ]
    with torch.no_grad():
        expected = model(**transformers.DataCollatorForMultipleChoice(tokenizer)(features)).loss.item()
    trainer = transformers.Trainer(
        model, transformers.TrainingArguments(**page["options"]), train_dataset=page["questions"]
    )
    assert trainer_loss(trainer) == pytest.approx(expected, rel=1e-4)


def test_sentence_transformers_has_the_loss_of_the_original_triplets(page):
    import datasets

    original = datasets.Dataset.from_list(
        [
            {"anchor": each["query"], "positive": each["positive"], "negative": negative}
            for each in records_of("passages.jsonl")
            for negative in each["negatives"]
        ]
    )
    model, arguments = page["embedder"], page["SentenceTransformerTrainingArguments"](**page["options"])
    trainer = page["SentenceTransformerTrainer"](
        model, arguments, original, loss=page["MultipleNegativesRankingLoss"](model)
    )
    ours, theirs = (trainer.evaluate(each)["eval_loss"] for each in (page["triplets"], original))
    assert ours == pytest.approx(theirs) and ours > 0


def test_the_recipe_for_new_tokens_leaves_the_logits_of_english_as_they_were(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM

    made, original = run_page("docs/expansion.md", tmp_path), AutoModelForCausalLM.from_pretrained(hub(SMOL))
    ids = made["tokenizer"]("The ferry leaves at dawn, and gulls follow it.", return_tensors="pt")
    with torch.no_grad():
        before, after = (model.float()(**ids).logits for model in (original, made["model"]))
    assert after.shape[-1] == before.shape[-1] + 200
    torch.testing.assert_close(after[..., :-200], before)
    weights, last = made["model"].get_input_embeddings().weight, made["dataset"].vocabulary.old_ids[-1].as_py()
    torch.testing.assert_close(weights[-1], weights[last].mean(dim=0), atol=0.01, rtol=0.01)


@pytest.mark.parametrize(("source", "bits"), [(SMOL, 16), ("HuggingFaceTB/SmolLM3-3B", 32)])
def test_megatron_reads_whole_documents(source, bits, tmp_path):
    need(find_spec("megatron"), "megatron-core is not installed")
    from megatron.core.datasets.indexed_dataset import IndexedDataset
    from transformers import AutoTokenizer

    texts = ["배가 항구에 닿았다. " * 900, *(SAMPLES / "english.txt").read_text("utf-8").splitlines()]
    texts, tokenizer = list(filter(str.strip, texts)), AutoTokenizer.from_pretrained(hub(source))
    settings = {
        "tokenizer": {"kind": "pretrained", "source": source},
        "sequence": {"max_length": 8, "overflow": "pack"},
    }
    built = build(tmp_path, {"a.txt": "\n".join(texts)}, output={"formats": ["megatron"], "num_shards": 2}, **settings)
    shards = [IndexedDataset(str(path.with_suffix(""))) for path in sorted(built.path.glob("megatron/*.idx"))]
    documents = [shard[index] for shard in shards for index in range(len(shard))]
    assert [each.tolist() for each in documents] == [
        [*ids, tokenizer.eos_token_id] for ids in tokenizer(texts)["input_ids"]
    ]
    assert {8 * each.itemsize for each in documents} == {bits}
    assert all(shard.document_indices.tolist() == list(range(len(shard) + 1)) for shard in shards)
