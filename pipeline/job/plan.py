"""The plan: a config with everything that it points to fetched, resolved and checked, before any work starts."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.core import LARGEST_CHUNK_BYTES
from malmoi.transforms.core.columns import BENCHMARK
from malmoi.transforms.errors import InputChangedError, UserError
from malmoi.transforms.functions.function import working_folders
from malmoi.transforms.functions.read_files import hash_path, names_and_hashes
from malmoi.transforms.libraries import library_versions
from malmoi.transforms.sequences.fitting import check_space
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.sources.splits import Cutoffs
from malmoi.transforms.tasks.task import Labels, Task
from malmoi.transforms.tokenizers.huggingface import TOKENIZER_JSON
from malmoi.transforms.tokenizers.kinds.pretrained.expanding import Expansion, check_expandable
from malmoi.transforms.tokenizers.kinds.pretrained.files import is_wordpiece, read_stored
from malmoi.transforms.tokenizers.kinds.pretrained.kind import Pretrained
from malmoi.transforms.vocabulary.forgetting import erased_spelling
from malmoi.transforms.vocabulary.rules import VocabularyRules
from malmoi.transforms.vocabulary.settings import LATEST

from ..config.model import Config
from ..config.sections import Gates
from ..versions.folder import Versions, scratch_folder
from ..versions.identity import deciding_libraries, describe_inputs, digest, hash_settings
from ..versions.log import Log
from ..versions.manifest import VOCABULARY, DamagedError, Manifest
from ..versions.publishing import Heads
from .appending.rules import check_append
from .parent import Parent, given_inheritable_keys


@dataclass(frozen=True)
class Plan:
    """All that a run will do. Only a `max_length` that is to be measured is still open."""

    config: Config
    """The settings of the run, with what it inherits from its parent. They hold no runner options."""
    requested: Config
    """The settings before inheritance, which only tell whether a run repeats an earlier one."""
    files: list[InputFile]
    tokenizer_files: dict[str, bytes]
    parent: Parent | None
    log: Log
    heads: Heads
    """As the run began, like the log."""
    latest: Manifest | None = None
    """That of the latest version, if it can be read."""
    date: str | None = None
    force: bool = False
    accept: bool = False
    """Whether to publish in spite of the gates that the config does not set."""
    reproduces: Manifest | None = None
    """The version whose rows the run is to give, for `malmoi reproduce`."""
    rebuilds: str | None = None
    """The version that the run builds again, if it repeats an earlier one."""
    damage: DamagedError | None = None
    """Why the newest version could not be the parent. The run can then only build it again."""
    files_read: dict[str, str] = field(default_factory=dict)
    """The hashes of the files that the user's functions read. Until those have run, of what they read last time."""
    must_run_functions: bool = False
    """Whether there is no such last time, so that no version can be reused before they have run."""
    scans: list[Scan] = field(default_factory=list)
    input_id: str = ""
    """A hash of the input, once it is scanned."""
    expansion: Expansion | None = None
    """The tokens that the run has learnt for a pretrained tokenizer, once it has."""
    cutoffs: Cutoffs = field(default_factory=dict)
    """Of stratified splits, once the input has been read for them."""

    @property
    def versions(self) -> Versions:
        return Versions(self.config.root)

    @property
    def libraries(self) -> dict[str, str]:
        """The versions of what workers need, and must have as the driver does."""
        formats = {file.format for file in self.files if not file.is_file}
        return deciding_libraries(self.config) | library_versions(
            name for each in formats for name in FORMATS[each].libraries
        )

    @property
    def chunk_bytes(self) -> int:
        """The most that the task, the tokenizers and the cleaning steps all allow."""
        task, preprocessor = self.config.chosen_task, self.config.preprocessor
        is_light = type(task) is Task and not preprocessor.needs_offsets
        of_task = LARGEST_CHUNK_BYTES if is_light else task.chunk_bytes
        # A pretrained WordPiece works once on each distinct word of a chunk, as `word` does, and gains as much.
        of_tokenizers = [
            LARGEST_CHUNK_BYTES if each.is_pretrained and is_wordpiece(self.tokenizer_files) else each.chunk_bytes
            for each in (encoder.tokenizer for encoder in preprocessor.encoders)
        ]
        return min(of_task, *of_tokenizers, *(step.chunk_bytes for step in self.config.cleaning_steps))

    @property
    def inherits_expansion(self) -> bool:
        return bool(self.parent and self.parent.vocabulary.new_tokens)

    @cached_property
    def final_tokenizer_files(self) -> dict[str, bytes]:
        """`tokenizer_files` with any new tokens: those that the run has learnt, or its parent's."""
        if self.parent and self.inherits_expansion:
            return self.tokenizer_files | {TOKENIZER_JSON: read_stored(self.parent.folder)[TOKENIZER_JSON]}
        return self.tokenizer_files | (
            {TOKENIZER_JSON: self.expansion.tokenizer_json.encode()} if self.expansion else {}
        )

    @property
    def gates(self) -> Gates:
        return self.config.gates.only_given() if self.accept else self.config.gates

    @property
    def inherited_labels(self) -> Labels | None:
        """The labels whose class ids the run keeps: the parent's, or those of the shards that it appends to."""
        labels = next((each.labels for each in (self.parent, self.base) if each and each.labels), None)
        if not (labels and labels.names):
            return labels
        holds_name = self.config.names_to_forget.pattern.search
        names = [erased_spelling(index) if holds_name(name) else name for index, name in enumerate(labels.names)]
        return labels.model_copy(update={"names": names})

    @cached_property
    def settings_id(self) -> str:
        """A hash of all but the input and the parent that decides the rows."""
        asked = self.requested
        inheritance = given_inheritable_keys(asked), bool(asked.vocabulary.reuse)
        return hash_settings(asked, self.tokenizer_files, *inheritance, names_and_hashes(self.files_read))

    @cached_property
    def base(self) -> Manifest | None:
        """With `output.append`, the version whose shards the run may keep: the latest, if it was built alike."""
        appends = self.config.output.append and not self.reproduces
        if not (appends and self.latest and self.latest.settings_id == self.settings_id):
            return None
        parent = self.parent and self.parent.manifest
        has_its_ids = not parent or self.builds_on_latest or parent.file(VOCABULARY) == self.latest.file(VOCABULARY)
        return self.latest if has_its_ids else None

    @property
    def builds_on_latest(self) -> bool:
        """Whether the config names the latest version as the parent, by `latest` or by its path."""
        return self.parent is not None and self.parent.folder in map(self.versions.folder, filter(None, self.heads))

    @property
    def expected_heads(self) -> Heads | None:
        """What must not have changed when the version is published, if its ids or shards build on that."""
        vocabulary = self.requested.vocabulary
        return self.heads if vocabulary.extend or vocabulary.reuse == LATEST or self.config.output.append else None

    @cached_property
    def request_id(self) -> str:
        """A hash of the input and the settings that is the same whatever the parent and the date."""
        return digest([self.settings_id, self.input_id])[:16]

    @cached_property
    def version_id(self) -> str:
        if self.rebuilds:
            return self.rebuilds
        parent = self.parent and (self.parent.manifest.version, bool(self.config.vocabulary.reuse))
        base = self.base and (self.base.version, self.force)
        files_read = names_and_hashes(self.files_read)
        return hash_settings(self.config, self.tokenizer_files, self.input_id, parent, files_read, self.date, base)

    def with_scans(self, scans: list[Scan]) -> "Plan":
        """The plan once the input is known. One that reproduces a version refuses other input than that had."""
        for then, now in zip_longest(self.reproduces.inputs, scans) if self.reproduces else ():
            if not (then and now and then.sha256 == now.sha256):
                fault = "is gone or has changed" if then else "was not input"
                raise UserError(f"{then.path if then else now.file.path} {fault}, so the rows cannot be the same")
        return replace(self, scans=scans, input_id=digest(describe_inputs(self.config, scans)))

    def with_parent(self, parent: Parent | None) -> "Plan":
        if parent:
            config = parent.settings_for(self.requested, self.tokenizer_files)
        else:
            config = self.requested.with_settings({"vocabulary": dict.fromkeys(("reuse", "extend", "max_new_tokens"))})
        if not (config.sequence.is_given("max_length") or config.has_open_length):
            config = config.with_settings({"sequence": {"max_length": config.chosen_task.default_length}})
        check_sizes(config, parent)
        if parent and self.log.is_backfill(self.date) and parent.has_any_of(config.names_to_forget):
            raise UserError(
                f"the latest version is of a later date than {self.date}, and would keep the names of "
                "vocabulary.forget; first run with them for the latest's date, and then for this one"
            )
        if config.output.append:
            check_append(config, self.requested)
        return replace(self, config=config, parent=parent)

    def check_input_unchanged(self) -> None:
        """Fail if an input file has another size or time by now. Workers also check the hash of all that they read."""
        now = set()
        with suppress(UserError):
            now = {(file.path, file.size, file.modified) for file in list_input(self.config)}
        for file in self.files:
            if file.is_file and (file.path, file.size, file.modified) not in now:
                raise InputChangedError(f"{file.path} changed during the run; run again once it is complete")


