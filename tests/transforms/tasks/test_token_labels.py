"""Tags by word, by character and from spans, against a plain alignment and against transformers."""

import json
import random

import pytest

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from support import MBERT, RAGGED, build, hub, shared

NAMES = ["O", "B-LC", "I-LC", "B-PS", "I-PS"]
WORDS = ["서울에", "남산", "김철수가", "갔다", "\u1112\u1161\u11ab강은", "New", "York's", "ﬁne", "3.5km", "의"]
TOKENIZERS = {
    "word": {},
    "morph": {"kind": "morph"},
    "syllable": {"kind": "syllable"},
    "jaso": {"kind": "jaso"},
    "wordpiece": {"kind": "wordpiece"},
    "bpe": {"kind": "bpe"},
    "unigram": {"kind": "unigram"},
    "custom": {"kind": "custom", "function": "shlex:split"},
    "gpt2": {"kind": "pretrained", "source": "openai-community/gpt2"},
}
SEQUENCES = [
    RAGGED,
    {"max_length": 8, "padding": "pre", "truncating": "pre"},
    {"max_length": 9, "overflow": "window", "stride": 2, "label_all_tokens": True},
    {"max_length": 7},
]


def jsonl(records):
    return {"a.jsonl": "\n".join(map(json.dumps, records))}


def entities(spans, tags):
    """Each entity of these words' spans and tags, as conlleval reads them."""
    found, last = [], "O"
    for (start, end), tag in zip(spans, tags, strict=True):
        if tag[0] == "I" and last[2:] == tag[2:]:
            found[-1] = (found[-1][0], end, tag[2:])
        elif tag != "O":
            found.append((start, end, tag[2:]))
        last = tag
    return found


def word_spans(words, join=" "):
    starts = [len(join.join([*words[:index], ""])) for index in range(len(words))]
    return [(start, start + len(word)) for start, word in zip(starts, words, strict=True)]


def assert_audit_names_the_missed(built, texts, gold):
    encoder, table = Dataset.open(built.path).encoder(trust_code=True), built.table().to_pydict()
    rows = {}
    for record, labels in zip(table.get("overflow_to_sample_mapping", range(len(texts))), table["labels"], strict=True):
        rows.setdefault(record, []).append(labels)
    found = [
        {tuple(span.values()) for span in encoder.decode_spans(text, rows[record])} for record, text in enumerate(texts)
    ]
    missed = sum(len(set(wanted) - got) for wanted, got in zip(gold, found, strict=True))
    audit = built.counts()["entities"]
    assert (audit["exact"], audit["inside_token"] + audit["cut_off"]) == (sum(map(len, gold)) - missed, missed)
    return audit


@pytest.mark.parametrize("by", ["word", "span"])
@pytest.mark.parametrize(("index", "kind"), list(enumerate(TOKENIZERS)))
def test_any_tokenizer_through_normalizing_truncation_windows_and_padding(tmp_path, by, index, kind):
    draw, tokenizer = random.Random(index), TOKENIZERS[kind]
    words = [word.replace("'", "") for word in WORDS] if kind == "custom" else WORDS
    sentences = [draw.choices(words, k=draw.randint(1, 9)) for _ in range(40)]
    tags = [draw.choices(NAMES, k=len(each)) for each in sentences]
    texts, gold = (
        list(map(" ".join, sentences)),
        [entities(word_spans(a), b) for a, b in zip(sentences, tags, strict=True)],
    )
    if by == "span":  # some now end inside a word
        gold = [
            [(start, max(end - draw.randint(0, 1), start + 1), label) for start, end, label in each] for each in gold
        ]
    sequence = SEQUENCES[(index + (by == "span")) % 4]
    built = build(
        tmp_path,
        jsonl({"text": text, "tags": " ".join(a), "spans": b} for text, a, b in zip(texts, tags, gold, strict=True)),
        input={"label_names": NAMES} | ({"token_labels": "tags"} if by == "word" else {"spans": "spans"}),
        clean={"normalize": "NFKC", "lowercase": True},
        tokenizer=tokenizer | ({"source": hub(tokenizer["source"])} if "source" in tokenizer else {}),
        sequence=sequence,
        output={"offsets": True},
    )
    gold = [
        [(start, start + len(text[start:end].rstrip()), label) for start, end, label in each]
        for text, each in zip(texts, gold, strict=True)
    ]
    assert assert_audit_names_the_missed(built, texts, gold)["exact"] > 0
    for number, row in enumerate(built.table().to_pylist() if by == "word" else ()):
        record = row.get("overflow_to_sample_mapping", number)
        for label, word, (start, end) in zip(row["labels"], row["word_ids"], row["offset_mapping"], strict=True):
            touched = [n for n, (a, b) in enumerate(word_spans(sentences[record])) if a < end and start < b]
            assert word == (touched[0] if touched else -1)
            assert label == -100 or NAMES[label][1:] == tags[record][word][1:]


