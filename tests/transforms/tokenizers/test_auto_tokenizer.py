"""`AutoTokenizer` is the reference for ids, columns, special tokens and sides, whichever of its files says so."""

import json
import os
import random
import shutil
import subprocess
import sys
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoTokenizer, LlamaTokenizer, MBart50Tokenizer, NllbTokenizer

from malmoi.transforms.cleaning.normalizing import Normalization
from malmoi.transforms.errors import UserError
from support import MBERT, RAGGED, build, hub, malmoi, write_files
from texts import random_texts, tokens_of

GPT2 = "openai-community/gpt2"
VOCAB = "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "등대", "##가", "보인다", "멀리", "<e>"])
BERT = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
TEXTS = ["멀리 등대가 보인다 말모이 <e>", "등대"]


def pretrained(source="t", **more):
    return {"kind": "pretrained", "source": source, **more}


def folder_of(config, **more):
    files = {"vocab.txt": VOCAB, "tokenizer_config.json": json.dumps(config)}
    return {
        f"t/{name}": text
        for name, text in (files | {f"{name}.json": json.dumps(each) for name, each in more.items()}).items()
    }


@pytest.mark.parametrize(
    "files",
    [
        folder_of(BERT, added_tokens={"말모이": 10}),
        folder_of(BERT, special_tokens_map={"sep_token": "<e>", "pad_token": "[MASK]"}),
        folder_of(BERT | {"added_tokens_decoder": {"10": {"content": "말모이", "special": False}}}),
        folder_of(BERT | {"truncation_side": "left", "padding_side": "left"}),
        folder_of(BERT | {"model_input_names": ["input_ids", "attention_mask"]}),
    ],
    ids=["added_tokens.json", "special_tokens_map.json", "added_tokens_decoder", "sides", "model_input_names"],
)
def test_each_file_of_a_folder_counts(tmp_path, files):
    built = build(
        tmp_path,
        files | {"a.txt": "\n".join(TEXTS)},
        input={"paths": "a.txt"},
        tokenizer=pretrained(),
        sequence={"max_length": 8},
    )
    options = {"max_length": 8, "truncation": True, "padding": "max_length", "split_special_tokens": True}
    for source in (tmp_path / "t", built.path):
        assert built.table().to_pydict() == dict(AutoTokenizer.from_pretrained(source)(TEXTS, **options))


def test_a_target_is_cut_at_the_tokenizers_side(tmp_path):
    files = folder_of(BERT | {"truncation_side": "left"}) | {"a.csv": "text,target\n등대,멀리 등대가 보인다"}
    source = {"paths": "a.csv", "target": "target"}
    built = build(tmp_path, files, input=source, tokenizer=pretrained(), sequence={"max_length": 4})
    expected = AutoTokenizer.from_pretrained(tmp_path / "t")(
        text_target="멀리 등대가 보인다", truncation=True, max_length=4
    )
    assert built.column("labels") == [expected["input_ids"]] == [[2, 6, 7, 3]]


def test_settings_and_causal_tasks_overrule_the_tokenizers_side(tmp_path):
    files = folder_of(BERT | {"padding_side": "left"}) | {"a.txt": "등대"}

    def mask(sequence, **config):
        built = build(
            tmp_path,
            files,
            input={"paths": "a.txt"},
            tokenizer=pretrained(),
            sequence={"max_length": 4} | sequence,
            **config,
        )
        return built.column("attention_mask")[0]

    assert mask({}) == [0, 1, 1, 1]
    assert mask({"padding": "post"}) == mask({}, task="causal_lm") == [1, 1, 1, 0]


@pytest.mark.parametrize("legacy", [True, False])
def test_a_llama_tokenizers_legacy_setting(tmp_path, legacy):
    pieces = ["<unk>", "<s>", "</s>", "▁", "a", "▁a"]
    LlamaTokenizer(
        {piece: index for index, piece in enumerate(pieces)}, [("▁", "a")], legacy=not legacy
    ).save_pretrained(tmp_path / "t")
    write_files(
        tmp_path, {"t/tokenizer_config.json": json.dumps({"tokenizer_class": "LlamaTokenizer", "legacy": legacy})}
    )
    tokenizer = pretrained(split_special_tokens=False)
    built = build(tmp_path, {"a.txt": "a</s>a"}, tokenizer=tokenizer, sequence=RAGGED)
    [ids] = built.column("input_ids")
    assert ids == AutoTokenizer.from_pretrained(tmp_path / "t")("a</s>a")["input_ids"] and ids[-1] == 4 + legacy


