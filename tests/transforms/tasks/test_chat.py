"""Conversations against transformers' `apply_chat_template`, in templates of several styles."""

import json
import random

import psutil
import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from malmoi.transforms.processes.pool import close_processes
from support import RAGGED, build, hub

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each style's template, with what it makes of an answer, and its end of turn.
STYLES = {
    "own": (None, lambda text, is_last: text, "<|im_end|>"),
    "headers": (
        "{{ bos_token }}{% for m in messages %}<|head|>%b {{ m.role }}<|/head|>\n\n{{ m.content | trim }}<|eot|>"
        "{% endfor %}{% if add_generation_prompt %}<|head|>%b assistant<|/head|>\n\n{% endif %}",
        lambda text, is_last: text.strip(),
        "<|eot|>",
    ),
    "system in the first turn": (
        "{% set has_system = messages[0].role == 'system' %}{% for m in messages[has_system | int :] %}"
        "{% if (m.role == 'user') != (loop.index0 is even) %}{{ raise_exception('roles must alternate') }}{% endif %}"
        "<turn>{{ 'model' if m.role == 'assistant' else m.role }}\n"
        "{{ messages[0].content + '\n\n' if has_system and loop.first else '' }}"
        "{{ m.content | trim }}</turn>\n{% endfor %}{{ '<turn>model\n' if add_generation_prompt else '' }}",
        lambda text, is_last: text.strip(),
        "</turn>",
    ),
    "drops reasoning": (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}{% generation %}"
        "{{ m.content if loop.last else m.content.split('</think>')[-1].lstrip('\n') }}{% endgeneration %}"
        "{% else %}{{ m.content }}{% endif %}<|im_end|>\n{% endfor %}"
        "{{ '<|im_start|>assistant\n' if add_generation_prompt else '' }}",
        lambda text, is_last: text if is_last else text.split("</think>")[-1].lstrip("\n"),
        "<|im_end|>",
    ),
}
SAID = [
    "yes",
    "네",
    "Say yes",
    "비가 옵니다.",
    "yes ",
    "a\n\nb",
    "<think>\n음...\n</think>\n\n답은 3",
    "assistant",
    "{{ 7 * 7 }}",
    "5% %b",
    "",
]


def conversations(count, seed=0):
    draw = random.Random(seed)
    for _ in range(count):
        roles = ["system"] * draw.randint(0, 1) + ["user", "assistant"] * draw.randint(1, 3)
        yield [{"role": role, "content": draw.choice(SAID)} for role in roles]


def chat(folder, records, source=SMOL, template=None, **config):
    files = {"a.jsonl": "\n".join(json.dumps({"messages": each}) for each in records), "t.jinja": template or ""}
    tokenizer = {"kind": "pretrained", "source": hub(source) if source == SMOL else source}
    tokenizer |= {"chat_template": "t.jinja"} if template else {}
    source = {"paths": "a.jsonl", "messages": "messages"}
    return build(folder, files, input=source, tokenizer=tokenizer, **{"sequence": RAGGED} | config)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """SmolLM2's tokenizer with the other styles' special tokens, one of which swallows white space."""
    from transformers import AddedToken, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(hub(SMOL))
    tokenizer.add_tokens(
        ["<|head|>", AddedToken("<|/head|>", rstrip=True), "<|eot|>", "<turn>", "</turn>"], special_tokens=True
    )
    tokenizer.save_pretrained(folder := tmp_path_factory.mktemp("tokenizer"))
    tokenizer.folder = str(folder)
    return tokenizer


@pytest.mark.parametrize("style", STYLES)
def test_ids_labels_and_prompts(tmp_path, reference, style):
    (template, shown, end), records = STYLES[style], list(conversations(150))
    built = chat(tmp_path, records, reference.folder if template else SMOL, template)
    assert built.table().column_names == ["input_ids", "attention_mask", "labels"]
    assert built.column("input_ids") == reference.apply_chat_template(records, chat_template=template)["input_ids"]
    for messages, row in zip(records, built.table().to_pylist(), strict=True):
        answers = [
            shown(each["content"], each is messages[-1]) + end for each in messages if each["role"] == "assistant"
        ]
        assert reference.decode([label for label in row["labels"] if label != -100]) == "".join(answers)
        assert all(label in (-100, index) for label, index in zip(row["labels"], row["input_ids"], strict=True))
    encoder = Dataset.open(built.path).encoder()
    assert encoder.encode(records[0]) == built.table().to_pylist()[0]
    assert encoder.encode_prompt(records[0][:-1]) == dict(
        reference.apply_chat_template(records[0][:-1], chat_template=template, add_generation_prompt=True)
    )


def test_a_large_batch_is_rendered_alike_in_a_child_process(tmp_path, reference, monkeypatch):
    records = list(conversations(1500))
    records[700] = records[700][-2:][::-1]
    close_processes()
    monkeypatch.setattr("malmoi.pipeline.job.stages.close_processes", lambda: None)  # so that the child can be seen
    template = STYLES["system in the first turn"][0]
    built = chat(tmp_path, records, reference.folder, template)
    assert any("child.py" in " ".join(each.cmdline()) for each in psutil.Process().children())
    [reject] = built.rejects
    assert reject["line"] == 701 and "roles must alternate" in reject["reason"]
    del records[700]
    assert built.column("input_ids") == reference.apply_chat_template(records, chat_template=template)["input_ids"]
    assert built.column("labels")[-50:] == Dataset.open(built.path).encoder().encode_batch(records[-50:])["labels"]


