"""Whole chats: reasoning, tool calls and a record's further fields, in the layouts that they come in."""

import csv
import io
import json
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from malmoi.pipeline import Dataset
from malmoi.pipeline.cli.suggesting.config import suggest
from malmoi.transforms.errors import UserError
from support import RAGGED, build, hub, write_files

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
TURN = (
    "{% if m.reasoning_content %}<why>{{ m.reasoning_content }}</why>{% endif %}{{ m.content }}"
    "{% for call in m.tool_calls %}<do>{{ call.function | tojson }}</do>{% endfor %}"
)
TOOLS = "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>{% endif %}"


def template(turn=TURN + "<|im_end|>", before=TOOLS, where=""):
    return (
        before + "{% for m in messages " + where + " %}<|im_start|>{{ m.role + '\n' }}" + turn + "{% endfor %}" + PROMPT
    )


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(arguments):
    return {"type": "function", "function": {"name": "tide", "arguments": arguments}}


TIDE = {"name": "tide", "description": "물때"}
CALLING = [say("user", "물때는?"), say("assistant", "", tool_calls=[call({"port": "목포"})]), say("tool", "만조")]
CALLING.append(say("assistant", "만조입니다"))
HISTORY = [
    say("system", "짧게"),
    say("user", "배는?"),
    say("assistant", "떠났어"),
    say("user", "언제?"),
    say("assistant", "아까"),
]


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(hub(SMOL))


def chat(folder, records, source=None, name="a.jsonl", input=None, tokenizer=None, **config):
    data = records if isinstance(records, bytes | str) else "\n".join(map(json.dumps, records))
    return build(
        folder,
        {name: data, "t.jinja": source or template()},
        task="chat",
        input={"paths": name, **(input or {"messages": "messages"})},
        tokenizer={"kind": "pretrained", "source": hub(SMOL), "chat_template": "t.jinja", **(tokenizer or {})},
        **{"sequence": RAGGED} | config,
    )


def learned(tokenizer, built):
    return [tokenizer.decode([label for label in labels if label >= 0]) for labels in built.column("labels")]


def ids_of(tokenizer, messages, tools=None, **options):
    return tokenizer.apply_chat_template(messages, tools, chat_template=template(), **options)["input_ids"]


OPENAI = [CALLING[0], say("assistant", None, tool_calls=[call('{"port": "목포"}')]), *CALLING[2:]]
OLDER_OPENAI = [CALLING[0], say("assistant", None, function_call=call('{"port": "목포"}')["function"])]
OLDER_OPENAI += [say("function", "만조"), CALLING[3]]
SHAREGPT = [
    {"from": "human", "value": "물때는?"},
    {"from": "function_call", "value": json.dumps(call({"port": "목포"})["function"])},
    {"from": "observation", "value": "만조"},
    {"from": "gpt", "value": "만조입니다"},
]
WRAPPED = [{"type": "function", "function": TIDE}]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": OPENAI, "tools": WRAPPED},
        {"messages": OLDER_OPENAI, "functions": [TIDE]},
        {"messages": SHAREGPT, "Tools": json.dumps([TIDE])},
        json.loads(
            unicodedata.normalize("NFD", json.dumps({"messages": CALLING, "tools": WRAPPED}, ensure_ascii=False))
        ),
    ],
    ids=["OpenAI", "older OpenAI", "ShareGPT", "decomposed"],
)
def test_a_tool_call_in_each_layout(tmp_path, tokenizer, record):
    built = chat(tmp_path, [record])
    assert built.column("input_ids") == [ids_of(tokenizer, CALLING, WRAPPED)]
    assert learned(tokenizer, built) == [
        '<do>{"name": "tide", "arguments": {"port": "목포"}}</do><|im_end|>만조입니다<|im_end|>'
    ]
    prompt = Dataset.open(built.path).encoder().encode_prompt(CALLING[:3], tools=WRAPPED)
    assert prompt["input_ids"] == ids_of(tokenizer, CALLING[:3], WRAPPED, add_generation_prompt=True)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "from_json.parquet"])
