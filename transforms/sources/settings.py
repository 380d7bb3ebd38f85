"""The `input` section, and making a source of it."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import SerializerFunctionWrapHandler, ValidationError, model_serializer, model_validator

from ..cleaning.cleaner import CLEANING_STEPS
from ..cleaning.settings import CleanSettings
from ..core.columns import BENCHMARK, TRAIN
from ..settings import Settings, flat_section
from ..tasks.task import TASKS, implied_task
from .formats import FORMATS
from .mix import Mix
from .source import SOURCES, Source, Weight

_OF_THE_DATASET = ("splits", "split_seed", "folds", "weights", "label_type", "label_names")


class _Keys(flat_section(SOURCES, TASKS, FORMATS), Settings):  # type: ignore[misc]
    """The keys that sources, tasks and formats declare."""

    def _build(self, task: str | None, **derived: Any) -> Source:
        format_keys = {key: getattr(self, key) for key in self.changed(FORMATS.section_fields())}
        chosen_task = TASKS.build(task or implied_task(dict(self)), self)
        name = next((name for name, source in SOURCES.items() if self.changed(source.own_keys())), list(SOURCES)[-1])
        source = SOURCES.build(name, self, task=chosen_task, format_keys=format_keys, **derived)
        if not source.reads_files:
            others = [key for other, each in SOURCES.items() if other != name for key in each.own_keys()]
            for key in self.changed(["paths", "format", "weights", *others]) + ["splits"] * bool(source.files):
                raise ValueError(f"{key} does not apply beside {self.changed(source.own_keys())[0]}; keep one")
        return source


class SourceSettings(_Keys):
    """An entry of `input.sources`, or a benchmark."""

    split: str = TRAIN
    weight: Weight = 1.0
    clean: CleanSettings | None = None

    @model_serializer(mode="wrap")
    def _only_given(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A key that is left out is inherited, and so differs from one at its default."""
        return {key: value for key, value in serialize(self).items() if self.is_given(key)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key in filter(self.is_given, _OF_THE_DATASET):
            raise ValueError(f"{key} holds for all sources together; move it to input")
        if not self.changed(["paths", *(key for each in SOURCES.values() for key in each.own_keys())]):
            raise ValueError("a source needs paths, or sql")
        if self.weight != 1 and self.split != TRAIN:
            raise ValueError("weight applies only to train")
        common = [
            name
            for name, step in CLEANING_STEPS.items()
            if step.compares_records or step.acts_on_tokens or step.runs_users_code
        ]
        for key in self.clean.changed([*common, "decontaminate_against"]) if self.clean else ():
            raise ValueError(f"clean.{key} holds for all sources together; move it to the section clean")
        return self


class InputSettings(_Keys):
    """Which records to read, and which of their columns."""

    sources: dict[str, SourceSettings] = {}

    def to_source(self, task: str | None = None, clean: CleanSettings | None = None) -> Source:
        """The source that reads the records for this task; by default, for the one that the keys imply.

        `clean` is the common section, which has the normal form for a source's own steps, and any benchmarks.
        """
        task, clean = task or implied_task(dict(self)), clean or CleanSettings()
        sources = {title: self._member(title, task, clean) for title in self.sources} or {"": self._build(task)}
        _check_alike(sources)
        lead = max(sources.values(), key=lambda each: bool(each.task.label_columns))
        keep = tuple(dict.fromkeys(name for each in sources.values() for name in each.keep))
        sources |= {each.title: each for each in map(_benchmark, clean.decontaminate_against.items())}
        if list(sources) == [""]:
            return lead
        common: dict[str, Any] = {key: getattr(self, key) for key in Source.section_fields()} | {"keep": keep}
        return Mix.model_construct(name="sources", **common, task=lead.task, sources=sources)

    def inherited_by(self, title: str) -> _Keys:
        """A source's keys, with those of this section that it does not set. Only train is cut into splits."""
        own = self.sources[title]
        keys = {
            key: getattr(each, key) for each in (self, own) for key in each.model_fields_set & {*_Keys.model_fields}
        }
        unfit = ["splits", "split_by", "split_seed", "folds"] * (own.split != TRAIN)
        unfit += ["format"] * (not own.paths and not own.is_given("format"))
        unfit += ["label_type", "label_names"] * (not any(map(keys.get, ("label", "token_labels", "spans"))))
        return _Keys.model_construct(**{key: value for key, value in keys.items() if key not in unfit})

    def _member(self, title: str, task: str, common: CleanSettings) -> Source:
        own, keys = self.sources[title], self.inherited_by(title)
        derived: dict[str, Any] = {"title": title, "split": own.split, "weight": own.weight}
        if own.clean:  # the default form is NFC, which a pretrained tokenizer's text must not get
            clean = own.clean if own.clean.changed(["normalize"]) else own.clean.updated(normalize=common.normalize)
            knowing_placeholders = clean.updated(mask=common.mask).cleaner
            derived["cleaner"] = knowing_placeholders.only(lambda step: step.name != "mask")
        try:
            if (implied := implied_task(dict(keys))) not in (task, *TASKS[task].also_reads):
                raise ValueError(f"its keys are those of the task {implied}, and the dataset's task is {task}")
            return keys._build(task, **derived)
        except ValueError as error:
            raise ValueError(f"sources.{title}: {_message(error)}") from None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sources:
            own_keys = [key for each in SOURCES.values() for key in each.own_keys()]
            has_files = any(isinstance(each, tuple) for each in self.splits.values())
            for key in self.changed(["paths", "weights", *own_keys]) + ["files in splits"] * has_files:
                raise ValueError(f"{key} cannot stand beside sources; each source has its own paths, split and weight")
            if self.splits and all(each.split != TRAIN for each in self.sources.values()):
                raise ValueError("splits are cut from train, and no source is train's")
            for title, each in self.sources.items():
                if not title.strip() or not title.isprintable() or "/" in title:
                    raise ValueError(f"sources: {title!r} cannot name a source")
                if each.split in self.splits:
                    raise ValueError(f"sources.{title} is the split {each.split}, which splits cuts from train too")
        self.to_source()
        return self


def _benchmark(named: tuple[str, Mapping[str, Any]]) -> Source:
    """It inherits nothing, since its layout is its own."""
    title = f"decontaminate_against.{named[0]}"
    try:
        settings = SourceSettings.model_validate(named[1])
        for key in filter(settings.is_given, ("split", "weight", "clean", "sql", "keep")):
            raise ValueError(f"{key} does not apply to a benchmark; remove it")
        task = TASKS[implied_task(dict(settings))]
        return settings.updated(**task.required.get("input", {}))._build(None, title=title, split=BENCHMARK)
    except ValueError as error:
        raise ValueError(f"clean.{title}: {_message(error)}") from None


def _check_alike(sources: Mapping[str, Source]) -> None:
    """Refuse sources whose rows would differ in their columns. Labels and kept columns may be missing."""
    tasks = {title: each.task for title, each in sources.items()}
    traits: dict[str, dict[str, object]] = {
        "texts": {title: task.reads_messages or tuple(task.text_fields) for title, task in tasks.items()},
        "kind of labels": {
            title: task.label if isinstance(task.label, tuple) else task.has_several_labels
            for title, task in tasks.items()
            if task.label_columns
        },
    }
    for what, values in traits.items():
        if len(titles := list({value: title for title, value in values.items()}.values())) > 1:
            raise ValueError(f"the sources {titles[0]} and {titles[1]} differ in their {what}; give them the same keys")


def _message(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return ": ".join([*map(str, first["loc"][:1]), first["msg"].removeprefix("Value error, ")])
