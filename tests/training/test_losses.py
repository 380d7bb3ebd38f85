"""The trainer is the judge: a model's loss on the shards, as they are, is its loss on the records one by one."""

import json
import random
from itertools import accumulate, pairwise

import pytest

from support import build, hub
from training_support import randomized, summed_loss, trainer_loss

pytestmark = pytest.mark.engines

SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
SENTENCES = [
    "The ferry leaves at dawn.",
    "배가 항구에 닿았다.",
    "Gulls follow it for a while, and then turn back.",
    "안개",
    "By noon the island is a thin line.",
]
TRAINERS = ["Trainer", "Trainer with the tokenizer", "SFTTrainer", "SFTTrainer without padding"]
PADDED, PACKED = {}, {"max_length": 200, "overflow": "pack"}


def documents(count):
    draw = random.Random(count)
    return [" ".join(draw.choices(SENTENCES, k=draw.randint(1, 4))) for _ in range(count)]


def tiny_llama():
    from transformers import LlamaConfig, LlamaForCausalLM

    size = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    return randomized(LlamaForCausalLM(LlamaConfig(vocab_size=49152, **size)))


def loss_under(trainer, model, built, folder):
    import datasets
    import transformers
    import trl

    rows = datasets.load_dataset(str(built.path), split="train", cache_dir=folder / "hf")
    tokenizer = transformers.AutoTokenizer.from_pretrained(built.path)
    options = {"output_dir": folder / "trained", "use_cpu": True, "report_to": []}
    if trainer.startswith("SFT"):
        config = trl.SFTConfig(max_length=None, bf16=False, padding_free="without" in trainer, **options)
        return trainer_loss(trl.SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer))
    given = tokenizer if "tokenizer" in trainer else None
    arguments = transformers.TrainingArguments(**options)
    return trainer_loss(transformers.Trainer(model, arguments, train_dataset=rows, processing_class=given))


@pytest.fixture(scope="module")
def chats():
    """Conversations, each with its ids and labels from transformers: an answer is what it adds to its prompt."""
    from transformers import AutoTokenizer

    tokenizer, draw, found = AutoTokenizer.from_pretrained(hub(SMOL)), random.Random(0), []
    for _ in range(7):
        roles = ["user", "assistant"] * draw.randint(1, 2)
        messages = [{"role": role, "content": draw.choice(SENTENCES)} for role in roles]
        ids = tokenizer.apply_chat_template(messages)["input_ids"]
        labels = [-100] * len(ids)
        for answer in range(1, len(messages), 2):
            start = len(tokenizer.apply_chat_template(messages[:answer], add_generation_prompt=True)["input_ids"])
            stop = ids.index(tokenizer.eos_token_id, start) + 1
            labels[start:stop] = ids[start:stop]
        found.append((messages, {"input_ids": ids, "labels": labels}))
    return found


def build_chats(folder, chats, sequence):
    files = {"a.jsonl": "\n".join(json.dumps({"messages": messages}) for messages, _ in chats)}
    tokenizer = {"kind": "pretrained", "source": SMOL}
    return build(folder, files, input={"messages": "messages"}, tokenizer=tokenizer, sequence=sequence)


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("sequence", [{"max_length": "longest"}, PACKED], ids=["padded", "packed"])
def test_chat(tmp_path, chats, sequence, trainer):
    model, built = tiny_llama(), build_chats(tmp_path, chats, sequence)
    expected = summed_loss(model, [row for _, row in chats])
    assert loss_under(trainer, model, built, tmp_path) == pytest.approx(expected, abs=1e-3)


def test_the_loss_tells_if_packed_conversations_see_each_other(tmp_path, chats):
    model, rows = tiny_llama(), build_chats(tmp_path, chats, PACKED).table().select(["input_ids", "labels"])
    assert abs(summed_loss(model, rows.to_pylist()) - summed_loss(model, [row for _, row in chats])) > 0.01


def as_trl_prepares(source, texts, length=None):
    """Each document's ids and its end of text. With a length, cut where the rows of the packed stream end."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    encoded = [tokenizer(text + tokenizer.eos_token)["input_ids"] for text in texts]
    stream = [index for ids in encoded for index in ids]
    edges = sorted({0, *accumulate(map(len, encoded)), *(range(0, len(stream), length) if length else ())})
    return [dict.fromkeys(["input_ids", "labels"], stream[start:stop]) for start, stop in pairwise(edges)]


def build_documents(folder, source, texts, sequence):
    tokenizer = {"kind": "pretrained", "source": hub(source)}
    return build(folder, {"a.txt": "\n".join(texts)}, task="causal_lm", tokenizer=tokenizer, sequence=sequence)


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("sequence", [PADDED, PACKED], ids=["padded", "packed"])
def test_causal_lm(tmp_path, sequence, trainer):
    model, texts = tiny_llama(), documents(14)
    built = build_documents(tmp_path, SMOL, texts, sequence)
    expected = summed_loss(model, as_trl_prepares(SMOL, texts, sequence.get("max_length")))
    assert loss_under(trainer, model, built, tmp_path) == pytest.approx(expected, abs=1e-3)


def test_causal_lm_padded_in_front(tmp_path):
    model, texts = tiny_llama(), documents(6)
    built = build_documents(tmp_path, SMOL, texts, {"padding": "pre"})
    expected = summed_loss(model, as_trl_prepares(SMOL, texts))
    assert loss_under("Trainer", model, built, tmp_path) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("trainer", ["Trainer", "SFTTrainer"])
@pytest.mark.parametrize("sequence", [{"max_length": "longest"}, PACKED], ids=["padded", "packed"])
def test_real_gpt2(tmp_path, sequence, trainer):
    from transformers import AutoModelForCausalLM

    texts = documents(5)
    built = build_documents(tmp_path, GPT2, texts, sequence)
    model = AutoModelForCausalLM.from_pretrained(GPT2, attn_pdrop=0.0, embd_pdrop=0.0, resid_pdrop=0.0)
    model.loss_type = "ForCausalLM"  # else Trainer counts GPT-2's first labels, which nothing predicts, in the mean
    expected = summed_loss(model, as_trl_prepares(GPT2, texts, 200 if sequence is PACKED else None))
    loss = loss_under(trainer, model, built, tmp_path)
    print(f"loss {loss:.5f} on the shards, and {expected:.5f} on the records")
    assert loss == pytest.approx(expected, abs=1e-3)


def test_real_gpt2_on_the_rows_of_a_plain_text(tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    [text], tokenizer = documents(1), {"kind": "pretrained", "source": hub(GPT2)}
    [row] = build(tmp_path, {"a.txt": text}, tokenizer=tokenizer, sequence={"max_length": None}).table().to_pylist()
    model = AutoModelForCausalLM.from_pretrained(GPT2)
    given = {name: torch.tensor([values]) for name, values in row.items()}
    expected = AutoTokenizer.from_pretrained(GPT2)(text, return_tensors="pt")
    losses = [model(**inputs, labels=inputs["input_ids"]).loss.item() for inputs in (given, expected)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)
