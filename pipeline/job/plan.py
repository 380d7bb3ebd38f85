"""The plan: a config with everything that it points to fetched, resolved and checked, before any work starts."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field, replace

from malmoi.transforms import storage
from malmoi.transforms.core.columns import BENCHMARK
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.functions.function import working_folders
from malmoi.transforms.functions.read_files import hash_path, names_and_hashes
from malmoi.transforms.libraries import library_versions
from malmoi.transforms.sequences.fitting import check_space
from malmoi.transforms.sources.files.file_ranges import Scan
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.sources.splits import Cutoffs
from malmoi.transforms.tokenizers.kinds.pretrained.kind import Pretrained
from malmoi.transforms.vocabulary.rules import VocabularyRules
from malmoi.transforms.vocabulary.settings import LATEST

from ..config.model import Config
from ..versions.folder import Versions, scratch_folder
from ..versions.identity import content_id, deciding_libraries
from ..versions.manifest import DamagedError
from .parent import Parent, given_inheritable_keys

_RECENT_VERSIONS = 8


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
    latest: str | None
    """The dataset's latest version as the run began."""
    rebuilds_latest: bool = False
    """Whether the run builds that very version again."""
    damage: DamagedError | None = None
    """Why the latest version could not be the parent. The run can then only build it again."""
    files_read: dict[str, str] = field(default_factory=dict)
    """The hashes of the files that the user's functions read. Until those have run, of what they read last time."""
    must_run_functions: bool = False
    """Whether there is no such last time, so that no version can be reused before they have run."""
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
        encoders = self.config.preprocessor.encoders
        of_steps = [step.chunk_bytes for step in self.config.cleaning_steps]
        return min([encoder.tokenizer.chunk_bytes for encoder in encoders] + of_steps)

    def request_id(self, scans: list[Scan]) -> str:
        """A hash of the input and the settings that is the same whatever the parent."""
        asked = self.requested
        inheritance = given_inheritable_keys(asked), bool(asked.vocabulary.reuse)
        return content_id(asked, self.tokenizer_files, scans, *inheritance, names_and_hashes(self.files_read))

    def looks_repeated(self) -> bool:
        """Whether a recent version was built with these settings from files of these sizes."""
        if not all(file.is_file for file in self.files):
            return False
        sizes = [(file.split, file.size) for file in self.files]
        for manifest in map(self.versions.manifest, self.versions.history(last=_RECENT_VERSIONS)[::-1]):
            if manifest and [(each.split, each.bytes) for each in manifest.inputs] == sizes:
                as_then = [Scan(file, each.sha256) for file, each in zip(self.files, manifest.inputs, strict=True)]
                if manifest.request == self.request_id(as_then):
                    return True
        return False

    @property
    def expected_latest(self) -> list[str | None]:
        """What the latest version must still be when this one is published, if its ids build on that."""
        vocabulary = self.requested.vocabulary
        return [self.latest] if vocabulary.extend or vocabulary.reuse == LATEST else []

    def version_id(self, scans: list[Scan]) -> str:
        if self.rebuilds_latest and self.latest:
            return self.latest
        parent = self.parent and (self.parent.manifest.version, bool(self.config.vocabulary.reuse))
        return content_id(self.config, self.tokenizer_files, scans, parent, names_and_hashes(self.files_read))

    def for_input(self, scans: list[Scan]) -> "Plan":
        """The plan once the input is known. A run with nothing new since the latest version has that as its result."""
        if self.damage and self.version_id(scans) != self.latest:
            raise DamagedError(
                f"{self.damage}. This run would build on it, and cannot repair it: that takes its own input and "
                "settings, and its parent, which may have been pruned. Restore the file from a copy; or give up the "
                f"ids that came after an older version, with: malmoi rollback {self.versions.root}"
            )
        is_on_latest = self.parent and self.parent.folder == self.versions.folder(self.latest or "")
        is_repeated = self.parent and self.parent.manifest.request == self.request_id(scans)
        if self.parent and is_on_latest and is_repeated and not self.must_run_functions:
            return replace(self.with_parent(self.parent.own_parent()), rebuilds_latest=True)
        return self

    def with_parent(self, parent: Parent | None) -> "Plan":
        if parent:
            config = parent.settings_for(self.requested, self.tokenizer_files)
        else:
            config = self.requested.with_settings({"vocabulary": dict.fromkeys(("reuse", "extend", "max_new_tokens"))})
        if not (config.sequence.is_given("max_length") or config.has_open_length):
            config = config.with_settings({"sequence": {"max_length": config.chosen_task.default_length}})
        check_sizes(config, parent)
        return replace(self, config=config, parent=parent)

    def check_input_unchanged(self) -> None:
        """Fail if an input file has another size or time by now. Workers also check the hash of all that they read."""
        now = set()
        with suppress(UserError):
            now = {(file.path, file.size, file.modified) for file in list_input(self.config)}
        for file in self.files:
            if file.is_file and (file.path, file.size, file.modified) not in now:
                raise MalmoiError(f"{file.path} changed during the run; run again once it is complete")


def make_plan(config: Config, is_local: bool) -> Plan:
    """Resolve a config. `is_local` says that the workers run on this machine."""
    config = config.with_files_loaded().updated(runner={})
    for encoder in config.preprocessor.encoders if is_local else ():
        encoder.tokenizer.check_installed()
    versions = Versions(config.root)
    files, latest = list_input(config), versions.latest_if_known()
    config = _with_splits_of(files, config)
    plan = Plan(config, config, files, _fetch_tokenizer_files(config), None, latest)
    last = versions.manifest(latest) if latest and config.functions and is_local else None
    folders = working_folders(config.functions)
    if last and (last.settings.functions, last.working_folders) == (config.functions, folders):
        plan = replace(plan, files_read={path: hash_path(path) for path in last.files_read})
    elif config.functions:
        plan = replace(plan, must_run_functions=True)
    try:
        return plan.with_parent(Parent.find(config, versions))
    except DamagedError as damage:
        if not latest or LATEST not in (config.vocabulary.reuse, config.vocabulary.extend):
            raise
        return replace(plan.with_parent(_parent_of(versions, latest)), damage=damage)


def _with_splits_of(files: list[InputFile], config: Config) -> Config:
    """The config with the further splits that workbooks' sheets and saved datasets' folders are named for."""
    splits = dict(config.input.splits)
    for split in sorted({file.split for file in files}.difference([*config.source.split_names, BENCHMARK])):
        splits[split] = tuple(file.path for file in files if file.split == split)
    return config.with_settings({"input": {"splits": splits}}) if splits != config.input.splits else config


def _fetch_tokenizer_files(config: Config) -> dict[str, bytes]:
    """By their paths in a version."""
    return {
        encoder.folder + name: data
        for encoder in config.preprocessor.vocabulary_encoders
        if isinstance(encoder.tokenizer, Pretrained)
        for name, data in encoder.tokenizer.fetch_files().items()
    }


def _parent_of(versions: Versions, damaged: str) -> Parent | None:
    """The parent of a damaged version, or if its manifest cannot tell, the version that was the latest before it."""
    manifest = versions.manifest(damaged)
    earlier = [manifest.parent] if manifest else versions.history()[-2:-1]
    with suppress(UserError):
        return Parent.open(versions.folder(earlier[0])) if earlier and earlier[0] else None
    return None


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
