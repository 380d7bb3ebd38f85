"""The parent: the version whose vocabulary a run reuses or extends, and what the run inherits from it."""

import json
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.cleaning.normalizing import keeps_ids
from malmoi.transforms.cleaning.settings import keys_of_steps
from malmoi.transforms.core.columns import TEXT
from malmoi.transforms.errors import UserError
from malmoi.transforms.sequences.padding import Padding
from malmoi.transforms.settings import IsFunction, Sections
from malmoi.transforms.tasks.preprocessor import TextEncoder
from malmoi.transforms.tasks.task import Labels
from malmoi.transforms.tokenizers.kinds.pretrained.files import read_stored
from malmoi.transforms.tokenizers.kinds.pretrained.tokenizer import is_same_tokenizer
from malmoi.transforms.vocabulary.forgetting import holds_name
from malmoi.transforms.vocabulary.names import Names
from malmoi.transforms.vocabulary.settings import LATEST
from malmoi.transforms.vocabulary.vocabulary import Vocabulary

from ..config.model import Config
from ..config.sections import SECTIONS
from ..dataset.dataset import Dataset
from ..versions.folder import Versions
from ..versions.log import Log
from ..versions.manifest import VOCABULARY, Manifest

_RESERVED_IDS = ("oov", "oov_buckets", "pad_token", "oov_token")
_CODE = {key for model in SECTIONS.values() for key in model.marked(IsFunction)}
"""A child never inherits these, since building it must run no code that is stored in a version."""
_LENGTH = ("max_length", "padding")

# The keys that a child takes from its parent unless it sets them, and those among them that it may not change.
_INHERITED = {
    "vocabulary": _RESERVED_IDS,
    "clean": tuple(key for key in keys_of_steps(lambda step: step.changes_ids) if key not in _CODE),
    "sequence": (*_LENGTH, "add_special_tokens", "pad_value", "truncating"),
}
_FIXED = {
    "vocabulary": _RESERVED_IDS,
    "clean": tuple(keys_of_steps(lambda step: step.respells_tokens)),
}


def given_inheritable_keys(config: Config) -> dict[str, list[str]]:
    return {section: list(filter(getattr(config, section).is_given, keys)) for section, keys in _INHERITED.items()}


