"""The version whose vocabulary a run reuses or extends, and what the run inherits from it."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.reading.labels import Labels
from malmoi.transforms.sequences.padding import Padding
from malmoi.transforms.tokenizing.pretrained_files import TOKENIZER
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .config import Config
from .dataset import Dataset
from .manifest import VOCABULARY, Manifest
from .versions import LATEST, Versions

_FIXED = (
    *("vocabulary.oov", "vocabulary.oov_buckets", "vocabulary.pad_token", "vocabulary.oov_token"),
    *("clean.normalize", "clean.lowercase", "clean.strip_punctuation"),
)
_LENGTH = ("sequence.max_length", "sequence.padding")
INHERITED = (
    *(*_FIXED, *_LENGTH, "clean.stopwords", "clean.min_token_length"),
    *("sequence.add_special_tokens", "sequence.pad_value", "sequence.truncating"),
)


@dataclass(frozen=True)
class Parent:
    folder: str
    manifest: Manifest
    vocabulary: Vocabulary

    @classmethod
    def open(cls, name: str) -> "Parent":
        dataset = Dataset.open(name)
        return cls(dataset.path, dataset.manifest, dataset.vocabulary)

    @classmethod
    def find(cls, config: Config, versions: Versions) -> "Parent | None":
        """`latest` before the first version is no parent."""
        named = config.vocabulary.reuse or config.vocabulary.extend
        if not named or (named == LATEST and not versions.latest()):
            return None
        return cls.open(versions.root if named == LATEST else named)

    @property
    def labels(self) -> Labels | None:
        """Those of the nearest version that has any, so that a night without labels moves no class."""
        stored, siblings = self.manifest, Versions(posixpath.dirname(self.folder))
        while not stored.label_type:
            if not (stored.parent and siblings.has(stored.parent)):
                return None
            stored = Manifest.read(siblings.folder(stored.parent))
        return Labels.model_validate({"type": stored.label_type, "names": stored.label_names})

    def setting(self, key: str) -> Any:
        section, name = key.split(".")
        value = self.manifest.config[section][name]
        return tuple(value) if isinstance(value, list) else value

    def bequeath(self, config: Config, tokenizer_files: dict[str, bytes]) -> Config:
        """The config with the parent's cleaning, reserved ids and shape of rows. Refuses one that would move an id."""
        self._check_tokenizer(config, tokenizer_files)
        for key in _FIXED:
            if config.is_given(key) and config.get(key) != self.setting(key):
                raise self._refusal(f"{key} is {self.setting(key)} there, and a change would give text other ids")
        unfit = set(self._unfit_keys(config))
        changes = {key: self.setting(key) for key in INHERITED if not config.is_given(key) and key not in unfit}
        if config.sequence.percentile and self.manifest.max_length:
            changes["sequence.max_length"] = self.manifest.max_length
        config = config.replace(changes)

        if config.reserves_special_tokens and not self.vocabulary.scheme.templates:
            raise self._refusal(
                "it has no special tokens, and adding them would move ids; set sequence.add_special_tokens: false"
            )
        pad_value = self.manifest.pad_value
        if Padding.of(config.sequence, self.vocabulary).value != pad_value:
            raise self._refusal(f"it pads with {pad_value}; remove sequence.pad_value")
        if config.vocabulary.extend and pad_value >= len(self.vocabulary):
            raise self._refusal(f"its sequence.pad_value is {pad_value}, which a new token could take; use reuse")
        return config

    def doubts(self, config: Config, versions: Versions) -> Iterator[str]:
        limit = config.vocabulary.max_size
        if (
            config.vocabulary.reuse
            and config.is_given("vocabulary.max_size")
            and (limit or 2**31) < len(self.vocabulary)
        ):
            yield f"vocabulary.reuse keeps all {len(self.vocabulary):,} ids of the parent, whatever max_size says"
        if not config.vocabulary.extend:
            return
        published, stored = versions.all(), self.manifest.file(VOCABULARY)
        twins = {each.version for each in (self.manifest, *published) if each.file(VOCABULARY) == stored}
        for other in published:
            if other.parent in twins and other.vocabulary_size > len(self.vocabulary):
                yield (
                    f"version {other.version} extended this vocabulary before, and new ids may mean other tokens "
                    "there; to keep its ids too, extend that version"
                )

    def _unfit_keys(self, config: Config) -> Iterator[str]:
        """The inheritable keys that make no sense for this run's task."""
        if config.input.is_pair and not self.setting("input.text_pair") and self.setting("input.format") != "squad":
            yield "sequence.add_special_tokens"
        if config.sequence.overflow == "pack":
            yield "sequence.truncating"
        needs_length = config.sequence.overflow != "truncate" or any(map(config.is_given, _LENGTH))
        if needs_length and not self.manifest.max_length:
            yield from _LENGTH

    def _check_tokenizer(self, config: Config, files: dict[str, bytes]) -> None:
        ours = config.tokenizer.model_dump(mode="json", exclude={"source", "revision"})
        for name, value in ours.items():
            if (theirs := self.manifest.config["tokenizer"].get(name)) != value:
                raise self._refusal(f"it was made with another tokenizer, whose {name} is {theirs} and not {value}")
        if files and files[TOKENIZER] != storage.read(storage.join(self.folder, TOKENIZER)):
            raise self._refusal("it was made with another tokenizer than tokenizer.source")

    def _refusal(self, why: str) -> UserError:
        return UserError(f"{self.folder} cannot be the parent: {why}")
