"""Choosing the labels' type and classes, and refusing cells that could be read in two ways."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from ...errors import UserError
from ...storage import composed
from ...tasks.task import Labels, LabelType, Task
from ...tasks.token_labels.alignment import implied_tags
from ..contents import are_label_lists
from .cells import DIGITS, MISSING, NEVER_A_CLASS, NUMBER, PLACEHOLDERS, SELDOM_A_CLASS, class_key
from .stats import MAX_CLASSES, LabelStats

MAX_SEVERAL_LABELS = 1_000
_STRAY_RATE = 0.01
"""Up to this fraction of the cells, `NA` among classes is a missing label."""


def decide_labels(
    train: LabelStats,
    others: LabelStats,
    task: Task,
    inherited: Labels | None = None,
    declared: Sequence[str] = (),
) -> Labels:
    """The type and the classes, given the cells of train and of the other splits.

    Ids go first to the classes that are `inherited`, then to those that the files have `declared`, then to train's.
    """
    both = LabelStats.merge([train, others])
    if not both.cells and not inherited and task.label_names is None:
        key = "input.label" if task.label else "the task's labels"
        raise UserError(f"no record has a value in {task.label_columns[0]!r}, for {key}; check that name")
    known = [*((inherited.names or []) if inherited else []), *declared]
    if task.has_several_labels or task.labels_words:
        return _decide_listed(train, both, task, inherited, known)
    chosen: LabelType | None = "class" if declared or task.label_names is not None else task.label_type
    if not chosen and not (inherited and inherited.type == "class"):
        _refuse_doubtful_cells(train, others, both)
    if (kind := _decide_type(both, chosen, inherited)) != "class":
        return Labels(type=kind)
    if not both.is_complete:
        raise UserError(
            f"input.label has over {MAX_CLASSES:,} distinct values, which are too many to be classes; check the "
            "column, or set input.label_type to float or int to reject the rows that have no number"
        )
    missing = _missing_among_classes(train, both, is_settled=bool(chosen or known))
    groups = [sorted(_spellings(each.cells.keys() - missing, each.cells)) for each in (train, both)]
    if task.label_names is None:
        _refuse_foreign_classes(groups[0], others, missing, known, declared)
    return Labels(type="class", names=_order_classes(known, groups, task, inherited))


def _refuse_foreign_classes(
    of_train: list[str], others: LabelStats, missing: set[str], known: list[str], declared: Sequence[str]
) -> None:
    """Refuse files that seem to have train's classes under other names, or as bare ids."""
    cells = sorted(others.cells.keys() - missing)
    own, of_files = set(map(class_key, [*known, *of_train])), set(map(class_key, declared))
    if declared and (ids := [cell for cell in (*of_train, *cells) if cell.isdecimal() and cell not in of_files]):
        raise UserError(
            f"some files name their classes, as {declared[0]!r}, and others have bare ids, as {ids[0]!r}; save all of "
            "them in one way"
        )
    are_classes = 1 < len(cells) <= others.cells.total() / 2
    if own and are_classes and own.isdisjoint(map(class_key, cells)):
        raise UserError(
            f"no class of the other splits, such as {cells[0]!r}, is one of train's, such as "
            f"{(known + of_train)[0]!r}; write them alike, or list them all in input.label_names"
        )


def _decide_listed(
    train: LabelStats, both: LabelStats, task: Task, inherited: Labels | None, known: list[str]
) -> Labels:
    """The classes of several labels, or of tags. Numbers are sorted as numbers, and 0/1 columns stay in their order."""
    kind: LabelType = "multi" if task.has_several_labels else "class"
    if inherited and inherited.type != kind:
        raise UserError(f"the labels are of type {kind}, but the parent's are {inherited.type}")
    groups = []
    for each in (train, both):
        seen = _spellings(each.cells, each.cells)
        seen = sorted({*seen, *(implied_tags(seen) if task.labels_words else ())})
        groups.append(sorted(seen, key=int) if all(map(str.isdecimal, seen)) else seen)
    if isinstance(task.label, tuple):
        groups = [list(task.label)]
    names = _order_classes(known, groups, task, inherited)
    most = MAX_SEVERAL_LABELS if task.has_several_labels else MAX_CLASSES
    if len(names) > most or not both.is_complete:
        raise UserError(
            f"{task.label_columns[0]!r} holds more than {most:,} classes, which is the limit; check the column"
        )
    return Labels(type=kind, names=names)


def _spellings(cells: Iterable[str], counts: Counter[str]) -> list[str]:
    """One name for each class among these cells: its commonest spelling, composed. Lowercase wins a tie."""
    names = {class_key(cell): cell for cell in sorted(cells, key=lambda cell: (counts[cell], -len(cell), cell))}
    return list(map(composed, names.values()))