def test_files_that_datasets_wrote(tmp_path, monkeypatch, tokenizer, name):
    import datasets

    def record(**arguments):
        tool = {"name": "tide", "parameters": {"properties": {key: {"description": "항구"} for key in arguments}}}
        messages = [CALLING[0], say("assistant", "", tool_calls=[call(arguments)])]
        return {"messages": messages, "tools": [{"type": "function", "function": tool}]}

    records = [record(port="목포"), record(day=3)]
    write_files(tmp_path, {"given.jsonl": "\n".join(map(json.dumps, records))})
    monkeypatch.chdir(tmp_path)
    if name.startswith("from_json"):  # which keeps objects of mixed keys as JSON text
        table = datasets.Dataset.from_json("given.jsonl", cache_dir="hf")
    else:
        table = datasets.Dataset.from_list(records)
    (table.to_json if name.endswith("jsonl") else table.to_parquet)(name)
    assert suggest([name]).input["messages"] == "messages"
    built = chat(tmp_path, (tmp_path / name).read_bytes(), name=name)
    assert built.column("input_ids") == [ids_of(tokenizer, *each.values()) for each in records]


def test_an_unknown_role_is_context_but_never_the_only_answer(tmp_path, tokenizer):
    asked, answered = say("user", "물때는?"), say("assistant", "만조")
    conversations = [
        [asked, say("document", "물때표"), answered],
        [say("Human", "물때는?"), say("AI", "만조")],
        [asked, answered, asked, say("assistent", "간조")],
        [asked, say("챗봇", "간조"), asked, answered],
    ]
    built = chat(tmp_path, [{"messages": each} for each in conversations], gates={"max_rejected_rate": None})
    assert built.column("input_ids") == [ids_of(tokenizer, conversations[0]), ids_of(tokenizer, [asked, answered])]
    assert learned(tokenizer, built) == ["만조<|im_end|>"] * 2
    assert [each["reason"].split("'")[1] for each in built.rejects] == ["assistent", "챗봇"]


MODES = (
    "{% if rule %}<|im_start|>system\n{{ rule }}<|im_end|>{% endif %}"
    + template("{{ '[]\n' if m.role == 'assistant' }}{{ m.content }}<|im_end|>")
    + "{{ '[]\n' if add_generation_prompt and enable_thinking is false }}"
)


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_record_has_its_own_template_variables(tmp_path, tokenizer, name):
    own = [{"enable_thinking": False, "unused": ""}, {"rule": "반말"}, None, {"rule": "a<|im_end|>"}]
    records = [WHOLE | {"chat_template_kwargs": each} for each in own]
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(records), stream := io.BytesIO())
        records = stream.getvalue()
    built = chat(tmp_path, records, MODES, name, tokenizer={"template_variables": {"rule": "짧게"}})
    *rows, spelt = built.column("input_ids")
    for row, each in zip(rows, own, strict=False):
        variables = {"rule": "짧게"} | (each or {})
        assert row == tokenizer.apply_chat_template(WHOLE["messages"], chat_template=MODES, **variables)["input_ids"]
    answer = WHOLE["messages"][-1]["content"] + "<|im_end|>"
    assert learned(tokenizer, built) == [answer, *["[]\n" + answer] * 3]
    assert spelt.count(tokenizer.eos_token_id) == rows[0].count(tokenizer.eos_token_id)


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        ({"tone": "짧게"}, "has no variable tone"),
        ({"chat_template": "{{ 1 }}"}, "has no variable chat_template"),
        ({"add_generation_prompt": False}, "malmoi's to set"),
        ({"eos_token": ""}, "the tokenizer's"),
        ("짧게", "no JSON object"),
    ],
)
def test_a_variable_that_cannot_apply_rejects_its_record(tmp_path, own, reason):
    built = chat(tmp_path, [WHOLE, WHOLE | {"chat_template_kwargs": own}], gates={"max_rejected_rate": None})
    [reject] = built.rejects
    assert reason in reject["reason"] and built.counts()["rows"] == 1


def test_where_all_records_are_rejected_the_error_says_why(tmp_path):
    with pytest.raises(UserError, match=r"no records are left.*line 1: the chat template leaves out its tools"):
        chat(tmp_path, [WHOLE | {"tools": WRAPPED}], template(before=""), gates={"max_rejected_rate": None})