def make_plan(config: Config, is_local: bool, force: bool = False, accept: bool = False) -> Plan:
    """Resolve a config. `is_local` says that the workers run on this machine."""
    config = config.with_files_loaded().updated(runner={})
    for encoder in config.preprocessor.encoders if is_local else ():
        encoder.tokenizer.check_installed()
    versions = Versions(config.root)
    files, log = list_input(config), Log.read(versions)
    config, heads, latest = _with_splits_of(files, config), Heads.of(log), versions.manifest(log.latest)
    _refuse_forgotten_names(config, files)
    plan = Plan(config, config, files, _fetch_tokenizer_files(config), None, log, heads, latest, config.date)
    if config.vocabulary.expand:
        check_expandable(plan.tokenizer_files)
    plan, last = replace(plan, force=force, accept=accept), latest if config.functions and is_local else None
    folders = working_folders(config.functions)
    if last and (last.settings.functions, last.working_folders) == (config.functions, folders):
        plan = replace(plan, files_read={path: hash_path(path) for path in last.files_read})
    elif config.functions:
        plan = replace(plan, must_run_functions=True)
    try:
        return plan.with_parent(Parent.find(config, versions, heads.newest))
    except DamagedError as damage:
        if not heads.newest or LATEST not in (config.vocabulary.reuse, config.vocabulary.extend):
            raise
        return replace(plan.with_parent(Parent.of_damaged(log, heads.newest)), damage=damage)


