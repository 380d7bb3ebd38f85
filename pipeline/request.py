"""A config with all that it points to fetched and checked, before any work starts."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, replace

from malmoi.transforms import storage
from malmoi.transforms.cleaning.stopwords import load_stopwords
from malmoi.transforms.errors import MalmoiError, UserError
from malmoi.transforms.reading.files import InputFile, find_files
from malmoi.transforms.reading.pieces import Scan
from malmoi.transforms.sequences.fitting import check_room
from malmoi.transforms.tokenizing import pretrained_files
from malmoi.transforms.tokenizing.analyzer_pool import require_java
from malmoi.transforms.vocabulary.ranking import Recipe

from .config import SQUAD_LENGTH, Config
from .identity import content_id
from .parent import INHERITED, Parent
from .versions import Versions, scratch_folder


@dataclass(frozen=True)
class Request:
    """`asked` is the config as given, and `config` has what it inherits from the parent."""

    asked: Config
    config: Config
    files: list[InputFile]
    tokenizer_files: dict[str, bytes]
    parent: Parent | None
    latest: str | None

    @classmethod
    def prepare(cls, config: Config, is_local: bool) -> "Request":
        config = config.model_copy(update={"clean": load_stopwords(config.clean)})
        if config.tokenizer.analyzer != "mecab" and is_local:
            require_java(config.tokenizer.analyzer)
        files = list_input(config)
        tokenizer_files = pretrained_files.fetch(config.tokenizer) if config.tokenizer.kind == "pretrained" else {}
        versions = versions_of(config)
        latest = versions.latest()
        return cls(config, config, files, tokenizer_files, None, latest).under(Parent.find(config, versions))

    def under(self, parent: Parent | None) -> "Request":
        """The same request with this parent."""
        if parent:
            config = parent.bequeath(self.asked, self.tokenizer_files)
        else:
            config = self.asked.replace({f"vocabulary.{key}": None for key in ("reuse", "extend", "max_new_tokens")})
        if config.input.format == "squad" and not config.is_given("sequence.max_length"):
            config = config.replace({"sequence.max_length": SQUAD_LENGTH})
        check_sizes(config, parent)
        return replace(self, config=config, parent=parent)

    def repeats_latest(self, scans: list[Scan]) -> bool:
        """Whether the parent is the dataset's latest version, and came from this very request."""
        if not self.parent or self.parent.folder != versions_of(self.config).folder(self.latest or ""):
            return False
        return self.parent.manifest.request == self.id(scans)

    def as_first_made(self) -> "Request":
        """A request that `repeats_latest`, with the parent that it had then: building it mends that version."""
        earlier, versions = self.parent.manifest.parent if self.parent else None, versions_of(self.config)
        if earlier and not versions.has(earlier):
            raise UserError(f"{self.latest} cannot be built again, as its parent {earlier} is not in {versions.root}")
        return self.under(Parent.open(versions.folder(earlier)) if earlier else None)

    def id(self, scans: list[Scan]) -> str:
        """The same whatever the parent, so a rerun that would extend its own result finds nothing new."""
        given = [key for key in INHERITED if self.asked.is_given(key)]
        return content_id(self.asked, self.tokenizer_files, scans, given, bool(self.asked.vocabulary.reuse))

    def version(self, scans: list[Scan]) -> str:
        parent = self.parent and (self.parent.manifest.version, bool(self.config.vocabulary.reuse))
        return content_id(self.config, self.tokenizer_files, scans, parent)

    def check_unchanged(self) -> None:
        """By size and time. Workers also check the hash of all that they read."""
        now = set()
        with suppress(UserError):
            now = {(file.path, file.size, file.modified) for file in list_input(self.config)}
        for file in self.files:
            if (file.path, file.size, file.modified) not in now:
                raise MalmoiError(f"{file.path} changed during the run; run again once it is complete")


def versions_of(config: Config) -> Versions:
    return Versions(storage.join(config.output.path, config.name))


def list_input(config: Config) -> list[InputFile]:
    """Never the output of this job or of its neighbours, even where that lies in the input's folder."""
    own = [versions_of(config).root, scratch_folder(config.output.path), str(config.cache)]
    if not storage.is_remote(config.output.path):
        latests = storage.match(storage.join(storage.escape(config.output.path), "*", "LATEST"))
        own += [posixpath.dirname(file.path) for file in latests]
    return find_files(config.input, excluded=tuple(own))


def check_sizes(config: Config, parent: Parent | None) -> None:
    """A pretrained tokenizer's special tokens are counted once it is loaded."""
    if config.tokenizer.kind == "pretrained":
        return
    if not config.vocabulary.reuse:
        _ = Recipe(
            config.vocabulary, config.tokenizer, config.reserves_special_tokens, parent.vocabulary if parent else None
        ).room
    if isinstance(length := config.sequence.max_length, int):
        texts = len(config.input.text_columns)
        check_room(config.with_length(length).sequence, texts + 1 if config.special_tokens else 0, texts)