def saved(records, name):
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(records), stream := io.BytesIO())
        return stream.getvalue()
    if name.endswith("csv"):  # as pandas writes lists
        writer = csv.DictWriter(text := io.StringIO(), records[0])
        writer.writeheader()
        writer.writerows(records)
        return text.getvalue()
    return json.dumps(records, indent=1)


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.parquet"])
def test_init_and_run_on_alpacas_layout(tmp_path, monkeypatch, tokenizer, name):
    records = [
        {"instruction": "언제?", "input": "", "output": "아까", "system": "짧게", "history": [["배는?", "떠났어"]]},
        {"instruction": "글을 옮겨", "input": "안개", "output": "thick fog", "system": "", "history": []},
        {"instruction": "또 없니", "output": "이제 없어"},
    ]
    write_files(tmp_path, {name: saved(records, name)})
    monkeypatch.chdir(tmp_path)
    proposed = yaml.safe_load(suggest([name]).config)
    assert proposed["task"] == "chat" and proposed["input"].pop("splits")

    keys = proposed["input"] | {"system_prompt": "바다 이야기"}
    conversations = [
        HISTORY,
        [say("system", "바다 이야기"), say("user", "글을 옮겨\n안개"), say("assistant", "thick fog")],
        [say("system", "바다 이야기"), say("user", "또 없니"), say("assistant", "이제 없어")],
    ]
    built = chat(tmp_path, saved(records, name), name=name, input=keys)
    assert built.column("input_ids") == [ids_of(tokenizer, each) for each in conversations]
    prompt = Dataset.open(built.path).encoder().encode_prompt("또 없니")["input_ids"]
    assert prompt == ids_of(tokenizer, conversations[2][:2], add_generation_prompt=True)


def test_a_further_column_may_be_renamed_or_passed_over_but_not_misspelt(tmp_path, tokenizer):
    records = [{"messages": HISTORY[1:], "persona": "짧게", "system": "crawler 2"}]
    for column, messages in (("persona", HISTORY), (None, HISTORY[1:])):
        built = chat(tmp_path, records, input={"messages": "messages", "system": column})
        assert built.column("input_ids") == [ids_of(tokenizer, messages)]
    with pytest.raises(UserError, match=r"no record has a value for 'personna'; check input\.system"):
        chat(tmp_path, records, input={"messages": "messages", "system": "personna"})


@pytest.mark.parametrize(
    "turn",
    [
        TURN + "<|im_end|>",
        "{% if m.role == 'assistant' %}{% generation %}"
        + TURN
        + "{% endgeneration %}{% else %}"
        + TURN
        + "{% endif %}<|im_end|>",
    ],
    ids=["found by the prompt", "in blocks that stop short"],
)
def test_reasoning_is_learned_and_an_answer_that_is_marked_is_not(tmp_path, tokenizer, turn):
    asked = say("user", "왜?")
    marked = [
        say("assistant", "몰라", train=False),
        asked,
        say("assistant", "글쎄", weight=0),
        asked,
        say("assistant", "음", train="False"),
    ]
    records = [
        {"messages": [asked, *marked, asked, say("assistant", "달", **{key: "당긴다"})]}
        for key in ("reasoning", "thinking")
    ]
    assert learned(tokenizer, chat(tmp_path, records, template(turn))) == ["<why>당긴다</why>달<|im_end|>"] * 2


def test_a_messages_keys_may_have_any_letter_case(tmp_path, tokenizer):
    messages = [say("user", "왜?"), say("assistant", "글쎄", weight=0), *CALLING]
    respelt = [{key.title(): value for key, value in each.items()} for each in messages]
    built = chat(tmp_path, [{"messages": messages}, {"messages": respelt}])
    for column in ("input_ids", "labels"):
        assert built.column(column)[0] == built.column(column)[1]


def test_a_conversation_that_its_template_refuses_is_listed_as_a_record(tmp_path):
    refused = {"messages": CALLING, "tools": WRAPPED}
    built = chat(tmp_path, [WHOLE, refused], PLAIN, gates={"max_rejected_rate": None})
    assert [json.loads(each["raw"]) for each in built.rejects] == [refused]


def test_answers_far_into_a_long_conversation(tmp_path, tokenizer):
    messages = [say("system", "짧게"), *(CALLING[:1] + CALLING[1:3] * 30 + CALLING[3:]) * 2]
    expected = '<do>{"name": "tide", "arguments": {"port": "목포"}}</do><|im_end|>' * 30 + "만조입니다<|im_end|>"
    assert learned(tokenizer, chat(tmp_path, [{"messages": messages}])) == [expected * 2]


