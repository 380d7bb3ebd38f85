import gzip
import json
import random
import sys
from subprocess import run

import numpy as np
import psutil
import pytest

from malmoi.pipeline import load_config
from malmoi.pipeline.cli.commands.compare import compare_tokenizers as compare
from malmoi.pipeline.cli.main import execute
from support import RAGGED, ROOT, build, shared, write_files

KINDS = ["word", "morph", "syllable", "jaso", "wordpiece", "bpe", "unigram"]


@pytest.fixture(autouse=True, scope="module")
def without_kiwi():
    """It takes seconds to load. The test of the command has it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("malmoi.pipeline.cli.commands.compare.find_spec", lambda name: None)
        yield


def compared(folder, files, size=1000, **config):
    write_files(folder, files)
    config["input"] = {"paths": [str(folder / name) for name in files], **config.get("input", {})}
    comparison = compare(load_config(config), size)
    return comparison, {trial.tokenizer: trial for trial in comparison.tokenizers}


def test_finer_tokenizers_have_longer_rows_and_fewer_unknown_tokens():
    reviews = {"paths": shared("corpora/nsmc/train_sample.txt"), "format": "tsv", "text": "document"}
    comparison = compare(load_config({"input": reviews}), 2000)
    word, morph, syllable, jaso, wordpiece, bpe, _ = comparison.tokenizers
    assert word.bytes_per_token > bpe.bytes_per_token > jaso.bytes_per_token and bpe.oov_rate == 0
    assert (comparison.records, comparison.held_out) == (2000, pytest.approx(200, abs=30))
    assert word.oov_rate > 0.4 > morph.oov_rate > syllable.oov_rate > jaso.oov_rate
    assert word.lengths["p90"] < morph.lengths["p90"] < syllable.lengths["p90"] < jaso.lengths["p90"]
    assert word.tokens == comparison.sentence.split()
    assert "".join(wordpiece.tokens).replace("##", "") == "".join(morph.tokens) == "".join(word.tokens)
    assert all(trial.megabytes_per_second > 0 for trial in comparison.tokenizers)


def test_lengths_are_those_of_the_job(tmp_path):
    config = {"clean": {"strip_punctuation": True}, "tokenizer": {"kind": "morph", "keep_pos": ["N"]}}
    files = {"a.txt": (ROOT / "run_configs/sample/korean.txt").read_bytes()}
    lengths = list(map(len, build(tmp_path, files, sequence=RAGGED, **config).column("input_ids")))
    expected = {f"p{each}": np.percentile(lengths, each, method="inverted_cdf") for each in (50, 90, 99)}
    assert compared(tmp_path, files, **config)[1]["morph"].lengths == expected


def test_held_out_records_and_their_duplicates_are_not_counted(tmp_path):
    comparison, trials = compared(tmp_path, {"a.txt": "".join(f"all w{n}\n" for n in range(100)) * 2})
    assert (comparison.records, comparison.held_out) == (200, 20)
    assert (trials["word"].vocabulary_size, trials["word"].oov_rate) == (2 + 1 + 90, 0.5)


def test_a_large_file_is_read_only_as_far_as_needed(tmp_path):
    text = random.Random(0).randbytes(3 << 20).hex("\n", 16).encode()
    damaged_at_the_end = gzip.compress(text, 1)[:-1000]
    assert compared(tmp_path, {"a.txt.gz": damaged_at_the_end}, 50)[0].records == 50


@pytest.mark.parametrize(("sizes", "records"), [([500, 3, 500], 100), ([2] * 60, 100), ([0, 7, 1], 8)])
def test_the_sample_is_spread_over_the_files(tmp_path, sizes, records):
    files = {f"{n}.txt": f"w{n}\n" * size for n, size in enumerate(sizes)}
    comparison, trials = compared(tmp_path, files, 100)
    assert comparison.records == records
    assert trials["word"].oov_rate == 1  # some file's word was held out, and another's was not


def test_one_record_leaves_nothing_to_hold_out(tmp_path):
    _, trials = compared(tmp_path, {"a.txt": "하나\n"})
    assert [(trial.oov_rate, trial.error) for trial in trials.values()] == [(None, None)] * len(KINDS)


def test_pairs_and_a_pretrained_tokenizer(tmp_path):
    write_files(tmp_path, {"vocab.txt": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n"})
    tokenizer = {"kind": "pretrained", "source": str(tmp_path / "vocab.txt")}
    files = {"a.jsonl": '{"text": "a b", "other": "b b a"}\n{"text": "b a", "other": "a a a"}\n'}
    _, trials = compared(tmp_path, files, input={"text_pair": "other"}, tokenizer=tokenizer)
    assert list(trials) == [*KINDS, "pretrained"]
    assert (trials["pretrained"].vocabulary_size, trials["pretrained"].lengths["p50"]) == (7, 5)


def test_the_table_shows_text_as_text_and_outlives_a_failed_tokenizer(tmp_path, capsys):
    write_files(tmp_path, {"a.txt": "ab \x1b[31mcd ef\nab \x1b[31mcd gh\n"})
    assert execute(["compare", "--set", f"input.paths={tmp_path}/a.txt", "vocabulary.max_size=8"]) == 0
    out, err = capsys.readouterr()
    assert [line.split()[0] for line in out.splitlines()] == ["tokenizer", *KINDS]
    assert "\x1b" not in out + err and "\\x1b[31mcd" in out
    assert "failed: the corpus's alphabet" in out
    assert not [child for child in psutil.Process().children() if "child.py" in " ".join(child.cmdline())]


def test_no_records_is_the_users_mistake(tmp_path, capsys):
    write_files(tmp_path, {"a.txt": "\n"})
    assert execute(["compare", "--set", f"input.paths={tmp_path}/a.txt"]) == 2
    assert "no records" in capsys.readouterr().err


def test_json_without_beam_and_without_writing(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "malmoi.pipeline", "compare", "--json", "--sample", "9"]
    settings = ["--set", f"input.paths={ROOT}/run_configs/sample/korean.txt"]
    done = run([*command, *settings], cwd=tmp_path, capture_output=True, text=True, check=True)
    result = json.loads(done.stdout)
    assert (result["records"], [each["tokenizer"] for each in result["tokenizers"]]) == (
        9,
        [*KINDS[:2], "morph (kiwi)", *KINDS[2:]],
    )
    assert "apache_beam" not in done.stderr
    assert not list(tmp_path.iterdir())