@pytest.mark.parametrize(("source", "has_types"), [(GPT2, False), ("FacebookAI/roberta-base", False), (MBERT, True)])
def test_the_columns_are_the_tokenizers_and_the_stored_one_can_pad(tmp_path, source, has_types):
    files = {"a.csv": "text,other\none,two words"}
    built = build(
        tmp_path, files, input={"text_pair": "other"}, tokenizer=pretrained(hub(source)), sequence={"max_length": 9}
    )
    expected = AutoTokenizer.from_pretrained(built.path)(["one"], ["two words"], padding="max_length", max_length=9)
    assert built.table().to_pydict() == dict(expected) and ("token_type_ids" in expected) == has_types


def test_a_tokenizer_with_nothing_to_pad_with_gets_a_token(tmp_path):
    library = Tokenizer(models.WordLevel({"등대": 0, "?": 1}, unk_token="?"))
    library.pre_tokenizer = pre_tokenizers.Whitespace()
    built = build(
        tmp_path,
        {"a.txt": "등대", "t.json": library.to_str()},
        input={"paths": "a.txt"},
        tokenizer=pretrained("t.json"),
        sequence={"max_length": 2},
    )
    assert built.column("input_ids") == [[0, 2]] and AutoTokenizer.from_pretrained(built.path).pad_token_id == 2


@pytest.mark.parametrize("languages", [("ko_KR", "en_XX"), ("kor_Hang", "eng_Latn")], ids=["mBART", "NLLB"])
def test_each_side_has_its_own_language(tmp_path, languages):
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", "배", "x"]
    if languages[0] == "ko_KR":
        MBart50Tokenizer([(piece, -1.0) for piece in pieces]).save_pretrained(tmp_path / "t")
    else:
        NllbTokenizer({piece: index for index, piece in enumerate(pieces)}, []).save_pretrained(tmp_path / "t")

    def run(**keys):
        return build(
            tmp_path,
            {"a.csv": "text,target\n배,x"},
            input={"target": "target"},
            tokenizer=pretrained(**keys),
            sequence=RAGGED,
        )

    codes = dict(zip(("src_lang", "tgt_lang"), languages, strict=True))
    expected = AutoTokenizer.from_pretrained(tmp_path / "t", **codes)(["배"], text_target=["x"])
    built = run(**codes)
    assert built.table().to_pydict() == dict(expected) and expected["input_ids"][0][0] != expected["labels"][0][0]
    assert AutoTokenizer.from_pretrained(built.path)(["배"], text_target=["x"]) == expected
    with pytest.raises(UserError, match="tgt_lang is unknown"):
        run(src_lang=languages[0])
    with pytest.raises(UserError, match="korean"):
        run(**codes | {"src_lang": "korean"})


def test_a_whole_target_ends_and_a_cut_one_does_not_get_an_added_end(tmp_path):
    def labels(source, **sequence):
        files, tokenizer = {"a.csv": "text,target\na,b\na,b b b b"}, pretrained(hub(source))
        return build(
            tmp_path, files, input={"target": "target"}, tokenizer=tokenizer, sequence={"max_length": 3} | sequence
        ).column("labels")

    assert labels(GPT2) == [[65, 50256, -100], [65, 275, 275]]
    assert labels(MBERT, add_special_tokens=False)[0] == [170, 102, -100]


CODE = "import pathlib\npathlib.Path({!r}).touch()\n"