@dataclass(frozen=True)
class Parent:
    folder: str
    manifest: Manifest
    vocabularies: dict[str, Vocabulary]
    """That of `text`, and of each feature."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.vocabularies[TEXT.name]

    @classmethod
    def open(cls, name: str) -> "Parent":
        dataset = Dataset.open(name)
        return cls(dataset.path, dataset.manifest, dataset.vocabularies)

    @classmethod
    def find(cls, config: Config, versions: Versions, newest: str | None) -> "Parent | None":
        """The parent that the config names. `latest` is none before the first version, and extends the `newest` ids."""
        named = config.vocabulary.reuse or config.vocabulary.extend
        if not named or (named == LATEST and not versions.latest()):
            return None
        if config.vocabulary.extend == LATEST and newest:
            return cls.open(versions.folder(newest))
        return cls.open(versions.root if named == LATEST else named)

    @classmethod
    def of_damaged(cls, log: Log, version: str) -> "Parent | None":
        """The parent of a damaged version; if the log cannot tell, the version that was the latest before it."""
        earlier = [log.entries[version].parent] if version in log.entries else log.versions.history()[-2:-1]
        with suppress(UserError):
            return cls.open(log.versions.folder(earlier[0])) if earlier and earlier[0] else None
        return None

    def own_parent(self) -> "Parent | None":
        """This version's parent, as far as a child needs it, made from this version alone: the real one may be gone."""
        manifest = self.manifest
        if not manifest.parent:
            return None
        earlier = {
            each.name: self.vocabularies[each.name].first(manifest.vocabulary_size_of(each.name, in_parent=True))
            for each in manifest.preprocessor.vocabulary_encoders
        }
        return Parent(self.folder, manifest.model_copy(update={"version": manifest.parent}), earlier)

    @cached_property
    def labels(self) -> Labels | None:
        """The labels whose class ids a child keeps."""
        holder = self._holder_of_labels()
        return holder.labels if holder else None

    def _holder_of_labels(self) -> Manifest | None:
        """The manifest that tells the labels: the parent's own, or else an ancestor's, which may be gone."""
        manifest: Manifest | None = self.manifest
        siblings, seen = Versions(posixpath.dirname(self.folder)), set()
        while manifest and manifest.needs_parent_for_labels and manifest.parent not in seen:
            seen.add(manifest.parent)
            manifest = siblings.manifest(manifest.parent)
        return manifest

    def has_any_of(self, names: Names) -> bool:
        """Whether a vocabulary that was built from the corpus has one of these names."""
        return any(names.are_in(each.tokens).any() for each in self.vocabularies.values() if not each.is_pretrained)

    def settings_for(self, child: Config, tokenizer_files: dict[str, bytes]) -> Config:
        """The child's config with what it inherits. Refuses one that would give text other ids than the parent does."""
        ours, theirs = self.manifest.preprocessor.vocabulary_encoders, child.preprocessor.vocabulary_encoders
        if unmatched := {each.name for each in ours} ^ {each.name for each in theirs}:
            name = min(unmatched)
            which = "the parent" if any(each.name == name for each in ours) else "this run"
            raise self._refusal(
                f"only {which} gives the {name} a vocabulary of its own, by {name}.tokenizer or {name}.vocabulary"
            )
        for own, other in zip(ours, theirs, strict=True):
            self._check_same_tokenizer(own, other, tokenizer_files)
        if (names := [each.name for each in self.manifest.settings.functions]) != [
            each.name for each in child.functions
        ]:
            raise self._refusal(
                f"its functions are {names}, and others would give text other ids; name the same in clean.functions "
                "and tokenizer.function, as the code that is stored in a version is never run"
            )
        given = given_inheritable_keys(child)
        for section, keys in _FIXED.items():
            for key in set(keys).intersection(given[section]):
                if not keeps_ids(ours := self._setting(section, key), getattr(getattr(child, section), key)):
                    raise self._refusal(
                        f"{section}.{key} is {_as_yaml(ours)} there, and a change would give text other ids"
                    )
        if child.chosen_task.label_columns and not child.chosen_task.label_names and not self._holder_of_labels():
            raise self._refusal(
                "it has no labels, and the ancestor that could tell its classes is gone, so class ids could move; "
                "list the classes in input.label_names"
            )
        self._check_same_expansion(child)
        if child.vocabulary.reuse and self.has_any_of(child.names_to_forget):
            raise self._refusal("it has a name of vocabulary.forget, which reuse cannot erase; use extend")
        pad_value = self.manifest.pad_value
        if child.vocabulary.extend and child.counts_tokens and pad_value >= len(self.vocabulary):
            raise self._refusal(f"its sequence.pad_value is {pad_value}, which a new token could take; use reuse")

        inherited = self._inherited_settings(child)
        with_sequence = child.with_settings({"sequence": inherited["sequence"]})
        if with_sequence.needs_special_tokens and not self.vocabulary.special_tokens.templates:
            raise self._refusal(
                "it has no special tokens, and adding them would move ids; set sequence.add_special_tokens: false"
            )
        if Padding.of(with_sequence.sequence, self.vocabulary).value != pad_value:
            raise self._refusal(f"it pads with {pad_value}; remove sequence.pad_value")
        config = child.with_settings(inherited)
        self._check_same_features(config)
        return config

    def warnings(self, child: Config, versions: Versions, version: str) -> Iterator[str]:
        """Warnings about taking this parent, for a child that will join these versions as `version`."""
        settings, size = child.vocabulary, len(self.vocabulary)
        if settings.reuse and settings.is_given("max_size") and (settings.max_size or size) < size:
            yield f"vocabulary.reuse keeps all {size:,} ids of the parent, whatever max_size says"
        for old, new in zip(self.manifest.settings.functions, child.functions, strict=True):
            if old != new:
                yield f"the code of {new.name} is not the parent's; ids stay, but a text may get other tokens"
        if settings.extend not in (None, LATEST):
            yield from self._earlier_extensions(versions, version)

    def _earlier_extensions(self, versions: Versions, child: str) -> Iterator[str]:
        """Warn of versions whose new ids may come to mean other tokens."""
        published, stored = list(filter(None, versions.all().values())), self.manifest.file(VOCABULARY)
        twins = {each.version for each in (self.manifest, *published) if each.file(VOCABULARY) == stored}
        for other in published:
            if other.version != child and other.parent in twins and other.vocabulary_size > len(self.vocabulary):
                yield (
                    f"version {other.version} extended this vocabulary before, and new ids may mean other tokens "
                    "there; to keep its ids too, extend that version"
                )

    def _inherited_settings(self, child: Config) -> Sections:
        """The parent's cleaning, reserved ids and shape of rows, as far as the child leaves them open."""
        taken = given_inheritable_keys(child)
        taken["sequence"] += self._unfit_sequence_keys(child)
        inherited = {
            section: {key: self._setting(section, key) for key in keys if key not in taken[section]}
            for section, keys in _INHERITED.items()
        }
        if child.sequence.percentile and self.manifest.max_length:
            inherited["sequence"]["max_length"] = self.manifest.max_length
        for name, own in self.manifest.settings.features.items():
            if own.max_length and name in child.features and not isinstance(child.features[name].max_length, int):
                inherited[name] = {"max_length": own.max_length}
        return inherited

    def _setting(self, section: str, key: str) -> Any:
        return getattr(getattr(self.manifest.settings, section), key)

    def _unfit_sequence_keys(self, child: Config) -> Iterator[str]:
        """The keys of `sequence` whose values in the parent make no sense for the child's rows."""
        if child.chosen_task.is_pair and not self.manifest.preprocessor.task.is_pair:
            yield "add_special_tokens"
        if child.sequence.overflow == "pack":
            yield "truncating"
        if child.chosen_task.is_causal and self._setting("sequence", "padding") == "pre":
            yield "padding"
        needs_length = child.sequence.overflow != "truncate" or any(map(child.sequence.is_given, _LENGTH))
        if needs_length and not self.manifest.max_length:
            yield from _LENGTH

    def _check_same_tokenizer(self, ours: TextEncoder, theirs: TextEncoder, files: dict[str, bytes]) -> None:
        settings = ours.tokenizer.without_location()
        for name, value in theirs.tokenizer.without_location().items():
            if (own := settings.get(name)) != value and name not in _CODE:
                raise self._refusal(f"it was made with another tokenizer, whose {name} is {own} and not {value}")
        if ours.tokenizer.is_pretrained:
            fetched = {
                name.removeprefix(ours.folder): data for name, data in files.items() if name.startswith(ours.folder)
            }
            stored, new = read_stored(storage.join(self.folder, ours.folder)), self.vocabularies[ours.name].new_tokens
            if not (is_same_tokenizer(stored, fetched) or (new and is_same_tokenizer(stored, fetched, new))):
                raise self._refusal("it was made with another tokenizer than tokenizer.source")

    def _check_same_expansion(self, child: Config) -> None:
        """A child takes its parent's new tokens as they are."""
        asked, new = child.vocabulary.expand, self.vocabulary.new_tokens
        if asked and not new and child.vocabulary.reuse:
            raise self._refusal("reuse adds no token, and it was not expanded; use extend")
        if asked and new and (then := self.manifest.settings.vocabulary.expand or new) != asked:
            raise self._refusal(f"its vocabulary.expand is {then:,}; to add more, name it as tokenizer.source instead")
        if new and holds_name(self.vocabulary.tokens[-new:], child.names_to_forget.names, are_pieces=True).any():
            raise self._refusal(
                "one of the tokens that it added has a name of vocabulary.forget; expand anew without it"
            )

    def _check_same_features(self, child: Config) -> None:
        """A feature's own sections are not inherited, and must be given alike."""
        for name in child.features.keys() & self.manifest.settings.features.keys():
            for key in _FIXED["clean"]:
                ours, theirs = (getattr(each.clean_of(name), key) for each in (self.manifest.settings, child))
                if not keeps_ids(ours, theirs):
                    raise self._refusal(
                        f"{name}.clean.{key} is {_as_yaml(ours)} there, and a change would give other ids"
                    )
            for key in _RESERVED_IDS:
                ours, theirs = (
                    getattr(each.preprocessor.encoder_of(name).vocabulary, key) for each in (self.manifest, child)
                )
                if ours != theirs:
                    raise self._refusal(f"{name}.vocabulary.{key} is {ours} there, and a change would give other ids")

    def _refusal(self, why: str) -> UserError:
        return UserError(f"{self.folder} cannot be the parent: {why}")


def _as_yaml(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
