"""The rules that span a config's sections."""

from collections.abc import Iterable, Iterator
from math import inf
from typing import TYPE_CHECKING

from malmoi.transforms.cleaning.cleaner import CLEANING_STEPS
from malmoi.transforms.cleaning.settings import CleanSettings
from malmoi.transforms.core.columns import (
    LABEL,
    LABELS,
    SOURCE_FILE,
    SOURCE_LINE,
    SPECIAL_TOKENS_MASK,
    TOKENS,
    TextField,
)
from malmoi.transforms.settings import Settings
from malmoi.transforms.sinks.sink import SINKS
from malmoi.transforms.tasks.chat.renderers import NEEDS_PRETRAINED
from malmoi.transforms.tasks.preprocessor import TextEncoder
from malmoi.transforms.tasks.task import TASKS
from malmoi.transforms.tokenizers.tokenizer import Tokenizer

from .sections import FEATURES, FeatureSettings

if TYPE_CHECKING:
    from .model import Config


def check_config(config: "Config") -> None:
    """Raise ValueError for a setting that would have no effect, or that contradicts another."""
    task = config.chosen_task
    if task.is_chat and config.tokenizes and not config.tokenizer.is_pretrained:
        raise ValueError(NEEDS_PRETRAINED)
    if config.sequence.overflow not in task.overflows or (task.features and config.sequence.overflow == "pack"):
        raise ValueError(f"sequence.overflow: {config.sequence.overflow} does not apply to the task {task.name}")
    for section, keys, why in _ignored_settings(config):
        for name, settings in _sections_named(config, section):
            _refuse_changed(name, settings, keys, why)
    if config.clean.decontaminate_against and not config.clean.decontaminate:
        raise ValueError("clean.decontaminate_against needs clean.decontaminate, a number of words such as 13")
    for encoder in config.preprocessor.encoders:
        _check_vocabulary(config, encoder)
    for feature, own in config.features.items():
        _check_feature(feature, own, config.clean_of(feature), own.tokenizer or config.tokenizer)
    if task.is_causal and config.sequence.overflow == "pack" and config.sequence.padding == "pre":
        raise ValueError(f"packed rows of the task {task.name} are padded at their end; set sequence.padding: post")
    _check_formats(config)
    if (config.clean.min_chars or 0) > (config.clean.max_chars or inf):
        raise ValueError("clean.min_chars is above max_chars, so no record would be left")
    pad_value = config.sequence.pad_value or 0
    if config.vocabulary.extend and config.counts_tokens and (isinstance(pad_value, str) or pad_value > 0):
        raise ValueError("with vocabulary.extend a new token could take sequence.pad_value; use 0 or less")
    for name in set(config.source.keep).intersection(_own_columns(config)):
        raise ValueError(f"input.keep: the output has its own column {name}; rename the input's, or do not keep it")


def _check_formats(config: "Config") -> None:
    sequence = config.sequence
    for name in config.output.formats:
        sink, way_on = SINKS[name], "write it in a run of its own, which finds the tokens in the cache"
        try:
            sink.check_task(config.chosen_task)
        except ValueError as error:
            raise ValueError(f"output.formats cannot have {name}: {error}") from None
        if sink.takes_records and sequence.overflow != "truncate":
            raise ValueError(
                f"{name} has a row for each record, unlike sequence.overflow: {sequence.overflow}; {way_on}"
            )
        if sink.takes_documents and sequence.max_length is not None:
            raise ValueError(
                f"{name} holds whole documents, and the other formats have a sequence.max_length; {way_on}"
            )


def _sections_named(config: "Config", section: str) -> Iterator[tuple[str, Settings]]:
    """A section, and what each source has of it."""
    yield section, getattr(config, section)
    for title, own in config.input.sources.items():
        if section == "input":
            yield f"input.sources.{title}", own
        elif section == "clean" and own.clean:
            yield f"input.sources.{title}.clean", own.clean


def _refuse_changed(section: str, settings: Settings, keys: Iterable[str], why: str) -> None:
    for key in settings.changed(keys):
        raise ValueError(f"{section}.{key} does not apply {why}; remove it")


