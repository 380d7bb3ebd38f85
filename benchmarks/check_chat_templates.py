"""Build a plain chat, reasoning and a tool call in each model's template that TRL ships, and judge the rows.

A row is right if its ids are those of `apply_chat_template`, and it learns each answer whole, from its prompt to a
special token, and no other message. Where TRL's twin of the template, with generation blocks, renders the same text,
each answer must end where it does there.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import date
from importlib.metadata import distribution
from itertools import groupby
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from malmoi.pipeline import Dataset, run
from malmoi.transforms.errors import MalmoiError

Record = dict[str, Any]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATES = Path(str(distribution("trl").locate_file("trl/chat_templates")))
VERDICTS = RIGHT, REFUSED, WRONG = "right", "refused", "wrong"
GLM_STOPS = ["<|user|>", "<|observation|>"]
"""GLM ends an answer by opening the next turn, and its generation_config.json lists these tokens."""

_SPECIAL = re.compile(r"<[|｜][^<>\s'\"]+>|<[^<>\s'\"]+\|>|\[/?[A-Z_]{4,}\]|</?s>|</?assistant>|<(?:start|end)_of_\w+>")
_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "도시"}}, "required": ["city"]}
_CALL = {"id": "a1b2c3d4e", "type": "function", "function": {"name": "forecast", "arguments": {"city": "여수"}}}
RECORDS: dict[str, Record] = {
    "plain": {
        "messages": [
            {"role": "user", "content": "봄에는 무슨 꽃이 피나요?"},
            {"role": "assistant", "content": "진달래가 핍니다."},
            {"role": "user", "content": "가을에는요?"},
            {"role": "assistant", "content": "Chrysanthemums do."},
        ]
    },
    "reasoning": {
        "messages": [
            {"role": "user", "content": "일곱의 두 배는?"},
            {"role": "assistant", "content": "열넷입니다.", "reasoning_content": "일곱에 일곱을 더한다."},
        ]
    },
    "tool call": {
        "messages": [
            {"role": "user", "content": "우산이 필요할까요?"},
            {"role": "assistant", "content": "", "tool_calls": [_CALL]},
            {"role": "tool", "content": "종일 흐림", "tool_call_id": _CALL["id"], "name": "forecast"},
            {"role": "assistant", "content": "없어도 됩니다."},
        ],
        "tools": [{"type": "function", "function": {"name": "forecast", "description": "예보", "parameters": _CITY}}],
    },
}


def models_templates() -> list[Path]:
    return sorted(path for path in TEMPLATES.glob("*.jinja") if not path.stem.endswith("_training"))


def save_tokenizer(folder: Path) -> Any:
    """SmolLM2's, with the special tokens of all the templates. `folder`/glm also has GLM's stop tokens."""
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    spelt = {token for path in TEMPLATES.glob("*.jinja") for token in _SPECIAL.findall(path.read_text("utf-8"))}
    tokenizer.add_tokens(sorted(spelt), special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])  # as reasoning models have them: whole, but not special
    for name in ("any", "glm"):
        tokenizer.save_pretrained(folder / name)
    stops = {"eos_token_id": tokenizer.convert_tokens_to_ids(GLM_STOPS)}
    (folder / "glm/generation_config.json").write_text(json.dumps(stops))
    return tokenizer


def judge_template(template: Path, tokenizer: Any, folder: Path) -> Iterator[tuple[str, bool, str, str]]:
    """For each record: its name, whether transformers renders it whole, the verdict, and the reason for that."""
    lines = [json.dumps(record | {"name": name}) for name, record in RECORDS.items()]
    (folder / "chats.jsonl").write_text("\n".join(lines))
    source = folder / ("glm" if template.stem.startswith("glm") else "any")
    config = {
        "input": {"paths": folder / "chats.jsonl", "messages": "messages", "keep": "name"},
        "tokenizer": {"kind": "pretrained", "source": source, "chat_template": template},
        "sequence": {"max_length": None},
        "gates": {"max_rejected_rate": None},
        "output": {"path": folder / template.stem},
    }
    try:
        version = Path(run(config, workers=1).path)
        rows = {row["name"]: row for row in Dataset.open(version).table().to_pylist()}
        rejects = [json.loads(line) for file in version.glob("rejects/*") for line in file.read_bytes().splitlines()]
        refusals = {list(RECORDS)[each["line"] - 1]: each["reason"] for each in rejects}
    except MalmoiError as error:
        rows, refusals = {}, dict.fromkeys(RECORDS, str(error))
    for name, record in RECORDS.items():
        is_whole = _is_whole(record, _render(tokenizer, template, record))
        if name in refusals:
            yield name, is_whole, REFUSED, refusals[name]
        else:
            fault = _find_fault(rows[name], record, template, tokenizer) if is_whole else "a part is left out"
            yield name, is_whole, WRONG if fault else RIGHT, fault


def _apply(tokenizer: Any, template: Path, record: Record, count: int | None = None, **options: bool) -> Any:
    source = re.sub(r"strftime_now\(([\"'].*?[\"'])\)", _on_new_year, template.read_text("utf-8"))
    return tokenizer.apply_chat_template(
        record["messages"][:count], record.get("tools"), chat_template=source, **options
    )


def _on_new_year(call: re.Match[str]) -> str:
    return date(2026, 1, 1).strftime(call[1])


def _render(tokenizer: Any, template: Path, record: Record, count: int | None = None, is_prompt: bool = False) -> str:
    try:
        return str(_apply(tokenizer, template, record, count, tokenize=False, add_generation_prompt=is_prompt))
    except Exception:
        return ""


def _said(message: Record) -> list[str]:
    calls = ["forecast", "여수"] * ("tool_calls" in message)
    return [*filter(None, [message.get("reasoning_content"), message["content"]]), *calls]


def _is_whole(record: Record, text: str) -> bool:
    parts = [part for message in record["messages"] for part in _said(message)] + ["예보"] * ("tools" in record)
    return all(part in text or json.dumps(part)[1:-1] in text for part in parts)


def _stretches(tokenizer: Any, ids: list[int], is_learned: list[Any]) -> list[str]:
    runs = groupby(zip(ids, is_learned, strict=True), lambda each: bool(each[1]))
    return [tokenizer.decode([index for index, _ in own]).strip() for is_chosen, own in runs if is_chosen]


def _find_fault(row: Record, record: Record, template: Path, tokenizer: Any) -> str:
    """What is wrong with a row, or nothing."""
    ids, expected = row["input_ids"], _apply(tokenizer, template, record)["input_ids"]
    lacks_end = template.stem.startswith("glm") and not template.stem.endswith("_training")
    if ids != expected + tokenizer.convert_tokens_to_ids(GLM_STOPS[:1]) * lacks_end:
        return "its ids differ"
    text, learned = tokenizer.decode(ids), _stretches(tokenizer, ids, [label >= 0 for label in row["labels"]])
    by_blocks = learned
    for reference in (template.with_stem(f"{template.stem}_training"), template):
        if (
            reference.exists()
            and "endgeneration" in reference.read_text("utf-8")
            and _render(tokenizer, reference, record) == text
        ):
            masks = _apply(tokenizer, reference, record, return_assistant_tokens_mask=True)["assistant_masks"]
            by_blocks = _stretches(tokenizer, ids, masks)
            if reference == template:
                return "" if learned == by_blocks else f"it learns {learned}, and its blocks say {by_blocks}"

    answers = [index for index, each in enumerate(record["messages"]) if each["role"] == "assistant"]
    others = [each["content"] for each in record["messages"] if each["role"] != "assistant"]
    if not len(learned) == len(by_blocks) == len(answers) or any(other in "".join(learned) for other in others):
        return f"it learns {learned}"
    for index, own, twins in zip(answers, learned, by_blocks, strict=True):
        message, prompt = record["messages"][index], _render(tokenizer, template, record, index, is_prompt=True)
        if not _is_whole({"messages": [message]}, own) or not any(own.endswith(each) for each in _SPECIAL.findall(own)):
            return f"it learns only {own!r}"
        if text.startswith(prompt) and not text.removeprefix(prompt).lstrip().startswith(own):
            return f"it learns {own!r}, which does not follow the prompt"
        if not (own.endswith(twins) or twins.endswith(own)):
            return f"it learns {own!r}, and the twin {twins!r}"
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the templates to try (default: all models' own)")
    chosen = [TEMPLATES / f"{name}.jinja" for name in parser.parse_args().names] or models_templates()
    counts = Counter[tuple[str, bool, str]]()
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = save_tokenizer(Path(folder))
        for template in chosen:
            for name, is_whole, verdict, reason in judge_template(template, tokenizer, Path(folder)):
                counts[name, is_whole, verdict] += 1
                if verdict == WRONG or (is_whole and verdict == REFUSED):
                    print(f"{template.stem}, {name}: {verdict}: {reason}")
    print(f"{len(chosen)} templates")
    print("| Conversation | transformers renders it whole | Right | Refused | Wrong | Not whole, and refused |")
    for name in RECORDS:
        whole = [counts[name, True, verdict] for verdict in VERDICTS]
        wrong = whole[2] + counts[name, False, WRONG]
        print(f"| {name} | {sum(whole)} | {whole[0]} | {whole[1]} | {wrong} | {counts[name, False, REFUSED]} |")
    raise SystemExit(any(verdict == WRONG for _, _, verdict in counts))


if __name__ == "__main__":
    main()
