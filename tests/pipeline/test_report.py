import datetime
import random
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from malmoi.pipeline.report import charts
from malmoi.pipeline.report.page import render_report
from malmoi.pipeline.report.sizes import Coverage, Lengths
from malmoi.pipeline.versions.manifest import Manifest
from malmoi.pipeline.versions.statistics import Statistics
from malmoi.transforms.vocabulary.vocabulary import SpecialTokens, Vocabulary, VocabularyStats
from support import MBERT, RAGGED, ROOT, build, hub, need, shared, write_files

SCRIPT, IMAGE = "<script>console.error(1)</script>", "</svg><img/src=x.png>"


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )


@pytest.fixture
def show(browser):
    """Opens a version's report, which must log nothing and ask for nothing, even without its security policy."""
    page, events = browser.new_page(bypass_csp=True), []
    for event in ("console", "pageerror", "request"):
        page.on(event, lambda each: events.append(getattr(each, "url", each)))

    def show(built):
        address = (built.path / "report.html").as_uri()
        page.goto(address)
        assert events == [address]
        assert page.locator("script, img").count() == 0
        return page

    yield show
    page.close()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    table = f"text\tlabel\n{SCRIPT} {SCRIPT} {{{{7*7}}}} \x1b\u202e\t{IMAGE}\n{SCRIPT}\n"
    return build(
        tmp_path_factory.mktemp("hostile"),
        {"a.tsv": table, "b.tsv": f"text\tlabel\n{IMAGE}\t{SCRIPT}\n", "c.tsv": "text\tlabel\n"},
        name="<img src=x>",
        input={"splits": {"train": "a.tsv", "test": "b.tsv", "empty": "c.tsv"}, "label": "label"},
        gates={"max_rejected_rate": None, "min_records": None},
    )


def cells(page, row):
    return page.locator(row).first.locator("td").all_inner_texts()


def coverage_of(counts):
    stats = VocabularyStats(spectrum=Counter(counts))
    return Coverage.of(Vocabulary(pa.array(["[PAD]", "[UNK]"]), np.zeros(2), SpecialTokens(reserved=[0, 1]), stats))


def test_nsmc(tmp_path, show):
    splits = {split: shared(f"corpora/nsmc/{split}_sample.txt") for split in ("train", "test")}
    reviews = {"splits": splits, "format": "tsv", "text": "document", "label": "label"}
    built = build(tmp_path, input=reviews, sequence={"max_length": 16}, vocabulary={"min_frequency": 2})
    page, train, test = show(built), built.counts(), built.counts("test")
    assert cells(page, "#records tr:has(td)")[:2] == ["train", "40,000"]
    assert page.locator("svg:visible").count() == 3
    assert page.locator("#lengths .wide .mark").all_text_contents() == ["recommended 32", "max_length 16"]
    masks = np.array(built.column("attention_mask") + built.column("attention_mask", "test"))
    assert page.inner_text("#padding b") == f"{1 - masks.mean():.1%}"
    assert cells(page, "#labels tr")[2] == f"{built.column('labels').count(0):,}"
    assert cells(page, "#tokens tr")[0] == built.vocabulary[2]

    assert f"max_size: {len(built.vocabulary)}" in page.inner_text("#advice")
    *_, counted, expected = cells(page, "#vocabulary .best")
    assert counted == f"{1 - train['oov_tokens'] / train['tokens']:.1%}"
    assert float(expected[:-1]) / 100 == pytest.approx(1 - test["oov_tokens"] / test["tokens"], abs=0.01)


def test_xquad(tmp_path, show):
    questions = {"paths": shared("corpora/xquad/xquad.en.json"), "format": "squad"}
    built = build(tmp_path, input=questions, tokenizer={"kind": "pretrained", "source": hub(MBERT)})
    page = show(built)
    assert cells(page, "#answers tr:has(td)")[1:] == [f"{count:,}" for count in built.counts()["answers"].values()]
    assert "max_length: 304" in page.inner_text("#advice")
    assert page.inner_text("#samples bdi") == "[CLS]"
    assert page.locator("#vocabulary").count() == 0


def test_corpus_text_stays_text(hostile, show):
    page = show(hostile)
    assert page.inner_text("h1") == "<img src=x>"
    assert page.locator("#samples bdi").all_inner_texts()[:5] == [IMAGE, SCRIPT, SCRIPT, "{{7*7}}", "\\x1b\\u202e"]
    assert IMAGE in page.inner_text("#tokens .rare") and SCRIPT in page.inner_text("#labels")
    assert "Why records were rejected" in page.inner_text("#records")


