"""Recognising preference pairs, retrieval triplets and multiple-choice sets, by their columns' names and contents."""

import re
from typing import Any

from malmoi.transforms.sources.format import Sample
from malmoi.transforms.sources.names import loose
from malmoi.transforms.tasks.cells import parse_list

from .questions import CONTEXT, INSTRUCTION, QUESTION, is_rejected_answer

Settings = dict[str, Any]

_CHOSEN = "(text|response|answer|output)?(chosen|preferred|accepted|선호|선택)(answer|response|output|text|답변|응답)?"
_CONVERSATION = "conversations?|messages"
_QUERY = f"anchor|{QUESTION}"
_POSITIVE = "pos|positives?(passage|doc|document|text|ctx)?s?|정답문서|긍정"
_NEGATIVE = r"(hard)?(negs?|negatives?)(passage|doc|document|text|ctx)?s?\d*|오답문서|부정"
_STEM = f"{QUESTION}|premise|goal|sentence|startphrase|text"
_CHOICE_LIST = "(question|answer)?(choices|options|endings|alternatives|candidates|보기|선택지)(text)?"
_ONE_CHOICE = r"(answer|choice|option|ending|alternative|candidate|sol|보기|선택지)(\d+|[a-j])|[a-j]"
_RIGHT = "(correct|gold)?(answer|label)(key|idx|index|num|id)?|gold|정답(번호)?|답"


def find_task(sample: Sample) -> Settings | None:
    """The keys of `input` for one of these tasks, if the columns are clearly its."""
    columns = {name: values for name, values in (sample.columns or {}).items() if any(map(_is_filled, values))}
    return _preference(columns) or _multiple_choice(columns) or _retrieval(columns)


def _preference(columns: dict[str, list[Any]]) -> Settings | None:
    # One message is an object, whose fields are listed as columns.
    columns = {re.sub(r"\.(role|content|from|value)$", "", name): values for name, values in columns.items()}
    texts = [name for name, values in columns.items() if any(isinstance(each, str | list | dict) for each in values)]
    chosen = _named(texts, _CHOSEN)
    rejected = [name for name in texts if is_rejected_answer(name) and not re.search("score|rating|model", loose(name))]
    chosen, rejected = (_named(names, usual) or names for names, usual in ((chosen, "chosen"), (rejected, "rejected")))
    if len(chosen) != 1 or len(rejected) != 1:
        return None
    settings: Settings = {"chosen": chosen[0], "rejected": rejected[0]}
    are_whole = any(len(_as_list(each)) > 1 for each in columns[chosen[0]])
    prompt = [] if are_whole else _question(texts, QUESTION) or _named(texts, _CONVERSATION)[:1]
    # Texts that TRL is to join as they are have white space where they meet.
    pairs = zip(columns[prompt[0]], columns[chosen[0]], strict=False) if prompt else ()
    would_touch = any(_is_text(a) and _is_text(b) and not (a[-1].isspace() or b[0].isspace()) for a, b in pairs)
    needs_template = would_touch or (prompt and _named(texts, "system|history|tools"))
    return (
        ({"prompt": _one_or_all(prompt)} if prompt else {}) | settings | ({"as_chat": True} if needs_template else {})
    )


def _retrieval(columns: dict[str, list[Any]]) -> Settings | None:
    texts = [name for name, values in columns.items() if _hold_texts(values)]
    query, positive, negative = (_named(texts, pattern) for pattern in (_QUERY, _POSITIVE, _NEGATIVE))
    if not (query and len(positive) == 1) or len(negative) < len(_named(list(columns), _NEGATIVE)):
        return None
    if len(negative) > 1 and any(_as_list(each) for name in negative for each in columns[name]):
        return None
    settings = {"text": (_named(query, "query|anchor|question|질문|질의") or query)[0], "positive": positive[0]}
    return settings | ({"negative": _one_or_all(negative)} if negative else {})


def _multiple_choice(columns: dict[str, list[Any]]) -> Settings | None:
    names = list(columns)
    lists = [
        name for name in _named(names, _CHOICE_LIST) if _hold_texts(columns[name]) and any(map(_as_list, columns[name]))
    ]
    singles = sorted(
        {*_named(names, _ONE_CHOICE), *(name for name in names if "①" <= name <= "⑨")},
        key=lambda name: (len(name), name),
    )
    choices = lists[:1] or (singles if len(singles) > 1 else [])
    question, label = _question([each for each in names if _hold_texts(columns[each])], _STEM), _named(names, _RIGHT)
    if not (choices and (question or (question := _named(names, CONTEXT)[:1])) and label):
        return None
    settings: Settings = {"text": _one_or_all(question), "choices": _one_or_all(choices), "label": label[0]}
    most = max(len(_as_list(each)) for each in columns[lists[0]]) if lists else len(choices)
    labels = {str(each).strip().removesuffix(".0") for each in columns[label[0]] if _is_filled(each)}
    names_of_choices = {str(name) for each in columns.get("choices.label", []) for name in _as_list(each)}  # as in ARC
    counts_from_one = "0" not in labels | names_of_choices and (str(most) in labels or names_of_choices)
    return settings | ({"label_start": 1} if counts_from_one else {})


def _question(names: list[str], pattern: str) -> list[str]:
    """The columns of a question, behind any instruction and context."""
    own = _named(names, pattern)
    return list(dict.fromkeys([*_named(names, INSTRUCTION), *_named(names, CONTEXT), *own])) if own else []


def _named(names: list[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, loose(name).replace(".", ""))]


def _one_or_all(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def _is_filled(value: Any) -> bool:
    return value not in (None, "", [])


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else (parse_list(value) or []) if isinstance(value, str) else []


def _hold_texts(values: list[Any]) -> bool:
    """Whether the values are texts, or lists of texts or of objects that have one."""
    items = (item for each in values for item in _as_list(each) or [each or None])
    return all(isinstance(item, str | None) or (isinstance(item, dict) and "text" in item) for item in items)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value) and not _as_list(value)