@pytest.mark.parametrize("exchanges", [1, 20])
@pytest.mark.parametrize("last", [("", "끝"), ("", ""), (" ", "끝")])
def test_blank_messages_near_and_far(tmp_path, tokenizer, exchanges, last):
    messages = [*HISTORY[1:3] * exchanges, *[say("user", last[0]), say("assistant", last[1])] * 2]
    expected = "떠났어<|im_end|>" * exchanges + f"{last[1]}<|im_end|>" * 2
    assert learned(tokenizer, chat(tmp_path, [{"messages": messages}])) == [expected]


def test_calls_and_reasoning_are_masked_by_value_and_tell_conversations_apart(tmp_path, tokenizer):
    def record(**arguments):
        return {
            "messages": [
                CALLING[0],
                say("assistant", None, reasoning="주소\nsea@example.com", tool_calls=[call(arguments)]),
            ]
        }

    records = [record(card=4111111111111111), record(day=1), record(day=1)]
    built = chat(tmp_path, records, clean={"mask": ["email", "card"], "deduplicate": True})
    assert learned(tokenizer, built) == [
        f'<why>주소\n[EMAIL]</why><do>{{"name": "tide", "arguments": {arguments}}}</do><|im_end|>'
        for arguments in ('{"card": "[CARD]"}', '{"day": 1}')
    ]


WHOLE = {"messages": [say("user", "안녕"), say("assistant", "응")]}
REASONED = {"messages": [say("user", "왜?"), say("assistant", "달", reasoning_content="당긴다")]}
PLAIN = template("{{ m.content }}<|im_end|>")


@pytest.mark.parametrize(
    ("source", "record", "reason"),
    [
        (PLAIN, {"messages": CALLING}, "leaves out a tool call of its message 2"),
        (
            template().replace("m.tool_calls", "(m.tool_calls or [])[:1]"),
            {"messages": [CALLING[0], say("assistant", "", tool_calls=[call({}), call({})])]},
            "a tool call",
        ),
        (
            template(where="if m.role != 'tool'"),
            {"messages": CALLING},
            "leaves out text of its message 3, whose role is 'tool'",
        ),
        (template(where="if m.role != 'system'"), WHOLE | {"system": "짧게"}, "whose role is 'system'"),
        (template(before=""), WHOLE | {"tools": WRAPPED}, "leaves out its tools"),
        (PLAIN, REASONED, "leaves out the reasoning"),
        (
            PLAIN.replace("m.content", "m.content.split('</think>')[-1]"),
            {"messages": [say("user", "왜?"), say("assistant", "<think>당긴다</think>달")]},
            "the reasoning",
        ),
        (
            template(TURN.replace("m.content", "m.content.split('<think>')[-1]") + "<|im_end|>"),
            {"messages": [say("user", "왜?"), say("assistant", "먼저 <think>당긴다</think>달")]},
            "leaves out text of its message 2",
        ),
        (
            PLAIN,
            {"messages": [say("user", "왜?"), say("assistant", None, reasoning="당긴다"), *HISTORY[1:3]]},
            "is all of",
        ),
        (PLAIN, {"messages": [*REASONED["messages"], say("user", "그렇구나")]}, "leaves out the reasoning"),
        (None, {"messages": [CALLING[0], say("assistant", "", tool_calls=[call('{"a": "\\ud83d"}')])]}, "surrogate"),
        (None, {"messages": HISTORY, "system": "길게"}, "keep one"),
        (None, WHOLE | {"history": [["배는?"]]}, "not a list of [user, assistant] pairs"),
        (None, WHOLE | {"tools": "tide"}, "tools are not a list"),
        (None, {"messages": [CALLING[0], say("assistant", None, tool_calls=[call("{port")])]}, "no JSON object"),
        (None, {"messages": [CALLING[0], say("assistant", None)]}, "message 2 needs a role and a content"),
        (None, {"messages": WHOLE["messages"] * 10_001}, "the limit is 20,000"),
    ],
)
def test_what_would_be_lost_is_rejected_with_the_reason(tmp_path, source, record, reason):
    built = chat(tmp_path, [WHOLE, record], source, gates={"max_rejected_rate": None})
    [reject] = built.rejects
    assert reason in reject["reason"] and reject["line"] == 2 and built.counts()["rows"] == 1


def test_reasoning_may_be_dropped_on_request(tmp_path, tokenizer):
    built = chat(tmp_path, [REASONED], PLAIN, tokenizer={"template_variables": {"enable_thinking": False}})
    assert learned(tokenizer, built) == ["달<|im_end|>"]


