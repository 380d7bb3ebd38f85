import random

import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from support import MBERT, build, hub

TEXTS = {"a.txt": "a b c\nb c\n"}  # b, c and a get the ids 5 to 7, and [SEP] has 3
GPT2 = "openai-community/gpt2"


def rows(folder, files=TEXTS, **config):
    built = build(folder, files, task="causal_lm", **config)
    table = built.table().to_pydict()
    if not config.get("output"):
        assert Dataset.open(built.path).encoder().encode_batch(files["a.txt"].splitlines()) == table
    return table


def test_each_document_ends_in_the_separator_and_padding_has_no_label(tmp_path):
    assert rows(tmp_path, sequence={"max_length": 5}) == {
        "input_ids": [[7, 5, 6, 3, 0], [5, 6, 3, 0, 0]],
        "attention_mask": [[1, 1, 1, 1, 0], [1, 1, 1, 0, 0]],
        "labels": [[7, 5, 6, 3, -100], [5, 6, 3, -100, -100]],
    }


def test_a_row_that_is_cut_short_teaches_no_end(tmp_path):
    assert rows(tmp_path, sequence={"max_length": 3})["labels"] == [[7, 5, 6], [5, 6, 3]]
    windows = rows(tmp_path, sequence={"max_length": 2, "overflow": "window"})
    assert windows["labels"] == [[7, 5], [6, 3], [5, 6], [3, -100]]


def test_packed_rows_keep_their_documents_apart(tmp_path):
    assert rows(tmp_path, sequence={"max_length": 5, "overflow": "pack"}) == {
        "input_ids": [[7, 5, 6, 3, 5], [6, 3, 0, 0, 0]],
        "labels": [[-100, 5, 6, 3, -100], [-100, 3, -100, -100, -100]],
        "position_ids": [[0, 1, 2, 3, 0], [0, 1, 0, 1, 2]],
        "seq_lengths": [[4, 1], [2, 3]],
        "document_ids": [[0, 0, 0, 0, 1], [0, 0, -1, -1, -1]],
    }


@pytest.mark.parametrize("seed", range(4))
def test_packing_loses_no_token_shuffled_ragged_or_with_further_columns(tmp_path, seed):
    draw = random.Random(seed)
    lines = [" ".join(draw.choices("가나다라", k=draw.randint(1, 20))) for _ in range(40)]
    sequence = {"max_length": draw.randint(2, 30), "overflow": "pack", "padding": ["post", "none"][seed % 2]}
    output = {"shuffle_seed": [None, 1][seed // 2], "tokens": True, "offsets": True, "special_tokens_mask": True}
    built = build(tmp_path, {"a.txt": "\n".join(lines)}, task="causal_lm", sequence=sequence, output=output)
    tokens = [token for row in built.column("tokens") for token in row if token != "[PAD]"]
    assert sorted(tokens) == sorted(token for line in lines for token in [*line.split(), "[SEP]"])
    for row in next(Dataset.open(built.path).batches("train", 1000, pad=True)).to_pylist():
        assert row["position_ids"] == [place for length in row["seq_lengths"] for place in range(length)]
        places = zip(row["input_ids"], row["position_ids"], row["document_ids"], strict=True)
        assert row["labels"] == [index if place and document >= 0 else -100 for index, place, document in places]
        assert row["special_tokens_mask"] == [index < 5 for index in row["input_ids"]] and "attention_mask" not in row


@pytest.mark.parametrize(
    ("source", "separator", "expected"),
    [
        (GPT2, None, [64, 50256]),
        (GPT2, "\n", [64, 198]),
        (MBERT, None, [101, 169, 102]),
        (MBERT, "[MASK]", [101, 169, 103]),
    ],
)
def test_a_pretrained_tokenizers_separator(tmp_path, source, separator, expected):
    tokenizer, sequence = (
        {"kind": "pretrained", "source": hub(source)},
        {"max_length": "longest", "separator": separator},
    )
    table = rows(tmp_path, {"a.txt": "a"}, tokenizer=tokenizer, sequence=sequence)
    assert table == {"input_ids": [expected], "attention_mask": [[1] * len(expected)], "labels": [expected]}


@pytest.mark.parametrize(("kind", "separator"), [("bpe", "<eod>"), ("wordpiece", None)])
def test_a_trained_tokenizer_is_stored_with_the_separator_as_its_end(tmp_path, kind, separator):
    from transformers import AutoTokenizer

    tokenizer, sequence = {"kind": kind, "special_tokens": ["<eod>"]}, {"max_length": None, "separator": separator}
    built = build(tmp_path, TEXTS, task="causal_lm", tokenizer=tokenizer, sequence=sequence)
    stored = AutoTokenizer.from_pretrained(built.path)
    assert stored.eos_token_id == built.column("labels")[0][-1] and "token_type_ids" not in stored("a")


def test_a_separator_also_serves_packed_text(tmp_path):
    tokenizer = {"kind": "bpe", "special_tokens": ["<eod>"]}
    built = build(tmp_path, {"a.txt": "a"}, tokenizer=tokenizer, sequence={"overflow": "pack", "separator": "<eod>"})
    assert [built.vocabulary[index] for index in built.column("input_ids")[0][:4]] == ["[CLS]", "a", "<eod>", "[PAD]"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"task": "causal_lm", "sequence": {"separator": "<end>"}}, "no single token"),
        ({"task": "causal_lm", "sequence": {"overflow": "pack", "padding": "pre"}}, "padded at their end"),
        ({"task": "causal_lm", "input": {"label": "$file"}}, "input.label does not apply"),
        ({"sequence": {"separator": "a"}}, "separator does not apply"),
    ],
)
def test_what_cannot_apply_is_refused(tmp_path, config, message):
    with pytest.raises(UserError, match=message):
        build(tmp_path, TEXTS, **config)
