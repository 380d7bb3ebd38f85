"""Making sure that a question keeps all that it needs, and that no wrong answer is learned."""

import re
from collections.abc import Iterable
from typing import Any

from malmoi.transforms.sources.contents import Content, judge
from malmoi.transforms.sources.format import Sample
from malmoi.transforms.sources.names import loose

INSTRUCTION = "instructions?|systemprompt|지시문?|명령어?"
QUESTION = f"{INSTRUCTION}|q|questions?(text|stem)?|query|prompt|problem|input|질문|문제|질의"
CONTEXT = "contexts?|ctx|passages?|paragraphs?|article|story|documents?|evidence|schema|지문|본문|문맥|맥락|제시문"
_CHOICES = r"(answer)?(choices?|options?|endings?|alternatives?|candidates?|distractors?|보기|선택지)(\d|[a-e])?|[b-e]"
_ANSWER = "a|answers?|outputs?|responses?|completions?|summary|solution|target|답|답변|정답|응답|요약문?"
_REJECTED = r".*(rejected|dispreferred|incorrect|오답).*|(wrong|bad|worse|negative)(answers?|responses?|outputs?)"
_VERDICT = r"(is)?(label|correct(ness)?|valid|good|desirable|accepted|preferred|chosen|verified|passed|reward)|정답여부"
_BOOLEANS = {"true", "false", "0", "1", "0.0", "1.0", "-1", "yes", "no", "o", "x"}


def is_rejected_answer(name: str) -> bool:
    return any(re.fullmatch(_REJECTED, loose(part)) for part in name.split("."))


def with_context(sample: Sample, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings, with any instruction and context joined to a question that has its answer."""
    texts = _listed(settings.get("text"))
    if not (texts and _named(texts, QUESTION) and settings.keys() & {"target", "text_pair"}):
        return settings
    unused = [name for name in _unused(sample, settings) if _holds_prose((sample.columns or {}).get(name))]
    instructions, contexts = _named(unused, INSTRUCTION), _named(unused, CONTEXT)
    parts = [*instructions, *(texts + contexts if _named(texts, INSTRUCTION) else contexts + texts)]
    return settings | {"text": parts if len(parts) > 1 else parts[0]}


def find_doubt(sample: Sample, settings: dict[str, Any]) -> str | None:
    """Why the chosen columns would teach something wrong; None if there is no such reason."""
    columns, unused = sample.columns or {}, _unused(sample, settings)
    texts = [name for key in ("text", "text_pair", "target", "messages") for name in _listed(settings.get(key))]
    learns_answers = bool(settings.keys() & {"target", "messages"})
    if rejected := list(filter(is_rejected_answer, [*texts, *unused])):
        return f"{rejected[0]!r} holds rejected answers, which must not be learned"
    for name in _named(unused, _VERDICT) if learns_answers else ():
        if {str(value).strip().lower() for value in columns.get(name, []) if value not in (None, "")} <= _BOOLEANS:
            return f"{name!r} marks answers as right or wrong, and the wrong ones must be removed first"
    is_of_a_question = learns_answers or _named(texts, f"{QUESTION}|{_ANSWER}")
    needed = _named(unused, f"{QUESTION}|{CONTEXT}|{_CHOICES}" if is_of_a_question else QUESTION)
    if "messages" in settings:  # its first question is often repeated beside it
        answers = [name for name in _named(unused, _ANSWER) if judge(columns.get(name, [])) == Content.OBJECTS]
        if answers:
            return f"{texts[0]!r} is only one half of a conversation; see {answers[0]!r}"
        needed = _named(needed, f"{CONTEXT}|{_CHOICES}")
    if needed := [name for name in needed if name not in columns or judge(columns[name]) != Content.IDS]:
        return f"a question needs {needed[0]!r} too"
    if len(texts) == 1 and not settings.keys() & {"messages", "label", "token_labels", "spans"}:
        others = [name for name in unused if judge(columns.get(name, [])) in (Content.TEXT, Content.OBJECTS)]
        if halves := (others if is_of_a_question else []) + _named(sample.around, _ANSWER):
            return f"{texts[0]!r} is only one half of a question and its answer; see {halves[0]!r}"
    return None


def _unused(sample: Sample, settings: dict[str, Any]) -> list[str]:
    """The fields, of the records or around them, that have a value and that no setting names."""
    used, columns = {name for value in settings.values() for name in _listed(value)}, sample.columns or {}
    filled = [name for name, values in columns.items() if any(each not in (None, "", []) for each in values)]
    return [name for name in (*filled, *sample.around) if name not in used]


def _named(names: Iterable[str], pattern: str) -> list[str]:
    """Those fields that are called so, or lie in an object that is, as `choices.text` does."""
    return [name for name in names if any(re.fullmatch(pattern, loose(part)) for part in name.split(".")[-2:])]


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else value if isinstance(value, list) else []


def _holds_prose(values: list[Any] | None) -> bool:
    """Whether every record has a string there, and those are no ids. A field around the records has no values."""
    return values is None or (all(isinstance(value, str) for value in values) and judge(values) != Content.IDS)
