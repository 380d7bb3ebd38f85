"""`run`: scan, tokenize, write, publish."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.plumbing.context import WorkerContext
from malmoi.transforms.reading import labels
from malmoi.transforms.reading.pieces import Chunk, Scan
from malmoi.transforms.reading.scanning import bundle_files, plan_chunks
from malmoi.transforms.sequences.fitting import check_room
from malmoi.transforms.sequences.padding import Padding
from malmoi.transforms.sequences.rows import template_of
from malmoi.transforms.tokenizing.pretrained import load_pretrained
from malmoi.transforms.vocabulary.pretrained import pretrained_vocabulary
from malmoi.transforms.vocabulary.ptransforms import resolve
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from . import checks, decisions, publishing, receipts
from .config import Config
from .describing import Outcome, describe
from .identity import deciding_libraries, describe_tokenizing, digest, with_key
from .loading import load_config
from .manifest import VOCABULARY, Manifest, SplitCounts
from .occupancy import occupy
from .receipts import Tally, Tokenized, add_counts
from .request import Request, check_sizes, list_input, versions_of
from .runners import Graph, Runner
from .stages import PARENT, Stages, chunk_bytes
from .tasks import Encoding
from .versions import LATEST
from .workspace import Receipts, Workspace

_log = logging.getLogger(__name__)

Progress = Callable[[str, int, int], None]
"""Told a stage's name, its finished tasks and all its tasks."""


@dataclass(frozen=True)
class Result:
    """`chunks_tokenized` of the `chunks` were not in the cache."""

    path: str
    version: str
    reused: bool
    manifest: Manifest
    chunks: int = 0
    chunks_tokenized: int = 0


