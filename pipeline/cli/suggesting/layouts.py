"""Finding where a file holds its records, and which files are laid out alike."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from malmoi.transforms.core.columns import TRAIN
from malmoi.transforms.errors import UserError
from malmoi.transforms.sources.contents import judge
from malmoi.transforms.sources.files.input_file import InputFile
from malmoi.transforms.sources.files.scanning import sample_file
from malmoi.transforms.sources.format import Sample
from malmoi.transforms.sources.formats import FORMATS
from malmoi.transforms.sources.names import loose
from malmoi.transforms.sources.settings import InputSettings

from .columns import Choice, choose_columns, find_messages

TEXT_KEYS = (
    "text",
    "text_pair",
    "target",
    "messages",
    "prompt",
    "chosen",
    "rejected",
    "positive",
    "negative",
    "choices",
)
_MOST_SAMPLED = 50


@dataclass(frozen=True)
class Layout:
    """Files that one source can read. The first has decided how."""

    files: list[InputFile]
    sample: Sample
    choice: Choice

    @property
    def settings(self) -> dict[str, Any]:
        return self.sample.settings | self.choice.settings

    def fits(self, sample: Sample) -> bool:
        """Whether a file with this sample has the texts, and no label of another name."""
        names = set(map(loose, columns_in(self.settings, TEXT_KEYS)))
        labels = set(map(loose, columns_in(self.settings, ("label",))))
        place = self.sample.columns is None, self.settings.get("records")
        for each in (sample, *sample.alternatives):
            columns = set(map(loose, each.columns or ()))
            if (each.columns is None, each.settings.get("records")) == place and names <= columns:
                return labels <= columns or not columns or "label" not in choose_columns(each).settings
        return False


def find_layouts(files: list[InputFile], encoding: str) -> list[Layout]:
    """The files by their layouts, first that of train's largest file, which is the least likely to be empty."""
    layouts: list[Layout] = []
    for group in _stand_ins(sorted(files, key=lambda file: (file.split != TRAIN, -file.size))):
        sample = sample_top(group[0], encoding)
        is_empty = sample.columns == {} or (not group[0].size and group[0].is_file)
        if layout := next((each for each in layouts if is_empty or each.fits(sample)), None):
            layout.files.extend(group)
        else:
            layouts.append(Layout(group, *choose_layout(group[0], sample)))
    return layouts


def _stand_ins(files: list[InputFile]) -> list[list[InputFile]]:
    """Groups in which the first file is sampled for all: single files if they are few, else folders, else formats."""
    for place in (str, posixpath.dirname, lambda path: ""):
        groups = defaultdict(list)
        for file in files:
            groups[file.split, file.format, place(file.path)].append(file)
        if len(groups) <= _MOST_SAMPLED:
            break
    return list(groups.values())


def sample_top(file: InputFile, encoding: str) -> Sample:
    [found] = (
        InputSettings(paths=(file.path,)).to_source().list_parts()
    )  # a file inside an archive is reached through that
    return sample_file(replace(found, split=file.split), encoding)


def choose_layout(file: InputFile, sample: Sample) -> tuple[Sample, Choice]:
    """The place in the file that holds the records, and its columns for the `input` section."""
    if sample.columns is None:
        return sample, Choice()
    for each in sorted([sample, *sample.alternatives], key=lambda each: len(each.settings.get("records", ""))):
        if layout := next((name for name, kind in FORMATS.items() if kind.recognizes_sample(each)), None):
            return replace(each, alternatives=[]), Choice({"format": layout})
    for each in sorted([sample, *sample.alternatives], key=lambda each: len(each.settings.get("records", ""))):
        choice = choose_columns(each)
        if choice.settings.keys() & {"messages", "spans", "chosen", "choices", "positive"} or find_messages(
            each
        ):  # their objects are no records
            return replace(each, alternatives=[]), choice
    choice = choose_columns(sample)
    for each in sample.alternatives if choice.doubt else ():  # such as an instruction above a list of its instances
        if "target" in (inner := choose_columns(each)).settings:
            return replace(each, alternatives=[]), inner
    if not choice.candidates and not choice.settings.get("text"):
        held = "; ".join(f"{name!r} holds {judge(values)}" for name, values in list(sample.columns.items())[:20])
        raise UserError(
            f"{file.path} has no column of text in its first records ({held or 'it has no columns'}); "
            "check that it is the right file"
        )
    return sample, choice


def columns_in(settings: dict[str, Any], keys: tuple[str, ...]) -> list[str]:
    values = filter(None, map(settings.get, keys))
    return [name for value in values for name in ([value] if isinstance(value, str) else value)]
