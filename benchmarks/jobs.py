"""Each job's contenders. The first is the one that the others are measured against."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from inputs import Inputs
from peers.common import LENGTH, PACKED_LENGTH, QA_LENGTH, QA_STRIDE, VOCABULARY_SIZE

MBERT, T5, SMOL = (
    "google-bert/bert-base-multilingual-cased",
    "google/flan-t5-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
GPT2, XLMR, LLAMA = "openai-community/gpt2", "FacebookAI/xlm-roberta-base", "HuggingFaceTB/SmolLM3-3B"
_PACKED = {"sequence.max_length": PACKED_LENGTH, "sequence.overflow": "pack"}
OUTPUT = "{output}"
"""In a command, stands for the run's own empty folder."""


@dataclass(frozen=True)
class Contender:
    name: str
    command: list[str]
    is_peer: bool = False
    is_slow: bool = False
    check: Literal["ids", "bytes"] | None = None
    """What to compare with the first contender's output. Only bytes must be the same."""
    continues: str | None = None
    """The contender whose output folder, and so whose cache, this one starts with."""
    times_itself: bool = False


@dataclass
class Jobs:
    inputs: Inputs
    python: str
    tokenizers_1: str | None
    datatrove: str | None

    def word(self) -> list[Contender]:
        return [
            *self._all_workers_and_one(),
            self._peer("polars", "word_polars"),
            self._peer("polars-tuned", "word_polars_tuned", check="ids"),
            self._peer("datasets", "word_datasets", check="ids"),
            self._writing_alone(),
        ]

    def mbert(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", self._pretrained(MBERT)),
            self._peer("datasets", "pretrained_datasets", ["--tokenizer", self.inputs.tokenizer(MBERT)], check="ids"),
            *self._bare_loop("tokenizers-1", "pretrained_tokenizers_1", MBERT),
            self._writing_alone(),
        ]

    def xlmr(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", self._pretrained(XLMR)),
            *self._bare_loop("tokenizers-1", "pretrained_tokenizers_1", XLMR),
            self._writing_alone(),
        ]

    def gpt2(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", self._pretrained(GPT2) | _PACKED),
            *self._bare_loop("gigatoken", "packed_gigatoken", GPT2),
            *self._bare_loop("gigatoken-checked", "packed_gigatoken_checked", GPT2),
            self._writing_alone(),
            self._malmoi("malmoi-smollm2", self._pretrained(SMOL) | _PACKED),
            self._malmoi("malmoi-bpe", {"tokenizer.kind": "bpe"} | _PACKED | {"sequence.add_special_tokens": False}),
        ]

    def llama(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", self._pretrained(LLAMA) | _PACKED),
            *self._bare_loop("gigatoken", "packed_gigatoken", LLAMA),
            *self._bare_loop("gigatoken-checked", "packed_gigatoken_checked", LLAMA),
            self._writing_alone(),
        ]

    def megatron(self) -> list[Contender]:
        peer = self._peer(
            "datatrove", "megatron_datatrove", ["--tokenizer", self.inputs.tokenizer(LLAMA)], check="ids", is_slow=True
        )
        return [
            self._malmoi("malmoi", self._pretrained(LLAMA) | {"output.formats": ["megatron"]}),
            *_in_interpreter(peer, self.datatrove),
        ]

    def jaso(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", {"tokenizer.kind": "jaso"}),
            self._peer("hgtk", "jaso_hgtk", check="ids", is_slow=True),
            self._writing_alone(),
        ]

    def syllable(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", {"tokenizer.kind": "syllable"}),
            self._malmoi("malmoi-jaso", {"tokenizer.kind": "jaso"}),
        ]

    def morph(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", {"tokenizer.kind": "morph"}),
            self._peer("mecab-script", "morph_mecab", check="ids", is_slow=True),
            self._peer("mecab-alone", "mecab_alone"),
        ]

    def wordpiece(self) -> list[Contender]:
        return [
            self._malmoi("malmoi", {"tokenizer.kind": "wordpiece"}),
            self._peer("train-datasets", "wordpiece_datasets", is_slow=True),
            self._writing_alone(),
        ]

    def function(self) -> list[Contender]:
        return self._function("squeeze", self.inputs.corpus)

    def slow_function(self) -> list[Contender]:
        return self._function("spell_out", self.inputs.corpus[:2])

    def tfrecord(self) -> list[Contender]:
        return [self._malmoi("malmoi", {"output.formats": ["tfrecord"]}), self._malmoi("malmoi-parquet")]

    def qa(self) -> list[Contender]:
        files = self.inputs.questions
        windows = {"input.format": "squad", "sequence.max_length": QA_LENGTH, "sequence.stride": QA_STRIDE}
        return [
            self._malmoi("malmoi", self._pretrained(MBERT) | windows | {"input.paths": files}),
            self._peer(
                "transformers", "qa_transformers", ["--tokenizer", self.inputs.tokenizer(MBERT)], files, check="ids"
            ),
        ]

    def tags(self) -> list[Contender]:
        return self._task("tags", MBERT, {"input.text": "tokens", "input.token_labels": "tags"})

    def seq2seq(self) -> list[Contender]:
        return self._task("seq2seq", T5, {"input.target": "summary", "gates.max_oov_rate": 1})  # T5 knows no Hangul

    def chat(self) -> list[Contender]:
        return self._task("chat", SMOL, {"input.messages": "messages", "sequence.max_length": 4 * LENGTH})

    def trl(self) -> list[Contender]:
        files, flags = self.inputs.task_records("chat"), ["--tokenizer", self.inputs.tokenizer(LLAMA)]
        chat = {"input.paths": files, "input.messages": "messages", "sequence.max_length": 4 * LENGTH}
        return [
            self._malmoi("malmoi", self._pretrained(LLAMA) | chat),
            self._peer("trl", "chat_trl", flags, files, is_slow=True),
        ]

    def quality(self) -> list[Contender]:
        """datatrove gets a tenth of the documents."""
        filters = {"clean.quality": "ko", "clean.near_duplicates": 0.8, "output.formats": ["jsonl"]}
        peer = self._peer("datatrove-tenth", "with_datatrove", ["ko"], [self.inputs.documents(10)], is_slow=True)
        return [
            self._malmoi("malmoi", filters | {"input.paths": self.inputs.documents(1)}),
            *_in_interpreter(peer, self.datatrove),
        ]

    def several(self) -> list[Contender]:
        return self._task("several", MBERT, {"input.label": "classes", "input.label_type": "multi"})

    def incremental(self) -> list[Contender]:
        full = self._malmoi("full", {"tokenizer.kind": "morph"})
        return [
            full,
            self._malmoi("all-but-last", {"tokenizer.kind": "morph", "input.paths": self.inputs.corpus[:-1]}),
            replace(full, name="last-added", continues="all-but-last", check="bytes"),
            replace(full, name="unchanged", continues="full", check="bytes"),
        ]

    def floors(self) -> list[Contender]:
        return [
            self._malmoi("malmoi"),
            self._malmoi("one-line", {"input.paths": self.inputs.one_line}),
            Contender("import-beam", [self.python, "-c", "import apache_beam"]),
            Contender("help", [self.python, "-m", "malmoi.pipeline", "--help"]),
        ]

    def scale(self) -> list[Contender]:
        tenfold = {"input.paths": self.inputs.tenfold}
        mixed = {"output.shuffle_seed": 1, "clean.deduplicate": True}
        return [
            self._malmoi("malmoi"),
            self._malmoi("tenfold", tenfold),
            self._malmoi("shuffled-deduplicated", mixed),
            self._malmoi("tenfold-shuffled-deduplicated", tenfold | mixed),
        ]

    def growth(self) -> list[Contender]:
        """Later copies have longer words, so 77 of them hold ten times the bytes of 8."""
        mixed = {"output.shuffle_seed": 1, "clean.deduplicate": True}
        return [self._malmoi(f"{times}-fold", mixed | {"input.paths": self.inputs.copies(times)}) for times in (8, 77)]

    def _function(self, name: str, files: list[str]) -> list[Contender]:
        function = f"{Path(__file__).resolve().parent}/own_function.py:{name}"
        return self._all_workers_and_one({"clean.functions": function, "input.paths": files})

    def _all_workers_and_one(self, changes: dict[str, Any] | None = None) -> list[Contender]:
        return [
            self._malmoi("malmoi", changes),
            replace(self._malmoi("malmoi-1-worker", changes, ("--workers", "1")), check="bytes"),
        ]

    def _writing_alone(self) -> Contender:
        return self._peer("parquet-alone", "parquet_alone", continues="malmoi", times_itself=True, is_slow=True)

    def _pretrained(self, model: str) -> dict[str, Any]:
        return {"tokenizer.kind": "pretrained", "tokenizer.source": self.inputs.tokenizer(model)}

    def _bare_loop(self, name: str, script: str, model: str) -> list[Contender]:
        """A peer that runs in the interpreter with the newer libraries, if there is one."""
        peer = self._peer(name, script, ["--tokenizer", self.inputs.tokenizer(model)], check="ids")
        return _in_interpreter(peer, self.tokenizers_1)

    def _task(self, name: str, model: str, settings: dict[str, Any]) -> list[Contender]:
        files = self.inputs.task_records(name)
        return [
            self._malmoi("malmoi", self._pretrained(model) | settings | {"input.paths": files}),
            self._peer(
                "transformers", "tasks_transformers", ["--tokenizer", self.inputs.tokenizer(model)], files, check="ids"
            ),
        ]

    def _malmoi(self, name: str, changes: dict[str, Any] | None = None, flags: tuple[str, ...] = ()) -> Contender:
        settings = {"input.paths": self.inputs.corpus, "sequence.max_length": LENGTH} | (changes or {})
        if "tokenizer.source" not in settings:
            settings["vocabulary.max_size"] = VOCABULARY_SIZE
        command = [self.python, "-m", "malmoi.pipeline", "run", "--set", f"output.path={OUTPUT}", *flags]
        for key, value in settings.items():
            command += ["--set", f"{key}={json.dumps(value, ensure_ascii=False)}"]
        return Contender(name, command)

    def _peer(
        self, name: str, script: str, flags: list[str] | None = None, files: list[str] | None = None, **traits: Any
    ) -> Contender:
        command = [sys.executable, "-m", f"peers.{script}", OUTPUT, *(files or self.inputs.corpus), *(flags or ())]
        return Contender(name, command, is_peer=True, **traits)


def _in_interpreter(peer: Contender, python: str | None) -> list[Contender]:
    return [replace(peer, command=[python, *peer.command[1:]])] if python else []


JOBS: dict[str, Callable[[Jobs], list[Contender]]] = {
    name: job for name, job in vars(Jobs).items() if callable(job) and not name.startswith("_")
}
