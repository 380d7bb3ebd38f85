import json
import subprocess
import sys
from pathlib import Path

import pytest

from malmoi.pipeline import load_config, run
from support import ROOT, Built, need_java, shared

# In a process of its own, since a JVM would take over this one's signals.
SCRIPT = """
import json, sys
import pandas as pd
from konlpy.tag import Okt

reviews = pd.read_csv(sys.argv[1], sep="\\t", quoting=3, keep_default_na=False)
reviews["document"] = reviews["document"].str.replace("[^ㄱ-ㅎㅏ-ㅣ가-힣 ]", "", regex=True)
reviews = reviews.drop_duplicates("document")
okt, stopwords = Okt(), set(sys.argv[3:])
stems = [okt.morphs(text, stem=True) for text in reviews["document"]]
reviews["tokens"] = [[each for each in row if each not in stopwords] for row in stems]
reviews = reviews[reviews["tokens"].map(len) > 0]
with open(sys.argv[2], "w") as file:
    json.dump([list(reviews["tokens"]), reviews["label"].tolist()], file)
"""


@pytest.mark.engines
def test_the_ready_config_gives_the_ids_of_pandas_konlpy_and_keras(tmp_path):
    from tensorflow.keras.preprocessing import sequence, text

    need_java()
    corpus = shared("corpora/nsmc/test_sample.txt")
    config = load_config(
        ROOT / "run_configs/nsmc.yaml",
        {"input": {"paths": corpus, "text": "document", "label": "label"}, "output": {"path": tmp_path}},
    )
    built = Built(Path(run(config).path))

    subprocess.run([sys.executable, "-c", SCRIPT, corpus, tmp_path / "out", *config.clean.stopwords], check=True)
    tokens, labels = json.loads((tmp_path / "out").read_bytes())
    tokenizer = text.Tokenizer(oov_token="[UNK]")
    tokenizer.fit_on_texts(tokens)
    tokenizer.num_words = 2 + sum(count >= 3 for count in tokenizer.word_counts.values())
    assert built.column("labels") == labels
    assert built.column("input_ids") == sequence.pad_sequences(tokenizer.texts_to_sequences(tokens), 30).tolist()
    assert set(built.counts()["filtered"]) == {"deduplicate", "min_tokens"}