def _order_classes(known: list[str], groups: list[list[str]], task: Task, inherited: Labels | None) -> list[str]:
    names, keys = list(dict.fromkeys(known)), set(map(class_key, known))
    for name in (name for group in groups for name in group):
        if (key := class_key(name)) not in keys:
            names.append(name)
            keys.add(key)
    names, old = list(task.label_names or names), (inherited.names or []) if inherited else []
    if names[: len(old)] != old:
        raise UserError(f"input.label_names would move the parent's class ids; start the list with {old}")
    return names


def _decide_type(stats: LabelStats, chosen: LabelType | None, inherited: Labels | None) -> LabelType:
    kinds = stats.kinds
    narrowest: LabelType = "int"
    if kinds["words"] or kinds["too_long"] or (stats.cells and not kinds["numbers"]):  # so many digits are a code
        narrowest = "class"
    elif kinds["fractions"] or not (kinds["digits"] or kinds["empty"]):  # an empty cell makes pandas write 1 as 1.0
        narrowest = "float"
    if not inherited or inherited.type == (chosen or narrowest):
        return chosen or narrowest
    are_numbers = not kinds["words"] and not kinds["too_long"]
    holds_them = {"class": True, "float": are_numbers, "int": are_numbers and not kinds["fractions"], "multi": False}
    if chosen or not holds_them[inherited.type]:
        raise UserError(
            f"the labels are of type {chosen or narrowest}, but the parent's are {inherited.type}; set input.label_type"
        )
    return inherited.type


def _missing_among_classes(train: LabelStats, both: LabelStats, is_settled: bool) -> set[str]:
    """The cells that stand for a missing label. `NA` may also be a class, and is one if that `is_settled`."""
    missing = set()
    for cell in (cell for cell in both.cells if cell.lower() in NEVER_A_CLASS | SELDOM_A_CLASS | PLACEHOLDERS):
        count, is_seldom = train.cells[cell], cell.lower() in SELDOM_A_CLASS or cell == "nan"  # a language's code
        is_stray = count <= max(1, _STRAY_RATE * train.cells.total())
        if not count or (is_stray if is_seldom else cell not in PLACEHOLDERS):
            missing.add(cell)
        elif is_seldom and not is_settled:
            raise UserError(
                f"{count:,} labels are {cell!r}, which may be a class or a missing label; set input.label_type: class "
                "for the first, or list the real classes in input.label_names"
            )
    return missing


def _refuse_doubtful_cells(train: LabelStats, others: LabelStats, both: LabelStats) -> None:
    """Refuse labels whose type only the user can tell."""
    words = [cell for cell in both.cells if not re.match(NUMBER, cell) and cell.lower() not in MISSING]
    if words and all(re.fullmatch(r"[-+]?\d+(,\d+)+", word) for word in words):
        raise UserError(
            f"the label {words[0]!r} may be a number with a comma, or a list; set input.label_type to float, int "
            "or multi"
        )
    if words and are_label_lists(list(both.cells)):
        example = max(words, key=lambda word: len(re.findall("[,;|]", word)))
        raise UserError(
            f"the labels look like lists, as {example[:40]!r}; set input.label_type to multi, or to class if each "
            "whole cell is one"
        )
    if words and any(each.kinds["numbers"] >= max(each.kinds["words"], 1) for each in (train, others)):
        raise UserError(
            f"some labels are numbers and some are not, such as {words[0][:40]!r}; set input.label_type to int or "
            "float to reject those rows, or to class"
        )
    if words and all(re.fullmatch(r"[-+]?[\d.,]+ ?%", word) for word in words):
        raise UserError(f"the label {words[0]!r} is a percentage; write it as a number, or set input.label_type: class")
    if not words and (twins := _codes_of_one_number(cell for cell in both.cells if re.match(NUMBER, cell))):
        raise UserError(
            f"the labels {twins[0]!r} and {twins[1]!r} are one number, but may be two codes; set input.label_type to "
            "class to keep them apart, or to int or float"
        )


def _codes_of_one_number(numbers: Iterable[str]) -> tuple[str, str] | None:
    """Two cells such as `01` and `001`; or `1.1` and `1.10`, unless other cells too are padded, as scores are."""
    first: dict[Decimal, str] = {}
    twins = [(other, cell) for cell in sorted(numbers) if (other := first.setdefault(Decimal(cell), cell)) != cell]
    for pair in twins:
        if all(re.match(DIGITS, cell) for cell in pair) and pair[0].lstrip("+-") != pair[1].lstrip("+-"):
            return pair
    return twins[0] if twins and all(cell.endswith(".10") for _, cell in twins) else None