@pytest.mark.parametrize(
    ("tags", "names"), [("LC-B LC-I -", ["-", "LC-B", "LC-I"]), ("['B-LC', 'I-LC', 'O']", ["B-LC", "I-LC", "O"])]
)
def test_later_tokens_get_an_i_in_either_spelling(tmp_path, tags, names):
    files = {"a.tsv": f"text\ttags\n서울 산 간다\t{tags}\n"}
    config = {"tokenizer": {"kind": "syllable"}, "sequence": RAGGED | {"label_all_tokens": True}}
    built = build(
        tmp_path, files, input={"token_labels": "tags"}, output={"formats": ["parquet", "tfrecord"]}, **config
    )
    begin, inside, outside = (names.index(tag.strip("[]',")) for tag in tags.split())
    assert built.manifest["label_names"] == names and "offset_mapping" not in built.manifest["columns"]
    assert built.column("labels") == [[begin, inside, -100, inside, -100, outside, outside]]


def test_bad_records_are_rejected_and_a_split_may_have_no_tags(tmp_path):
    records = [{"text": ["가 나", "다"], "y": [1, 0]}, {"text": "가 나", "y": ["O"]}, {"text": "가", "y": ["B-XX"]}]
    splits = {"train": "a.jsonl", "test": "b.jsonl"}
    config = {"gates": {"max_rejected_rate": None}, "sequence": RAGGED}
    files = jsonl(records) | {"b.jsonl": '{"text": "가 나"}'}
    built = build(tmp_path, files, input={"splits": splits, "token_labels": "y", "label_names": NAMES}, **config)
    assert (built.column("labels"), built.column("labels", "test")) == ([[1, 0]], [[-100, -100]])
    assert [each["reason"] for each in built.rejects] == [
        "has 1 tags for 2 words",
        "its label 'B-XX' is not in input.label_names",
    ]

    spans = [[[0, 2, "A"], [1, 3, "A"]], [[2, 9, "A"]], [{"start": 0}], "x", []]
    built = build(tmp_path, jsonl({"text": "가나다", "y": each} for each in spans), input={"spans": "y"}, **config)
    reasons = zip(["overlaps", "outside the text", "needs a whole start", "not a list"], built.rejects, strict=True)
    assert all(part in reject["reason"] for part, reject in reasons) and built.counts()["rows"] == 1


@pytest.mark.parametrize(
    "config",
    [
        {"input": {"token_labels": "y", "spans": "z"}},
        {"input": {"token_labels": "y", "label": "z"}},
        {"input": {"token_labels": "y"}, "sequence": {"overflow": "pack"}},
        {"input": {"token_labels": "y"}, "clean": {"sentences": "ko"}},
        {"sequence": {"label_all_tokens": True}},
        {"task": "token_labels"},
    ],
)
def test_settings_that_cannot_apply(tmp_path, config):
    with pytest.raises(UserError, match=r"does not apply|keep one|set input\.token_labels"):
        build(tmp_path, {"a.jsonl": ""}, **config)


def read_blocks(path, comment):
    lines = (line for line in path.read_text("utf-8").split("\n") if not line.startswith(comment))
    return [
        [line.split("\t") for line in block.split("\n") if line]
        for block in "\n".join(lines).split("\n\n")
        if block.strip()
    ]


@pytest.mark.engines
def test_klue_ner_equals_an_alignment_by_transformers_offsets(tmp_path):
    from transformers import AutoTokenizer

    path = shared("corpora/klue-ner/klue-ner-v1.1_dev.tsv")
    source = {"paths": path, "format": "conll", "join": "", "token_labels": "tags"}
    built = build(
        tmp_path, input=source, tokenizer={"kind": "pretrained", "source": hub(MBERT)}, sequence={"max_length": 48}
    )
    characters, tags = ([[row[column] for row in block] for block in read_blocks(path, "## ")] for column in (0, 1))
    texts, names = list(map("".join, characters)), built.manifest["label_names"]
    theirs = AutoTokenizer.from_pretrained(MBERT)(
        texts, max_length=48, truncation=True, padding="max_length", return_offsets_mapping=True
    )
    assert built.column("input_ids") == theirs["input_ids"]
    assert built.column("labels") == [
        [names.index(own[start]) if end else -100 for start, end in spans]
        for own, spans in zip(tags, theirs["offset_mapping"], strict=True)
    ]
    gold = [entities(word_spans(a, ""), b) for a, b in zip(characters, tags, strict=True)]
    print(audit := assert_audit_names_the_missed(built, texts, gold))
    assert audit["inside_token"] and audit["cut_off"]


