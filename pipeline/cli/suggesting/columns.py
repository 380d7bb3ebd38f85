"""Choosing the columns for the text, the pair and the label, by what they hold and then by their names."""

from dataclasses import dataclass, field
from typing import Any

from malmoi.transforms.reading import LABEL_NAMES, TEXT_NAMES, Content, Sample, judge, loose, wordiness

Columns = dict[str, list[Any]]

_PAIRS = [
    pair.split()
    for pair in (
        *("text textpair", "sentence1 sentence2", "premise hypothesis", "question1 question2", "text1 text2"),
        *("texta textb", "sentencea sentenceb", "q a", "question answer", "질문 답변", "문장1 문장2"),
    )
]
_SOURCES_AND_TARGETS = [
    pair.split()
    for pair in (
        *("ko en", "kor eng", "kr en", "korean english", "한국어 영어", "원문 번역문", "source target", "src tgt"),
        *("src trg", "instruction output", "prompt completion", "prompt response", "input output"),
    )
]
_FEW_CLASSES = 20
_CLEAR_LEAD = 1.5
"""How many times as many words a column must have as any other, to be the text without a name that says so."""


@dataclass
class Choice:
    settings: dict[str, Any] = field(default_factory=dict)
    """Keys of the `input` section. A `text` of None is left open."""
    candidates: list[str] = field(default_factory=list)
    """The columns that could be the text."""
    notes: list[str] = field(default_factory=list)


def choose_columns(sample: Sample) -> Choice:
    columns = sample.columns or {}
    contents = {name: judge(values) for name, values in columns.items()}
    texts = {name: columns[name] for name in columns if contents[name] == Content.TEXT}
    # A column that is called `text` may hold the same word again and again.
    texts = texts or {name: columns[name] for name in columns if contents[name] == Content.CLASSES}
    choice = Choice(candidates=list(texts))
    choice.settings = {"text": sample.settings["text"]} if "text" in sample.settings else _choose_texts(texts, choice)
    chosen = [choice.settings.get(key) for key in ("text", "text_pair")]
    if "text" not in sample.settings and any(_are_sentences(columns.get(name or "", [])) for name in chosen):
        choice.settings["join"] = " "

    rest = {name: values for name, values in columns.items() if name not in [*chosen, *choice.settings.get("keep", ())]}
    labels = {name: values for name, values in rest.items() if _could_be_labels(values, contents[name])}
    if label := _named(labels, *LABEL_NAMES) or (None if sample.has_names else with_few_values(labels)):
        choice.settings["label"] = label
    for name in rest:
        if contents[name] in (Content.TAGS, Content.LABEL_LISTS) and (
            not sample.has_names or _is_last_or_label(name, rest)
        ):
            choice.settings.setdefault("keep", []).append(name)
            choice.notes.append(f"{name!r} holds {contents[name]}. No task takes those yet, so it is kept as it is")
    return choice


def with_few_values(columns: Columns) -> str | None:
    """Find a column with so few distinct values that they could be classes. Words are likelier than numbers."""
    contents = {name: judge(values) for name, values in columns.items()}
    fitting = [
        name
        for name, values in columns.items()
        if contents[name] not in (Content.EMPTY, Content.IDS)
        and _could_be_labels(values, contents[name])
        and 2 <= len(set(values)) <= min(_FEW_CLASSES, len(values) / 2)
    ]
    return min(fitting, key=lambda name: (contents[name] == Content.NUMBERS, len(set(columns[name]))), default=None)


def _choose_texts(texts: Columns, choice: Choice) -> dict[str, Any]:
    if pair := _named_pair(texts, _PAIRS):
        return {"text": pair[0], "text_pair": pair[1]}
    if pair := _named_pair(texts, _SOURCES_AND_TARGETS):
        choice.notes.append(
            f"{pair[1]!r} looks like the target of {pair[0]!r}. No task takes one yet, so it is kept as it is"
        )
        return {"text": pair[0], "keep": [pair[1]]}
    words = {name: wordiness(values) for name, values in texts.items()}
    most = max(words.values(), default=0)
    leading = [name for name in texts if _CLEAR_LEAD * words[name] > most or words[name] == most]
    if named := _named({name: texts[name] for name in texts if words[name] >= min(1.5, most)}, *TEXT_NAMES):
        return {"text": named}
    choice.candidates = leading
    return {"text": leading[0] if len(leading) == 1 else None}


def _named_pair(texts: Columns, pairs: list[list[str]]) -> list[str] | None:
    found = ([name for word in words if (name := _named(texts, word))] for words in pairs)
    return next((names for names in found if len(names) == 2), None)


def _named(columns: Columns, *words: str) -> str | None:
    """Find a column named by one of `words`. Earlier words are preferred, and then less deeply nested columns."""
    by_depth = sorted(columns, key=lambda name: name.count("."))
    return next((name for word in words for name in by_depth if loose(name.rpartition(".")[2]) == word), None)


def _is_last_or_label(name: str, columns: Columns) -> bool:
    """Of several columns of tags, as CoNLL files have, only this one is the task's."""
    return name == list(columns)[-1] or any(word in loose(name) for word in ("tag", "label"))


def _could_be_labels(values: list[Any], content: Content) -> bool:
    if content in (Content.TAGS, Content.LABEL_LISTS) and any(" " in str(each) or "," in str(each) for each in values):
        return False
    is_prose = content == Content.TEXT and wordiness(values) > 3 and 2 * len(set(map(str, values))) > len(values)
    are_single = all(isinstance(value, str | int | float | None) for value in values)
    return are_single and not is_prose and bool(set(values) - {None, ""})


def _are_sentences(values: list[Any]) -> bool:
    """Whether these are lists whose items have several words, and so are no tokens."""
    items = [str(item).strip() for value in values if isinstance(value, list) for item in value]
    return 2 * sum(" " in item for item in items) > len(items)