def test_filtered_and_leaking_records_are_shown_and_fit_a_phone(tmp_path, show):
    files = {"a.txt": f"비가 온다\n{SCRIPT * 9}\n비가 온다\n눈\n", "b.txt": "맑은 날\n비가 온다\n"}
    clean = {"drop_matching": "<", "deduplicate": True, "min_tokens": 2, "drop_leaks": False}
    built = build(tmp_path, files, input={"splits": {"train": "a.txt", "test": "b.txt"}}, clean=clean)
    page = show(built)
    assert page.inner_text("#excerpts-drop_matching").startswith(SCRIPT)
    shown = [
        page.inner_text(f"#excerpts-{name}").split("\n") for name in ("deduplicate", "min_tokens", "records_in_train")
    ]
    assert [(lines[0].strip(), lines[-1]) for lines in shown] == [
        ("비가 온다", "train · a.txt, line 3"),
        ("눈", "train · a.txt, line 4"),
        ("비가 온다", "test · b.txt, line 2"),
    ]
    page.set_viewport_size({"width": 360, "height": 740})
    overflowing = "each => each.filter(part => part.scrollWidth > part.clientWidth).map(part => part.id)"
    assert page.locator("html, section").evaluate_all(overflowing) == []


def test_the_page_depends_on_no_time_or_place(hostile, tmp_path, monkeypatch):
    written = (hostile.path / "report.html").read_text("utf-8")
    assert "c.tsv holds no records" in written
    assert str(hostile.path.parents[2]) not in written and datetime.date.today().isoformat() not in written
    write_files(tmp_path, dict.fromkeys(["base.css", "style.css"], "a { color: red }"))
    monkeypatch.chdir(tmp_path)
    statistics = Statistics.model_validate_json((hostile.path / "statistics.json").read_bytes())
    vocabulary = Vocabulary.from_parquet((hostile.path / "vocabulary.parquet").read_bytes())
    assert render_report(Manifest.read(str(hostile.path)), statistics, {"text": vocabulary}).decode() == written


@pytest.mark.parametrize(
    ("table", "config", "expected"),
    [
        (
            "text,y\n,1.5\n",
            {"input": {"label": "y"}, "sequence": RAGGED, "gates": {"max_empty_rate": None}},
            "no tokens",
        ),
        ("text,y\n" + "".join(f"a,c{n}\n" for n in range(30)), {"input": {"label": "y"}}, "7 others"),
        (
            "text\n" + (ROOT / "run_configs/sample/korean.txt").read_text("utf-8").replace(",", ""),
            {"tokenizer": {"kind": "wordpiece"}, "sequence": {"max_length": 8, "overflow": "pack"}},
            "Packing loses no token",
        ),
    ],
    ids=["no tokens", "many classes", "packed pieces"],
)
def test_unusual_datasets(tmp_path, show, table, config, expected):
    assert expected in show(build(tmp_path, {"a.csv": table}, **config)).inner_text("body")


@pytest.mark.parametrize("values", [[0], [-1.5], [3e38], [1e-40, 0], [-3e38, 3e38], range(10**18, 10**18 + 30)])
def test_any_scores_make_a_chart(values):
    assert 'class="rect' in charts.score_chart(dict.fromkeys(map(str, values), 1))


def test_an_inherited_vocabulary_gets_no_advice_that_would_move_ids(hostile, tmp_path, show):
    built = build(tmp_path, {"a.txt": "a b\n"}, vocabulary={"reuse": hostile.path})
    assert "max_size" not in show(built).inner_text("#advice")


@pytest.mark.parametrize("seed", range(20))
def test_length_figures_match_the_records(seed):
    draw = random.Random(seed)
    records = [int(draw.expovariate(0.5**seed)) for _ in range(draw.choice([1, 2, 300]))]
    lengths, cut = Lengths.of([Counter(map(str, records))]), draw.choice([1, 128, 1 << 24])
    kept = sum(min(length, cut) for length in records)
    fitting = np.mean(np.array(records) <= cut)
    assert lengths.choice(cut) == (cut, fitting, kept / sum(records) if kept else 1, 1 - kept / (cut * len(records)))
    assert lengths.recommended % 8 == 0 and lengths.choice(lengths.recommended).records >= 0.99
    assert f"recommended {lengths.recommended:,}" in charts.length_chart(lengths, cut)


@pytest.mark.parametrize("seed", range(10))
def test_coverage_matches_the_counts(seed):
    counts = sorted(np.random.default_rng(seed).zipf(2, 1 + seed**2).tolist(), reverse=True)
    coverage = coverage_of(counts)
    for rank, count in enumerate(counts, 1):
        assert coverage.counted(2 + rank) == pytest.approx(sum(counts[:rank]) / sum(counts))
        assert coverage.count_at(rank) == count
    assert coverage.expected(coverage.size()) <= 1 - counts.count(1) / sum(counts) + 1e-9
    assert "nan" not in charts.coverage_chart(coverage, {"recommended": 3}) + charts.rank_chart(coverage)


@pytest.mark.parametrize(("counts", "size"), [([1, 1], 4), ([5, 2, 1], 4), ([9_999_981, 10, 9], 4)])
def test_the_recommended_size_leaves_out_the_rare_tokens(counts, size):
    assert coverage_of(counts).recommended == size