@pytest.mark.engines
@pytest.mark.parametrize("model", [MBERT, "FacebookAI/xlm-roberta-base"])
def test_the_treebank_equals_an_alignment_by_transformers_word_ids(tmp_path, model):
    from transformers import AutoTokenizer

    path = shared("corpora/ud/ko_pud-ud-test.conllu")
    built = build(
        tmp_path, input={"paths": path, "token_labels": "upos"}, tokenizer={"kind": "pretrained", "source": hub(model)}
    )
    blocks = [[row for row in block if row[0].isdigit()] for block in read_blocks(path, "# ")]
    options = {"is_split_into_words": True, "max_length": 128, "truncation": True, "padding": "max_length"}
    theirs = AutoTokenizer.from_pretrained(model)([[row[1] for row in block] for block in blocks], **options)
    words, names = [theirs.word_ids(row) for row in range(len(blocks))], built.manifest["label_names"]
    assert built.column("input_ids") == theirs["input_ids"]
    assert built.column("word_ids") == [[-1 if word is None else word for word in row] for row in words]
    assert built.column("labels") == [
        [
            -100 if word in (None, last) else names.index(block[word][3])
            for word, last in zip(row, [None, *row], strict=False)
        ]
        for block, row in zip(blocks, words, strict=True)
    ]


def test_a_span_is_trimmed_and_numbers_keep_their_value(tmp_path):
    records = [{"text": "in  Seoul now", "y": [[3, 10, "LC"]]}]
    built = build(tmp_path, jsonl(records), input={"spans": "y", "label_names": NAMES}, sequence=RAGGED)
    assert built.column("labels") == [[0, 1, 0]] and built.counts()["entities"]["exact"] == 1
    built = build(tmp_path, jsonl([{"text": "a b", "y": [5, 1]}]), input={"token_labels": "y"}, sequence=RAGGED)
    assert built.column("labels") == [[5, 1]]
    with pytest.raises(UserError, match=r"input\.label_names"):
        build(tmp_path, input={"paths": "*.jsonl", "token_labels": "y"}, sequence={"label_all_tokens": True})


@pytest.mark.parametrize("all_tokens", [False, True])
def test_a_bare_i_continues_the_entity_before_it(tmp_path, all_tokens):
    files = {"a.conll": "목포\tB_LC\n여객\tI\n부두\tI\n아침\tB_TI\n\n일찍\tI\n간다\tO\n"}
    sequence = {"max_length": None, "label_all_tokens": all_tokens}
    built = build(tmp_path, files, input={"token_labels": "tags"}, tokenizer={"kind": "jaso"}, sequence=sequence)
    assert built.manifest["label_names"] == ["B_LC", "B_TI", "I", "O"] and built.counts()["entities"]["exact"] == 3
    assert built.column("labels")[0].count(0) == 1
    spans = Dataset.open(built.path).encoder().decode_spans("목포 여객 부두 아침", built.column("labels")[0])
    assert spans == [{"start": 0, "end": 8, "label": "LC"}, {"start": 9, "end": 11, "label": "TI"}]


@pytest.mark.parametrize("key", ["text", "form"])
def test_a_span_is_checked_against_its_own_text(tmp_path, key):
    records = [
        {"text": "🚢 목포 부두", "spans": [{"start": start, "end": start + 2, "label": "LC", key: "목포"}]}
        for start in (2, 3)  # the second counts UTF-16 units
    ]
    files = {"a.jsonl": "\n".join(map(json.dumps, records))}
    built = build(tmp_path, files, input={"spans": "spans"}, gates={"max_rejected_rate": None})
    [reject] = built.rejects
    assert reject["line"] == 2 and "says '목포', where the text has '포 '" in reject["reason"]


@pytest.mark.engines
@pytest.mark.parametrize("copies", [1, 200], ids=["through the library", "as array work"])
def test_a_control_character_at_the_start_shifts_no_label_of_xlmr(tmp_path, copies):
    records = [
        {"text": f"{start}서울 부산 간다{number}", "spans": [[len(start) + 3, len(start) + 5, "LC"]]}
        for number in range(copies)
        for start in ("", "\x01", "\x07\x08")
    ]
    files = {"a.jsonl": "\n".join(map(json.dumps, records))}
    tokenizer = {"kind": "pretrained", "source": hub("FacebookAI/xlm-roberta-base")}
    built = build(tmp_path, files, input={"spans": "spans"}, tokenizer=tokenizer)
    labels = built.column("labels")
    assert labels[::3] == labels[1::3] == labels[2::3] and built.counts()["entities"]["exact"] == 3 * copies
