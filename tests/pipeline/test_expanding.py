"""`vocabulary.expand` adds Korean tokens to a pretrained tokenizer, which transformers then loads."""

import json
import random
from collections import Counter
from itertools import chain, count, pairwise

import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from malmoi.pipeline import Dataset
from malmoi.transforms.errors import UserError
from malmoi.transforms.tokenizers.subwords.merging import learn_merges
from night_support import Nightly, reviews, tokens_of
from support import MBERT, RAGGED, build, hub

KOREAN = [f"{text} ㅋㅋ 똠방각하, API를" for seed in (1, 2) for text, _ in reviews(seed)]
OTHER = ["It’s 3 o'clock — “café”", "def f(x):\n    return x[0] ** 2  # ── 中文 😀 Привет"]


def tiny_tokenizer(folder, kind):
    """One that knows little Korean, and has a special token behind its model's ids."""
    if kind == "byte-level":
        pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "de", "Ġê"]
        library = Tokenizer(models.BPE(dict(zip(pieces, count(), strict=False)), [("d", "e"), ("Ġ", "ê")]))
        library.pre_tokenizer, library.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
    elif kind == "byte fallback":
        pieces = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "가", "▁a"]
        vocabulary = dict(zip(pieces, count(), strict=False))
        library = Tokenizer(models.BPE(vocabulary, [("▁", "a")], unk_token="<unk>", byte_fallback=True))
        library.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        library.decoder = decoders.Sequence(steps)
    else:
        library = Tokenizer(models.Unigram([("<unk>", 0), ("a", -1)], 0))
    library.add_special_tokens(["</s>"])
    (folder / kind).mkdir(parents=True)
    library.save(str(folder / kind / "tokenizer.json"))
    return str(folder / kind)


def expanded(folder, source, size=150, **more):
    files = {"1.txt": "\n".join(KOREAN[:100]), "2.txt": "\n".join(KOREAN[100:])}
    settings = {"tokenizer": {"kind": "pretrained", "source": source}, "sequence": RAGGED}
    return build(folder, files, **{"vocabulary": {"expand": size}, **settings, **more})


@pytest.mark.parametrize("kind", ["byte-level", "byte fallback", MBERT, "HuggingFaceTB/SmolLM3-3B"])
def test_old_ids_stay_and_transformers_gives_the_rows(kind, tmp_path):
    from transformers import AutoTokenizer

    source = hub(kind) if "/" in kind else tiny_tokenizer(tmp_path, kind)
    built = expanded(tmp_path, source)
    old, new = (AutoTokenizer.from_pretrained(each) for each in (source, built.path))
    assert old.get_vocab().items() < new.get_vocab().items() and len(new) == len(old) + 150
    assert new(OTHER)["input_ids"] == old(OTHER)["input_ids"]
    rows = built.column("input_ids")
    assert rows == new(KOREAN)["input_ids"] == Dataset.open(built.path).encoder().encode_batch(KOREAN)["input_ids"]
    assert sum(map(len, rows)) < 0.9 * sum(map(len, old(KOREAN)["input_ids"]))
    assert new.batch_decode(rows, skip_special_tokens=True) == KOREAN or kind == MBERT

    spelt = pq.read_table(built.path / "vocabulary.parquet")["old_ids"].to_pylist()
    assert set(map(type, spelt[: len(old)])) == {type(None)} and all(max(each) < len(old) for each in spelt[len(old) :])
    if kind != MBERT:  # which had one unknown token for a whole word
        as_before = [[piece for index in row for piece in spelt[index] or [index]] for row in rows]
        assert as_before == old(KOREAN)["input_ids"] or "SmolLM3" in kind  # which looks whole words up first
        merges = json.loads((built.path / "tokenizer.json").read_bytes())["model"]["merges"]
        reached = {index for row in rows for index in row} | set(new.convert_tokens_to_ids(list(chain(*merges[-150:]))))
        assert reached >= set(range(len(old), len(new)))
    curve = json.loads((built.path / "statistics.json").read_bytes())["tokens_per_character"]
    assert curve["150"] == pytest.approx(built.counts()["tokens"] / sum(map(len, KOREAN)), rel=0.08)
    assert "tokens per character by new tokens" in (built.path / "report.html").read_text("utf-8")


def test_the_result_repeats_on_any_number_of_workers_and_is_reproduced(tmp_path, command):
    source = tiny_tokenizer(tmp_path, "byte-level")
    one, two = (expanded(tmp_path / str(workers), source, workers=workers) for workers in (1, 2))
    assert (one.path.name, one.digests()) == (two.path.name, two.digests())
    assert command("reproduce", one.path, "--to", tmp_path / "copy")["vocabulary_size"] == len(one.vocabulary)
    assert "expand" in command("run", tmp_path / "1/config.yaml", "--dry-run")["stages"]


def test_later_nights_keep_the_new_tokens(tmp_path):
    tokenizer = {"kind": "pretrained", "source": tiny_tokenizer(tmp_path, "byte-level")}
    settings = {"tokenizer": tokenizer, "vocabulary": {"extend": "latest", "expand": 50}, "output": {"append": True}}
    job = Nightly(tmp_path, settings=settings)
    first, second = job.night(1), job.night(2)
    assert tokens_of(first) == tokens_of(second) and second.chunks == 1
    assert Dataset.open(second.path).vocabulary.new_tokens == 50
    for override, message in (("vocabulary.expand=60", "expand is 50"), ("vocabulary.extend=null", "ids that stay")):
        with pytest.raises(UserError, match=message):
            job.run(2, override)


def test_too_little_text_warns_and_what_cannot_be_expanded_is_refused(tmp_path):
    source = tiny_tokenizer(tmp_path, "byte-level")
    assert "learnt only" in expanded(tmp_path, source, 100_000).manifest["warnings"][0]
    with pytest.raises(UserError, match="only tokens with Hangul"):
        build(
            tmp_path,
            {"a.txt": "rain rain"},
            tokenizer={"kind": "pretrained", "source": source},
            vocabulary={"expand": 5},
        )
    with pytest.raises(UserError, match="source is Unigram"):
        expanded(tmp_path, tiny_tokenizer(tmp_path, "unigram"))
    with pytest.raises(UserError, match="pretrained tokenizer"):
        build(tmp_path, {"a.txt": "비"}, vocabulary={"expand": 5})


@pytest.mark.parametrize("seed", range(20))
def test_each_merge_is_of_the_commonest_pair_that_is_allowed(seed):
    draw, new_ids = random.Random(seed), count(3)
    words = [(draw.choices(range(3), k=draw.randint(0, 9)), draw.randint(1, 4)) for _ in range(15)]
    merges = list(learn_merges(words, lambda pair: None if pair == (0, 1) else next(new_ids), 2))
    for merged, (pair, stood) in enumerate([*merges, (None, 0)], 3):
        counts = Counter(each for ids, times in words for each in list(pairwise(ids)) * times if each != (0, 1))
        assert stood == counts[pair] == max(counts.values()) if pair else max(counts.values(), default=0) < 2
        for ids, _ in words:
            for place in range(len(ids)):
                if tuple(ids[place : place + 2]) == pair:
                    ids[place : place + 2] = [merged]
