"""What the jobs read. Each input is made when first needed, before any clock starts."""

import gzip
import json
import random
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from peers.common import CLASSES, TAGS, blocks, lines

TASK_RECORDS = 200_000


@dataclass
class Inputs:
    corpus_files: list[Path]
    squad_file: Path | None
    question_count: int
    folder: Path

    @cached_property
    def corpus(self) -> list[str]:
        """Unpacked, without the byte order marks and blank lines that some peers would misread.

        The files are numbered so that malmoi, which sorts them, reads them in the peers' order.
        """
        files = [self.folder / f"corpus-{index:05d}.txt" for index in range(len(self.corpus_files))]
        for source, target in zip(self.corpus_files, files, strict=True):
            opener = gzip.open if source.suffix == ".gz" else open
            with opener(source, "rt", encoding="utf-8-sig") as stream, target.open("w", encoding="utf-8") as out:
                out.writelines(line for line in stream if not line.isspace())
        return list(map(str, files))

    @cached_property
    def one_line(self) -> list[str]:
        file = self.folder / "one-line.txt"
        file.write_text("말을 모아 사전을 만든다\n", "utf-8")
        return [str(file)]

    def tokenizer(self, model: str) -> str:
        """The path of a model's tokenizer.json."""
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        with suppress(EntryNotFoundError):
            hf_hub_download(model, "chat_template.jinja")
        hf_hub_download(model, "config.json")
        hf_hub_download(model, "tokenizer_config.json")
        return hf_hub_download(model, "tokenizer.json")

    def task_records(self, task: str) -> list[str]:
        """JSON Lines for a task, with the corpus's lines cut to 100 characters as texts, and made-up labels."""
        draw = random.Random(0)
        sentences = cycle(words for line in lines(self.corpus) if (words := line[:100].split()))

        def text() -> str:
            return " ".join(next(sentences))

        makers: dict[str, Callable[[], dict[str, Any]]] = {
            "tags": lambda: {"tokens": (words := next(sentences)), "tags": draw.choices(TAGS, k=len(words))},
            "seq2seq": lambda: {"text": text(), "summary": text()},
            "chat": lambda: {"messages": [{"role": role, "content": text()} for role in ("user", "assistant")]},
            "several": lambda: {"text": text(), "classes": draw.sample(range(CLASSES), draw.randint(1, 3))},
        }
        file = self.folder / f"{task}.jsonl"
        with file.open("w", encoding="utf-8") as stream:
            stream.writelines(json.dumps(makers[task](), ensure_ascii=False) + "\n" for _ in range(TASK_RECORDS))
        return [str(file)]

    def documents(self, one_in: int) -> str:
        """A folder of JSON Lines, in which every so many runs of twenty of the corpus's lines are a document."""
        (folder := self.folder / f"documents-{one_in}").mkdir(exist_ok=True)
        for index, file in enumerate(self.corpus):
            records = ({"text": "\n".join(block)} for block in islice(blocks([file], rows=20), 0, None, one_in))
            with (folder / f"{index}.jsonl").open("w", encoding="utf-8") as stream:
                stream.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        return str(folder)

    @cached_property
    def questions(self) -> list[str]:
        """The SQuAD file, repeated to `question_count` questions."""
        assert self.squad_file
        articles = _repeat(json.loads(self.squad_file.read_bytes())["data"], self.question_count)
        file = self.folder / "questions.json"
        file.write_text(json.dumps({"data": list(articles)}, ensure_ascii=False), "utf-8")
        return [str(file)]

    @cached_property
    def tenfold(self) -> list[str]:
        return self.copies(10)

    def copies(self, times: int) -> list[str]:
        """The corpus so many times over. Each word is respelt in four copies of nine, so distinct words grow too."""
        files = list(self.corpus)
        for source in self.corpus:
            targets = [f"{source}.{times}.{copy}.txt" for copy in range(1, times)]
            for block in blocks([source], rows=50_000):
                for target, text in zip(targets, _varied_copies(block), strict=False):
                    with open(target, "a", encoding="utf-8") as stream:
                        stream.write(text)
            files += filter(lambda target: Path(target).exists(), targets)
        return files


def _repeat(articles: list[dict[str, Any]], wanted: int) -> Iterator[dict[str, Any]]:
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"] if paragraph["qas"]]
    for copy in count() if paragraphs else ():
        for paragraph in paragraphs:
            questions = [qa | {"id": f"{qa['id']}-{copy}"} for qa in paragraph["qas"][:wanted]]
            yield {"paragraphs": [{"context": paragraph["context"], "qas": questions}]}
            wanted -= len(questions)
            if not wanted:
                return


def _varied_copies(texts: list[str]) -> Iterator[str]:
    rows = pc.utf8_split_whitespace(pa.array(texts))
    words = rows.values.dictionary_encode()
    hashes = np.array([zlib.crc32(word.encode()) for word in words.dictionary.to_pylist()])
    for copy in count():
        respelt = pc.binary_join_element_wise(words.dictionary, chr(ord("a") + copy % 26) * (1 + copy // 26), "")
        spellings = pc.if_else((hashes + copy) % 9 < 4, respelt, words.dictionary)
        varied = pc.binary_join(pa.ListArray.from_arrays(rows.offsets, spellings.take(words.indices)), " ")
        yield "\n".join(varied.to_pylist()) + "\n"