def _refuse_forgotten_names(config: Config, files: list[InputFile]) -> None:
    """The manifest stores the settings and the input's paths as they are."""

    def texts(value: Any) -> Iterator[str]:
        for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            yield from [each] if isinstance(each, str) else texts(each)

    for text in [*texts(config.as_requested()), *(file.path for file in files)] if config.vocabulary.forget else ():
        if config.names_to_forget.pattern.search(text):
            raise UserError(
                f"the manifest would store {text[:200]!r}, which has a name of vocabulary.forget; change it"
            )


def _with_splits_of(files: list[InputFile], config: Config) -> Config:
    """The config with the further splits that workbooks' sheets and saved datasets' folders are named for."""
    splits = dict(config.input.splits)
    for split in sorted({file.split for file in files}.difference([*config.source.split_names, BENCHMARK])):
        splits[split] = tuple(file.path for file in files if file.split == split)
    return config.with_settings({"input": {"splits": splits}}) if splits != config.input.splits else config


def _fetch_tokenizer_files(config: Config) -> dict[str, bytes]:
    """By their paths in a version."""
    for tokenizer in (each.tokenizer for each in config.preprocessor.encoders):
        if isinstance(tokenizer, Pretrained) and storage.exists(storage.join(tokenizer.source or "", "LATEST")):
            raise UserError(
                f"tokenizer.source: {tokenizer.source} is a dataset; name the folder of one of its versions"
            )
    return {
        encoder.folder + name: data
        for encoder in config.preprocessor.vocabulary_encoders
        if isinstance(encoder.tokenizer, Pretrained)
        for name, data in encoder.tokenizer.fetch_files().items()
    }


def check_sizes(config: Config, parent: Parent | None) -> None:
    """Refuse a `max_size`, `max_length` or `stride` that leaves no space, as far as that is known before any work."""
    for encoder in config.preprocessor.vocabulary_encoders:
        if encoder.counts_tokens:
            inherited = parent.vocabularies[encoder.name] if parent else None
            VocabularyRules(
                encoder.vocabulary, config.needs_special_tokens, inherited, encoder.tokenizer.trainer
            ).check()
    length, texts = config.sequence.max_length, len(config.chosen_task.main_fields)
    if isinstance(length, int) and not config.tokenizer.is_pretrained:  # whose special tokens are not yet known
        check_space(config.sequence_for(length), texts + 1 if config.adds_special_tokens else 0, texts)


def list_input(config: Config) -> list[InputFile]:
    """The input files, without the output of this job or its neighbours, which may lie in the input's folder."""
    own = [Versions(config.root).root, scratch_folder(config.output.path), str(config.cache)]
    work = storage.join(scratch_folder(config.output.path, "work"), "")
    if (paths := config.source.files.values()) and all(path.startswith(work) for each in paths for path in each):
        return config.source.list_parts()  # data from memory
    if not storage.is_remote(config.output.path):
        latests = storage.match(storage.join(storage.escape(config.output.path), "*", "LATEST"))
        own += [posixpath.dirname(file.path) for file in latests]
    return config.source.list_parts(excluded=tuple(own))