def _ignored_settings(config: "Config") -> Iterator[tuple[str, Iterable[str], str]]:
    """The keys that would have no effect in this config: their section, the keys, and why."""
    task = config.chosen_task
    for section, keys in config.tokenizer.ignored.items():
        yield section, keys, f"with tokenizer.kind: {config.tokenizer.kind}"
    for ignored in (task.ignored, *(other.own_keys for name, other in TASKS.items() if name != task.name)):
        for section, keys in ignored.items():
            yield (
                section,
                [key for key in keys if key not in task.own_keys.get(section, ())],
                f"to the task {task.name}",
            )
    if not config.tokenizes:
        yield "clean", ["stopwords", "min_token_length"], "where no ids are written, since it leaves the text as it is"
        yield "gates", ["max_oov_rate", "max_truncated_rate"], "where no ids are written"
    for feature in FEATURES:
        if not any(TextField(feature) in each.task.text_fields for each in config.source.members.values()):
            yield "input", [feature], f"to the task {task.name}"
        if feature not in config.features:
            yield feature, FeatureSettings.model_fields, f"to the task {task.name}"
    if task.is_pair or task.features:
        for_one_text = [name for name, step in CLEANING_STEPS.items() if step.multiplies_records]
        yield "clean", for_one_text, f"to the task {task.name}" if task.features else "to pairs"
    if not task.is_pair:
        yield "sequence", ["pair_truncation"], "without input.text_pair"
    if not task.is_pair or config.sequence.overflow != "window":
        yield "sequence", ["max_question_length"], "without pairs in windows"
    if len(config.source.split_names) == 1 and not config.clean.decontaminate_against:
        yield "clean", ["decontaminate"], "without another split to compare train with"
    if not task.label_columns:
        yield "gates", ["max_unlabelled_rate"], "without input.label"
    if config.sequence.overflow == "pack":
        why = "with sequence.overflow: pack, where a row holds several records"
        yield "input", ["text_pair", "label", "keep", "folds"], why
        yield "output", ["provenance", "text"], why
    elif not task.is_causal:
        yield "sequence", ["separator"], "without sequence.overflow: pack, or the task causal_lm"


def _check_vocabulary(config: "Config", encoder: TextEncoder) -> None:
    unknown = sorted(set(encoder.vocabulary.fit_on).difference(config.source.split_names))
    if unknown and encoder.counts_tokens and config.source.files:  # without files, `run` may yet be given data
        splits = ", ".join(config.source.split_names)
        raise ValueError(f"vocabulary.fit_on names the split {unknown[0]}, but the splits are: {splits}")
    if encoder.vocabulary.expand and (encoder.folder or not config.tokenizer.is_pretrained):
        raise ValueError("vocabulary.expand adds tokens to the text's pretrained tokenizer, and to no other; remove it")
    if encoder.vocabulary.oov == "last" and config.needs_special_tokens:
        other = "" if config.chosen_task.needs_special_tokens else ", or set sequence.add_special_tokens: false"
        raise ValueError(f"with special tokens [UNK] is id 1, so vocabulary.oov cannot be last; use first{other}")


def _check_feature(name: str, own: FeatureSettings, clean: CleanSettings, tokenizer: Tokenizer) -> None:
    ignored, why = tokenizer.ignored, f"to a {name} with tokenizer.kind: {tokenizer.kind}"
    _refuse_changed(f"{name}.clean" if own.clean else "clean", clean, ignored.get("clean", ()), why)
    if own.vocabulary:
        _refuse_changed(f"{name}.vocabulary", own.vocabulary, ignored.get("vocabulary", ()), why)


def _own_columns(config: "Config") -> list[str]:
    """The names that a kept column may not have."""
    is_written = {
        SOURCE_FILE: config.output.provenance,
        SOURCE_LINE: config.output.provenance,
        LABELS: bool(config.chosen_task.label),
        TOKENS: config.output.tokens,
        SPECIAL_TOKENS_MASK: config.output.special_tokens_mask,
    }
    task, output = config.chosen_task, config.output
    names = [column.name for column in task.shard_columns if is_written.get(column, True)]
    return names + task.text_names * output.writes_texts + [LABEL] * bool(output.writes_records and task.label)