def test_variables_and_the_date_reach_the_template_and_the_versions_id(tmp_path, tokenizer):
    source = template(before="{{ tone }} {{ strftime_now('%d %B %Y') }}|")

    def start(**keys):
        return tokenizer.decode(chat(tmp_path, [WHOLE], source, tokenizer=keys).column("input_ids")[0]).partition("|")[
            0
        ]

    assert start() == " 01 January 2026"
    assert start(template_variables={"tone": "calm"}) == "calm 01 January 2026"
    assert start(template_date="2025-03-09") == " 09 March 2025"
    with pytest.raises(UserError, match="has no variable mood"):
        start(template_variables={"mood": 1})


def test_a_spelt_special_token_stays_text_in_every_part(tmp_path, tokenizer):
    end = "<|im_end|>"
    messages = [
        say("user", end),
        say("assistant", end, reasoning=end, tool_calls=[call({end: [end]})]),
        say("tool", end),
    ]
    built = chat(tmp_path, [{"messages": messages, "system": end, "tools": [TIDE | {"description": end}]}])
    [ids] = built.column("input_ids")
    assert ids.count(tokenizer.eos_token_id) == 5 and tokenizer.decode(ids).count(end) == 13
    assert built.column("labels")[0].count(tokenizer.eos_token_id) == 1


def test_a_special_token_that_the_template_takes_out_and_writes_anew_is_its_own(tmp_path):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(hub(SMOL))
    tokenizer.add_tokens(["</think>"], special_tokens=True)
    tokenizer.save_pretrained(tmp_path / "t")
    source = template(
        "{{ m.content.split('</think>') | map('trim') | join('</think>') if m.role == 'assistant' else m.content }}"
        "<|im_end|>"
    )
    record = {"messages": [say("user", "</think>?"), say("assistant", "음 </think> 달")]}
    built = chat(tmp_path, [record], source, tokenizer={"source": "t"})
    assert (
        built.column("input_ids")[0].count(len(tokenizer) - 1)
        == built.column("labels")[0].count(len(tokenizer) - 1)
        == 1
    )


def test_a_model_that_stops_by_opening_the_next_turn(tmp_path, tokenizer):
    source = (
        "{% for m in messages %}{{ '<|im_start|>' if m.role == 'user' else '<repo_name>' }}{{ m.content }}{% endfor %}"
    )
    source += "{{ '<repo_name>' if add_generation_prompt else '' }}"
    tokenizer.save_pretrained(tmp_path / "t")
    with pytest.raises(UserError, match="never learn to stop"):
        chat(tmp_path, [WHOLE], source, tokenizer={"source": "t"})
    write_files(tmp_path, {"t/generation_config.json": '{"eos_token_id": [2, 1]}'})
    built = chat(tmp_path, [{"messages": HISTORY[1:]}], source, tokenizer={"source": "t"})
    assert learned(tokenizer, built) == ["떠났어<|im_start|>아까<|im_start|>"]


def test_a_tokenizers_second_template_takes_the_conversations_with_tools(tmp_path):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(hub(SMOL))
    tokenizer.chat_template = {"default": PLAIN, "tool_use": template(before="With tools. " + TOOLS)}
    tokenizer.save_pretrained(tmp_path / "t")
    records = [WHOLE, {"messages": CALLING, "tools": WRAPPED}]
    built = chat(tmp_path, records, tokenizer={"source": "t", "chat_template": None})
    assert built.column("input_ids") == [tokenizer.apply_chat_template(*each.values())["input_ids"] for each in records]


@pytest.mark.parametrize(
    "system", ["/no_think", "Be kind. /no_think", "간단히 /system_override", "/think", "/think간단히"]
)
def test_smollm3s_switches(tmp_path, system):
    from transformers import AutoTokenizer

    source, messages = hub("HuggingFaceTB/SmolLM3-3B"), [say("system", system), *HISTORY[1:]]
    reference = AutoTokenizer.from_pretrained(source)
    dated = reference.chat_template.replace('strftime_now("%d %B %Y")', '"01 January 2026"')
    expected = reference.apply_chat_template(messages, chat_template=dated, return_assistant_tokens_mask=True)
    built = chat(tmp_path, [{"messages": messages}], tokenizer={"source": source, "chat_template": None})
    assert built.column("input_ids") == [expected["input_ids"]]
    assert [label >= 0 for label in built.column("labels")[0]] == expected["assistant_masks"]
