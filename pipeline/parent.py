"""The version whose vocabulary a run reuses or extends, and what the run inherits from it."""

from dataclasses import dataclass
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.errors import UserError
from malmoi.transforms.reading.labels import Labels
from malmoi.transforms.tokenizing.pretrained_files import TOKENIZER
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from .config import Config
from .manifest import VOCABULARY, Manifest
from .versions import LATEST, Versions, locate

_FIX_IDS = ("vocabulary.oov", "vocabulary.oov_buckets", "vocabulary.pad_token", "vocabulary.oov_token")
INHERITED = (*_FIX_IDS, "sequence.add_special_tokens", "sequence.pad_value", "sequence.max_length", "sequence.padding")


@dataclass(frozen=True)
class Parent:
    folder: str
    manifest: Manifest
    vocabulary: Vocabulary

    @classmethod
    def find(cls, config: Config, versions: Versions) -> "Parent | None":
        """`latest` before the first version is no parent."""
        named = config.vocabulary.reuse or config.vocabulary.extend
        if not named or (named == LATEST and not versions.latest()):
            return None
        folder = locate(versions.root if named == LATEST else named)
        vocabulary = Vocabulary.from_parquet(storage.read(storage.join(folder, VOCABULARY)))
        return cls(folder, Manifest.read(folder), vocabulary)

    @property
    def labels(self) -> Labels | None:
        stored = self.manifest
        return (
            Labels.model_validate({"type": stored.label_type, "names": stored.label_names})
            if stored.label_type
            else None
        )

    def setting(self, key: str) -> Any:
        section, name = key.split(".")
        return self.manifest.config[section][name]

    def bequeath(self, config: Config, tokenizer_files: dict[str, bytes]) -> Config:
        """The config with the parent's reserved ids, padding and length. Refuses one that would move an id."""
        self._check_tokenizer(config, tokenizer_files)
        for key in _FIX_IDS:
            if config.is_given(key) and config.get(key) != self.setting(key):
                raise self._refusal(f"{key} is {self.setting(key)} there, and changing it would move ids; remove it")
        changes = {key: self.setting(key) for key in INHERITED if not config.is_given(key)}
        if config.input.is_pair and not self.setting("input.text_pair") and self.setting("input.format") != "squad":
            changes.pop("sequence.add_special_tokens", None)
        if config.sequence.percentile and self.manifest.max_length:
            changes["sequence.max_length"] = self.manifest.max_length
        if (
            config.is_given("sequence.max_length") != config.is_given("sequence.padding")
            and not self.manifest.max_length
        ):
            changes.pop("sequence.max_length", None)
            changes.pop("sequence.padding", None)
        config = config.replace(changes)

        if config.reserves_special_tokens and not self.vocabulary.scheme.templates:
            raise self._refusal(
                "it has no special tokens, and adding them would move ids; set sequence.add_special_tokens: false"
            )
        pad_value = self.manifest.pad_value
        if config.vocabulary.extend and pad_value >= len(self.vocabulary):
            raise self._refusal(f"its sequence.pad_value is {pad_value}, which a new token could take; use reuse")
        return config

    def _check_tokenizer(self, config: Config, files: dict[str, bytes]) -> None:
        ours = config.tokenizer.model_dump(mode="json", exclude={"source", "revision"})
        for name, value in ours.items():
            if (theirs := self.manifest.config["tokenizer"].get(name)) != value:
                raise self._refusal(
                    f"it was made with another tokenizer: tokenizer.{name} is {theirs} there, not {value}"
                )
        for key in ("clean.normalize", "clean.lowercase"):
            if config.get(key) != self.setting(key):
                raise self._refusal(f"{key} is {self.setting(key)} there, so the same text would get other ids")
        if files and files[TOKENIZER] != storage.read(storage.join(self.folder, TOKENIZER)):
            raise self._refusal("it was made with another tokenizer than tokenizer.source")

    def _refusal(self, why: str) -> UserError:
        return UserError(f"{self.folder} cannot be the parent: {why}")