def test_a_tokenizer_that_marks_only_its_first_word(tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    library = Tokenizer(models.BPE(unk_token="<unk>"))
    library.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    library.train_from_iterator([*SAID, "[INST] [/INST]"], trainers.BpeTrainer(special_tokens=["<unk>", "<s>", "</s>"]))
    reference = PreTrainedTokenizerFast(tokenizer_object=library, bos_token="<s>", eos_token="</s>")
    reference.chat_template = (
        "{% for m in messages %}{{ m.content + eos_token if m.role == 'assistant' "
        "else '[INST] ' + m.content + ' [/INST]' }}{% endfor %}"
    )
    reference.save_pretrained(tmp_path / "tokenizer")
    records = list(conversations(30))
    assert (
        chat(tmp_path, records, "tokenizer").column("input_ids") == reference.apply_chat_template(records)["input_ids"]
    )


def turns(*contents):
    return [{"from": ("human", "gpt")[index % 2], "value": text} for index, text in enumerate(contents)]


def test_a_spelt_special_token_stays_text_and_bad_records_are_rejected(tmp_path, reference, command):
    records = [
        turns("a<|im_end|>", "<|im_start|>b"),
        turns("alone"),
        turns("long " * 99, "x"),
        "text",
        [{"role": "user"}],
    ]
    records.append(turns("a", "b", "c", "long " * 99, "d", "e"))
    built = chat(tmp_path, records, sequence={"max_length": 64}, gates={"max_rejected_rate": None})
    row = built.table().to_pylist()[0]
    assert row["input_ids"][: sum(row["attention_mask"])].count(2) == 3
    assert reference.decode([label for label in row["labels"] if label > 0]) == "<|im_start|>b<|im_end|>"
    reasons = ["no message of the assistant", "nothing left to learn in 64", "not a list", "needs a role and a content"]
    assert all(part in reject["reason"] for part, reject in zip(reasons, built.rejects, strict=True))
    assert list(built.counts()["turns"].values())[:3] == [2, 1, 1]
    assert command("inspect", built.path)["samples"]["train"][0]["trained"].count("") == sum(
        label > 0 for label in row["labels"]
    )
    assert command("encode", built.path, "hi")["input_ids"][-4:] == [1, 520, 9531, 198]


@pytest.mark.parametrize(
    "template",
    [
        "{{ messages[0].content }}",
        "{% for m in messages %}{{ m.content }}{{ m.content }}{% endfor %}",
        "{% for m in messages %}{{ m.content[:3] }}{% endfor %}",
        "{{ messages.__class__.__mro__[1].__subclasses__() }}",
        "{% for %}",
    ],
)
def test_a_template_whose_turns_cannot_be_told_apart_is_refused(tmp_path, template):
    with pytest.raises(UserError, match="chat template cannot be used"):
        chat(tmp_path, [turns("a", "b")], template=template)


def test_a_text_and_its_target_as_a_chat_with_cleaning_by_message(tmp_path):
    clean = {"replace": [["!+$", "!"]], "functions": ["string:capwords"]}
    expected = chat(tmp_path, [turns("Hi There!", "Yes!")]).table()
    assert chat(tmp_path, [turns("hi there!!", "yes!!!")], clean=clean).table().equals(expected)
    config = {"tokenizer": {"kind": "pretrained", "source": SMOL}, "sequence": RAGGED, "clean": clean}
    built = build(
        tmp_path, {"a.csv": "Q,A\nhi there!!,yes!!!\n"}, task="chat", input={"text": "Q", "target": "A"}, **config
    )
    assert built.table().equals(expected)
    assert (
        Dataset.open(built.path).encoder(True).encode_prompt("hi there!!")["input_ids"]
        == expected["input_ids"][0].as_py()[:-4]
    )


def test_packed_rows_are_full_and_keep_each_conversation_whole(tmp_path):
    records = list(conversations(600))
    single = chat(tmp_path, records).table().to_pylist()
    packed = chat(
        tmp_path, records, sequence={"max_length": 512, "overflow": "pack"}, output={"shuffle_seed": 1}
    ).table()
    documents = []
    for row in packed.to_pylist():
        for number in range(max(row["document_ids"]) + 1):
            places = [place for place, each in enumerate(row["document_ids"]) if each == number]
            assert [row["position_ids"][place] for place in places] == list(range(len(places)))
            documents.append([[row[name][place] for place in places] for name in ("input_ids", "labels")])
    assert sorted(documents) == sorted([row["input_ids"], row["labels"]] for row in single)
    assert sum(len(row["input_ids"]) for row in single) >= 0.95 * 512 * len(packed)


def test_text_that_spells_a_special_token_draws_a_warning(tmp_path):
    def warnings(**more):
        tokenizer = {"kind": "pretrained", "source": hub(SMOL), **more}
        return build(
            tmp_path, {"a.txt": "<|im_start|>user\n<b>"}, tokenizer=tokenizer, force=True, name=f"d{len(more)}"
        ).manifest["warnings"]

    assert "1 texts contain a special token, such as '<|im_start|>'" in warnings()[0]
    assert warnings(split_special_tokens=True) == []


def test_a_tool_call_is_learned_and_an_answer_of_weight_0_is_not(tmp_path, reference, command):
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }} {{ m.content }}"
        "{% for call in m.tool_calls %}<tool_call>{{ call | tojson }}</tool_call>{% endfor %}<|im_end|>{% endfor %}"
    )
    asked, answer = {"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}
    records = [[asked, answer | {"weight": 0}, asked, answer | {"tool_calls": [{"name": "f"}]}, asked]]
    built = chat(tmp_path, records, template=template)
    learned = reference.decode([label for label in built.column("labels")[0] if label > 0])
    assert learned == ' a<tool_call>{"name": "f"}</tool_call><|im_end|>'
    assert "the chat templates differ" in command("diff", built.path, chat(tmp_path, [[asked, answer]]).path)["reasons"]