def run(
    config: Config | Mapping[str, Any],
    *,
    workers: int | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Build the version that the config describes, unless it exists. `force` builds it again, without the cache."""
    config = config if isinstance(config, Config) else load_config(config)
    runner = _runner_of(config, workers)
    while True:
        job = _Job(Request.prepare(config, runner.is_local), runner, force, progress)
        try:
            return job.run()
        except publishing.ParentMovedError:
            if config.vocabulary.extend != LATEST:
                raise
            _log.warning("another run extended the vocabulary first; starting again from its version")


def rehearse(config: Config, workers: int | None = None) -> dict[str, Any]:
    """Check the config, list local input and build each stage's graph, with no connection and no file written."""
    runner = _runner_of(config, workers)
    is_remote = any(storage.is_remote(path) for paths in config.input.files.values() for path in paths)
    files = [] if is_remote else list_input(config)
    check_sizes(config, None)
    needs_hub = config.tokenizer.source and not config.tokenizer.source.startswith("/")
    if not needs_hub and "://" not in config.model_dump_json(exclude={"runner"}):
        Request.prepare(config, runner.is_local)
    workspace, chunk = Workspace.new(config), Chunk(0, "train", ())
    stages = Stages(_for_workers(config, workspace), workspace, runner.is_local)
    length = config.sequence.max_length if isinstance(config.sequence.max_length, int) else 128
    resolved = replace(stages, config=stages.config.with_length(length))
    graphs: dict[str, Graph] = {
        "scan": partial(stages.scan, bundles=[files]),
        "tokenize": partial(stages.tokenize, chunks=[chunk], force=False),
        "write": partial(resolved.write, work=[(chunk, {})], encoding=Encoding(None, {}, workspace.folder), tokens=0),
    }
    for graph in graphs.values():
        runner.rehearse(graph, WorkerContext(runner.options, deciding_libraries(config)))
    inputs = [{"path": file.path, "bytes": file.size, "split": file.split, "format": file.format} for file in files]
    return {"dry_run": True, "runner": runner.name, "stages": list(graphs), "inputs": None if is_remote else inputs}


def _runner_of(config: Config, workers: int | None) -> Runner:
    paths = [config.output.path, *(path for patterns in config.input.files.values() for path in patterns)]
    runner = Runner(config.runner, workers, paths + ([config.cache] if isinstance(config.cache, str) else []))
    storage.configure(runner.options)
    return runner


def _for_workers(config: Config, workspace: Workspace) -> Config:
    """They read a pretrained tokenizer from the work folder, and need no hub."""
    if config.tokenizer.kind == "pretrained":
        config = config.replace({"tokenizer.source": workspace.path("tokenizer")})
    return config.model_copy(update={"runner": {}})


class _Job:
    def __init__(self, request: Request, runner: Runner, force: bool, progress: Progress | None) -> None:
        self.request, self.runner, self.force, self.progress = request, runner, force, progress
        self.config, self.versions = request.config, versions_of(request.config)
        self.splits = self.config.input.split_names
        self.workspace = Workspace.new(self.config)
        is_local = runner.is_local and not storage.is_remote(self.workspace.folder)
        self.stages = Stages(_for_workers(self.config, self.workspace), self.workspace, is_local)
        self.context = WorkerContext(runner.options, deciding_libraries(self.config), self.workspace.path("failure"))
        self.started = time.time()
        self.warnings: list[str] = []

    def run(self) -> Result:
        with ExitStack() as stack:
            try:
                follows_a_kill = stack.enter_context(occupy(self.workspace.folder))
            except (PermissionError, FileNotFoundError, NotADirectoryError, FileExistsError) as error:
                path = self.config.output.path
                raise UserError(f"output.path {path} cannot be written to: {error.strerror}") from None
            if follows_a_kill:
                stack.callback(publishing.clear_after_kill, self.versions, self.workspace.cache, self.started)
            scans = self._scan()
            if reused := self._reuse(scans):
                return reused
            if not self.request.repeats_latest(scans):
                return self._build(scans)
        return _Job(self.request.as_first_made(), self.runner, self.force, self.progress).run()

    def _scan(self) -> list[Scan]:
        bundles = bundle_files(self.request.files, chunk_bytes(self.config))
        self._run("scan", partial(self.stages.scan, bundles=bundles), receipts.SCANNED, len(bundles))
        return [scan for bundle in receipts.SCANNED.read(self.workspace, len(bundles)) for scan in bundle]

    def _reuse(self, scans: list[Scan]) -> Result | None:
        version = self.request.latest if self.request.repeats_latest(scans) else self.request.version(scans)
        if self.force or not version:
            return None
        with self.versions.lock():
            folder = self.versions.folder(version)
            manifest = Manifest.read(folder) if self.versions.has(version) else None
            if not manifest or publishing.absent_files(folder, manifest.files):
                return None
            checks.check_gates(manifest.splits, self.config.gates, {})
            self.versions.set_latest(version)
        self._warn(manifest.warnings)
        return Result(folder, version, True, manifest)

    def _build(self, scans: list[Scan]) -> Result:
        tokenizing = describe_tokenizing(self.config, self.request.tokenizer_files)
        key = digest([tokenizing, self.stages.keeps_offsets, self.stages.keeps_fingerprints])
        chunks = [with_key(chunk, key) for chunk in plan_chunks(scans, self.config.input, chunk_bytes(self.config))]
        if not chunks:
            raise _no_records(self.config)
        if parent := self.request.parent:
            self._warn(list(parent.doubts(self.config, self.versions)))
        tokenized = self._tokenize(chunks)
        self._warn(decisions.reading_warnings(tokenized, chunks, [each for scan in scans for each in scan.warnings]))
        self._check_reading(tokenized, chunks)
        version = self.request.version(scans)
        try:
            outcome = self._write(chunks, tokenized, self.versions.folder(version))
            manifest = self._publish(version, scans, outcome)
        except BaseException:
            with suppress(Exception):
                publishing.abandon(self.versions, version)
            raise
        fresh = sum(not receipt.was_cached for receipt in tokenized)
        return Result(self.versions.folder(version), version, False, manifest, len(chunks), fresh)

    def _tokenize(self, chunks: list[Chunk]) -> list[Tokenized]:
        parent, workspace = self.request.parent, self.workspace
        for name, data in self.request.tokenizer_files.items():
            storage.write(workspace.path("tokenizer", name), data)
        if parent:
            name = PARENT if self.config.vocabulary.extend else VOCABULARY
            storage.write(workspace.path(name), storage.read(storage.join(parent.folder, VOCABULARY)))
        elif self.request.tokenizer_files:
            vocabulary = pretrained_vocabulary(load_pretrained(self.stages.config.tokenizer))
            storage.write(workspace.path(VOCABULARY), vocabulary.to_parquet())
        if not self.stages.counts_tokens and isinstance(length := self.config.sequence.max_length, int):
            self._resolve(resolve(workspace.path(VOCABULARY)), length)  # to refuse a wrong setting before the work
        graph = partial(self.stages.tokenize, chunks=chunks, force=self.force)
        self._run("tokenize", graph, receipts.TOKENIZED, len(chunks))
        return receipts.TOKENIZED.read(workspace, len(chunks))

    def _check_reading(self, tokenized: list[Tokenized], chunks: list[Chunk]) -> None:
        counts = add_counts(tokenized, self.splits)
        checks.check_fields_exist(tokenized, chunks)
        splits = {split: SplitCounts.model_validate(each) for split, each in counts.items()}
        checks.check_gates(splits, self.config.gates, checks.first_rejects(tokenized, chunks))
        if not any(each["records"] for each in counts.values()):
            raise _no_records(self.config)

    def _write(self, chunks: list[Chunk], tokenized: list[Tokenized], folder: str) -> Outcome:
        remaining, in_train = self._deduplicated(tokenized)
        counted = {split: counts["counted"] for split, counts in add_counts(remaining, self.splits).items()}
        vocabulary = self._vocabulary(counted)
        config = self._resolve(vocabulary, self._length(vocabulary, len(chunks)))
        decided = decisions.decide_labels(tokenized, config, self.request.parent)
        self._warn(labels.doubts(decided, config.input) if decided else [])
        graph = partial(
            replace(self.stages, config=_for_workers(config, self.workspace)).write,
            work=list(decisions.number_records(chunks, remaining)),
            encoding=Encoding(decided, decisions.decide_kept_types(tokenized), folder),
            tokens=sum(counted.values()),
        )
        self._run("write", graph, receipts.ARRANGED, len(chunks))

        arranged, shards = (
            receipts.ARRANGED.read(self.workspace, len(chunks)),
            receipts.WRITTEN.read_all(self.workspace),
        )
        outcome = Outcome(config, vocabulary, decided, arranged, shards, in_train)
        checks.check_shards(shards, outcome.counts, config)
        checks.check_gates(outcome.splits, config.gates, checks.first_rejects(arranged, chunks))
        self._warn(list(decisions.result_warnings(outcome.splits, outcome.counts, vocabulary, config)))
        return outcome

    def _deduplicated(self, tokenized: list[Tokenized]) -> tuple[list[Tally], Counter[str]]:
        """The chunks' tallies without duplicates, and how many records of each split train has too."""
        if not self.config.compares_records:
            return list(tokenized), Counter()
        compared = receipts.COMPARED.read_all(self.workspace)
        remaining = receipts.DEDUPLICATED.read(self.workspace, len(tokenized))
        total = sum(add_counts(remaining, self.splits).values(), Counter[str]())
        checks.agree("fingerprints", total["records"] + total["duplicates"], sum(each.records for each in compared))
        checks.agree("duplicates", sum(each.duplicates for each in compared), total["duplicates"])
        return remaining, sum((each.in_train for each in compared), Counter[str]())

    def _vocabulary(self, counted: dict[str, int]) -> Vocabulary:
        checks.agree("vocabularies", 1, storage.exists(self.workspace.path(VOCABULARY)))
        vocabulary = resolve(self.workspace.path(VOCABULARY))
        if self.stages.counts_tokens:
            fitted = sum(counted[split] for split in set(self.config.vocabulary.fit_on))
            checks.agree("counted tokens", fitted, vocabulary.census.tokens)
        return vocabulary

    def _length(self, vocabulary: Vocabulary, chunks: int) -> int | None:
        sequence, texts = self.config.sequence, len(self.config.input.text_columns)
        if not sequence.percentile:
            return sequence.limit
        specials = template_of(self.config.with_length(None).sequence, vocabulary, texts).size
        measured = receipts.MEASURED.read(self.workspace, chunks)
        return decisions.decide_length(measured, self.config, shortest=specials + texts + sequence.stride)

    def _resolve(self, vocabulary: Vocabulary, length: int | None) -> Config:
        config, texts = self.config.with_length(length), len(self.config.input.text_columns)
        check_room(config.sequence, template_of(config.sequence, vocabulary, texts).size, texts)
        Padding.of(config.sequence, vocabulary)
        return config

    def _publish(self, version: str, scans: list[Scan], outcome: Outcome) -> Manifest:
        request = self.request
        request.check_unchanged()
        manifest, files = describe(request, version, scans, outcome, self.warnings)
        files[VOCABULARY] = storage.read(self.workspace.path(VOCABULARY))
        publishing.remove_leftovers(self.versions.folder(version), before=self.started)
        unless_past = [request.latest] if request.asked.vocabulary.extend else []
        return publishing.publish(self.versions, manifest, files, unless_past)

    def _run(self, stage: str, graph: Graph, finished: Receipts[Any], tasks: int) -> None:
        def tick() -> None:
            if self.progress:  # the last step of the bar stands for the work behind the stage's first tasks
                self.progress(stage, len(finished.paths(self.workspace)), tasks + 1)

        self.runner.run(graph, self.context, tick)
        if self.progress:
            self.progress(stage, tasks + 1, tasks + 1)

    def _warn(self, warnings: list[str]) -> None:
        self.warnings += warnings
        for warning in warnings:
            _log.warning("%s", warning)


def _no_records(config: Config) -> UserError:
    paths = ", ".join(path for patterns in config.input.files.values() for path in patterns[:3])
    return UserError(f"no records are left of {paths}; check that the files hold text, and the filters under clean")