@pytest.mark.parametrize(
    ("config", "vocab", "message"),
    [
        (
            {"tokenizer_class": "HarbourTokenizer", "auto_map": {"AutoTokenizer": ["own.HarbourTokenizer", None]}},
            VOCAB,
            r"code of its repository \(HarbourTokenizer\)",
        ),
        ({"tokenizer_class": "HarbourTokenizer"}, VOCAB, "/t "),
        ({}, "[UNK]\n[PAD]\n[CLS]\n[SEP]\n▁등대\n▁멀리\n가", "KoBERT"),
        (BERT, "[UNK]\n[PAD]\n[CLS]\n[SEP]\n▁등대\n▁멀리\n가", "KoBERT"),
        ({"tokenizer_class": "ByT5Tokenizer"}, VOCAB, "ByT5Tokenizer, which transformers runs only in Python"),
    ],
)
def test_what_cannot_be_loaded_rightly_is_refused_and_no_code_runs(tmp_path, config, vocab, message):
    write_files(tmp_path, folder_of(config) | {"t/vocab.txt": vocab, "t/own.py": CODE.format(str(tmp_path / "ran"))})
    with pytest.raises(UserError, match=message):
        build(tmp_path, {"a.txt": "등대"}, tokenizer=pretrained())
    assert not (tmp_path / "ran").exists()


class Hub(BaseHTTPRequestHandler):
    """Has a gated model, whose description is public, and no other."""

    def do_GET(self):
        is_public = self.path.startswith("/api/models/some/gated")
        body = json.dumps({"id": "some/gated", "sha": "a" * 40} if is_public else {}).encode()
        self.send_response(200 if is_public else 401)
        self.send_header("X-Error-Code", "GatedRepo" if "gated" in self.path else "RepoNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("name", "offline", "message"),
    [("some/gated", "0", "is a gated model"), ("some/other", "0", "no public model"), ("some/other", "1", "offline")],
)
def test_a_gated_and_an_offline_hub_have_their_own_messages(tmp_path, name, offline, message):
    write_files(tmp_path, {"a.txt": "등대"})
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_OFFLINE": offline,
        }
        settings = ["input.paths=a.txt", "tokenizer.kind=pretrained", f"tokenizer.source={name}"]
        done = malmoi("run", "--set", *settings, cwd=tmp_path, env=os.environ | environment)
        server.shutdown()
    assert done.returncode == 2 and message in done.stderr and name in done.stderr, done.stderr


def test_a_hub_model_that_was_used_before_works_offline(tmp_path):
    online = build(tmp_path, {"a.txt": "a sail"}, tokenizer=pretrained(hub(GPT2)))
    done = malmoi("run", tmp_path / "config.yaml", "--json", env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert json.loads(done.stdout)["path"] == str(online.path)


def test_a_changed_file_is_not_taken_from_the_cache(tmp_path):
    shutil.copy(hf_hub_download(hub(MBERT), "vocab.txt"), tmp_path)
    for lowercase, tokens in ((False, ["Sea"]), (True, ["sea"])):
        write_files(tmp_path, {"tokenizer_config.json": json.dumps({"do_lower_case": lowercase})})
        built = build(
            tmp_path, {"a.txt": "Sea"}, tokenizer=pretrained("vocab.txt"), sequence=RAGGED, output={"tokens": True}
        )
        assert built.column("tokens")[0][1:-1] == tokens


def test_only_a_chat_imports_transformers(tmp_path):
    built = build(tmp_path, {"a.txt": "a sail"}, tokenizer=pretrained(hub(GPT2)))
    program = (
        "import sys; from malmoi.pipeline import Dataset, run\n"
        f"Dataset.open({str(built.path)!r}).encoder().encode('a mast')\n"
        "run({'input': {'paths': 'a.txt'}})\n"
        "run('config.yaml', force=True)\n"
        "assert 'transformers' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


def test_composing_hangul_changes_nothing_else():
    draw, clean = random.Random(0), {"normalize": "hangul"}
    others = [text for text in random_texts(3) if not any("\u1100" <= each <= "\u11ff" for each in text)]
    syllables = [chr(draw.randrange(0xAC00, 0xD7A4)) for _ in others]
    given = [
        other + unicodedata.normalize("NFD", each) + "가\u11ab" for other, each in zip(others, syllables, strict=True)
    ]
    expected = [f"{other}{each}간" for other, each in zip(others, syllables, strict=True)]
    assert [Normalization(**clean).normalize_text(text) for text in given] == expected
    assert list(map("".join, tokens_of(given, clean, kind="syllable"))) == expected
