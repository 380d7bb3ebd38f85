"""Choosing the columns for the texts and the labels, and so the task, by what they hold and then by their names."""

import re
from dataclasses import dataclass, field
from operator import eq
from typing import Any

from malmoi.transforms.sources.contents import Content, judge, wordiness
from malmoi.transforms.sources.format import Sample
from malmoi.transforms.sources.names import LABEL_NAMES, TEXT_NAMES, loose
from malmoi.transforms.tasks.cells import parse_list, usual_key
from malmoi.transforms.tasks.task import TASKS, implied_task

from .questions import find_doubt, is_rejected_answer, with_context
from .tasks import find_task

Columns = dict[str, list[Any]]

_PAIRS = [
    pair.split()
    for pair in (
        *("text textpair", "sentence1 sentence2", "premise hypothesis", "question1 question2", "text1 text2"),
        *("texta textb", "sentencea sentenceb", "문장1 문장2"),
    )
]
_QUESTIONS_AND_ANSWERS = [["q", "a"], ["question", "answer"], ["질문", "답변"]]
_MESSAGE_KEYS = ({"role", "content"}, {"role", "tool_calls"}, {"role", "function_call"}, {"from", "value"})
_SPAN_KEYS = ({"start", "end", "label"}, {"begin", "end", "label"})
_SOURCES_AND_TARGETS = [
    pair.split()
    for pair in (
        *("ko en", "kor eng", "kr en", "korean english", "한국어 영어", "원문 번역문", "source target", "src tgt"),
        *("src trg", "instruction output", "instruction response", "prompt completion", "prompt response"),
        *("input output", "question response", "query response", "problem solution"),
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
    task: str | None = None
    """Set where the keys alone would imply another."""
    doubt: str | None = None
    """Why `text` is left open, unless it is only that several columns could be it."""


def choose_columns(sample: Sample) -> Choice:
    if settings := find_task(sample):
        return Choice(settings, [name for name in settings.values() if isinstance(name, str)])
    choice, columns = _choose_columns(sample), sample.columns or {}
    choice.settings = with_context(sample, choice.settings)
    if any(map(choice.settings.get, ("text", "messages"))) and (doubt := find_doubt(sample, choice.settings)):
        usable = [name for name, values in columns.items() if judge(values) in (Content.TEXT, Content.OBJECTS)]
        return Choice({"text": None}, [name for name in usable if not is_rejected_answer(name)] or usable, doubt=doubt)
    # A system prompt or a history beside a text and its target would otherwise be lost.
    for name, task in TASKS.items():
        is_filled = any(
            each not in (None, "", [], "[]")
            for key in task.optional_keys
            for each in columns.get(_named(columns, key) or "", ())
        )
        if is_filled and implied_task(choice.settings) in task.also_reads:
            choice.task = name
    return choice


def find_messages(sample: Sample) -> str | None:
    """The column that holds a list of messages, if any does."""
    found = (name for name, values in (sample.columns or {}).items() if _are_objects(values, _MESSAGE_KEYS))
    return next((name for name in found if loose(name) != "history"), None)


def _choose_columns(sample: Sample) -> Choice:
    columns = sample.columns or {}
    if messages := find_messages(sample):
        return Choice({"messages": messages}, [messages])
    contents = {name: judge(values) for name, values in columns.items()}
    texts = {name: columns[name] for name in columns if contents[name] == Content.TEXT}
    # A column that is called `text` may hold the same word again and again.
    texts = texts or {name: columns[name] for name in columns if contents[name] == Content.CLASSES}
    choice = Choice(candidates=list(texts))
    choice.settings = (
        {"text": sample.settings["text"]}
        if "text" in sample.settings
        else _choose_texts(texts, choice, sample.has_names)
    )
    chosen = [choice.settings.get(key) for key in ("text", "text_pair", "target")]
    if "target" in choice.settings:
        if loose(chosen[0] or "") == "instruction" and (given := _named(columns, "input")):  # as Alpaca has it
            choice.settings["text"] = [chosen[0], given]
        return choice

    rest = {name: values for name, values in columns.items() if name not in chosen}
    by_word = _choose_word_labels(columns.get(chosen[0] or "", []), rest, contents) if not chosen[1] else {}
    choice.settings |= by_word or _choose_labels(rest, contents, sample.has_names)
    if _named_pair(texts, _QUESTIONS_AND_ANSWERS) == chosen[:2]:
        if "label" in choice.settings:
            choice.notes.append(f"to learn to answer instead, put target: {chosen[1]} in place of text_pair and label")
        else:
            choice.settings["target"] = choice.settings.pop("text_pair")
    return choice


def _choose_word_labels(texts: list[Any], columns: Columns, contents: dict[str, Content]) -> dict[str, Any]:
    """Spans, or tags that are as many as the words. Of several, as CoNLL files have, the named or the last."""
    if spans := next((name for name, values in columns.items() if _are_objects(values, _SPAN_KEYS)), None):
        return {"spans": spans}
    words = list(map(_count_items, texts))
    fitting = [
        name
        for name, values in columns.items()
        if (contents[name] == Content.TAGS or re.search("tag|pos$", loose(name)))
        and max(words, default=0) > 1
        and 2 * sum(map(eq, words, map(_count_items, values))) > len(words)
    ]
    named = [name for word in ("ner", "upos", "tag", "label") for name in fitting if word in loose(name)]
    tokens = [str(token) for text in texts if isinstance(text, list) for token in text]
    by_character = {"join": ""} if " " in tokens and max(map(len, tokens)) == 1 else {}
    return {"token_labels": [*named, *fitting[::-1]][0], **by_character} if fitting else {}


def _choose_labels(columns: Columns, contents: dict[str, Content], has_names: bool) -> dict[str, Any]:
    single = {name: values for name, values in columns.items() if _could_be_labels(values, contents[name])}
    lists = {name: values for name, values in columns.items() if contents[name] == Content.LABEL_LISTS}
    if name := _named(lists, *LABEL_NAMES) or (None if _named(single, *LABEL_NAMES) else next(iter(lists), None)):
        return {"label": name, "label_type": "multi"}
    if name := _named(single, *LABEL_NAMES) or (None if has_names else with_few_values(single)):
        return {"label": name}
    flags = [name for name, values in single.items() if {str(each) for each in values} <= {"0", "1"}]
    return {"label": flags} if len(flags) > 2 else {}


def _count_items(value: Any) -> int:
    return len(value if isinstance(value, list) else parse_list(str(value)) or str(value).split())


def _are_objects(values: list[Any], shapes: tuple[set[str], ...]) -> bool:
    """Whether these are lists of objects with one of these sets of keys."""
    lists = [parse_list(value) if isinstance(value, str) else value for value in values[:50]]
    items = [item for each in lists if isinstance(each, list) for item in each]
    found = [set(map(usual_key, item)) if isinstance(item, dict) else set() for item in items]
    return bool(found) and all(any(keys <= own for keys in shapes) for own in found)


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


def _choose_texts(texts: Columns, choice: Choice, has_names: bool) -> dict[str, Any]:
    if pair := _named_pair(texts, _PAIRS + _QUESTIONS_AND_ANSWERS):
        return {"text": pair[0], "text_pair": pair[1]}
    if pair := _named_pair(texts, _SOURCES_AND_TARGETS):
        return {"text": pair[0], "target": pair[1]}
    if len(texts) == 2 and not has_names and len({_is_korean(values) for values in texts.values()}) == 2:
        return dict(zip(("text", "target"), texts, strict=True))
    # A column that repeats one text is a remark, however long it is.
    texts = {name: values for name, values in texts.items() if len(set(map(str, values))) > 1} or texts
    words = {name: wordiness(values) for name, values in texts.items()}
    most = max(words.values(), default=0)
    leading = [name for name in texts if _CLEAR_LEAD * words[name] > most or words[name] == most]
    if named := _named({name: texts[name] for name in texts if words[name] >= min(1.5, most)}, *TEXT_NAMES):
        return {"text": named}
    choice.candidates = leading
    return {"text": leading[0] if len(leading) == 1 else None}


def _is_korean(values: list[Any]) -> bool:
    return 2 * sum(bool(re.search("[가-힣]", str(value))) for value in values) > len(values)


def _named_pair(texts: Columns, pairs: list[list[str]]) -> list[str] | None:
    found = ([name for word in words if (name := _named(texts, word))] for words in pairs)
    return next((names for names in found if len(names) == 2), None)


def _named(columns: Columns, *words: str) -> str | None:
    """Find a column named by one of `words`. Earlier words are preferred, and then less deeply nested columns."""
    by_depth = sorted(columns, key=lambda name: name.count("."))
    return next((name for word in words for name in by_depth if loose(name.rpartition(".")[2]) == word), None)


def _could_be_labels(values: list[Any], content: Content) -> bool:
    if content in (Content.TAGS, Content.LABEL_LISTS) and any(" " in str(each) or "," in str(each) for each in values):
        return False
    is_prose = content == Content.TEXT and wordiness(values) > 3 and 2 * len(set(map(str, values))) > len(values)
    are_single = all(isinstance(value, str | int | float | None) for value in values)
    return are_single and not is_prose and bool(set(values) - {None, ""})
