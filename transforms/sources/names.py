"""Finding columns and splits by name, however the name is spelt."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from ..core.columns import TRAIN
from ..errors import UserError

TEXT_NAMES = ("text", "document", "sentence", "tokens", "content", "review", "body", "comment", "본문", "내용", "문장")
LABEL_NAMES = (
    "label",
    "goldlabel",
    "labels",
    "class",
    "target",
    "sentiment",
    "score",
    "rating",
    "라벨",
    "레이블",
    "평점",
)
USUAL_NAMES = {*TEXT_NAMES, *LABEL_NAMES, "id", "title", "question", "answer", "번호", "제목", "질문", "답변", "리뷰"}
"""What columns are often called, spelt as `loose` gives it."""
_LABEL_SYNONYMS = {"label", "labels", "goldlabel", "class", "라벨", "레이블"}

TEST = "test"
SPLIT_WORDS = {
    TRAIN: "train|training|학습|훈련",
    "validation": "dev|val|valid|validation|검증",
    TEST: "test|testing|테스트",
}


def loose(name: str) -> str:
    """A column's name without case, spaces, `_` and `-`, so that two spellings of it compare equal."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFC", name)).casefold()


def find_columns(names: Sequence[str], wanted: str) -> list[int]:
    """Where `wanted` stands: as spelt if it does, else in any spelling."""
    exact = [index for index, name in enumerate(names) if name.strip() == wanted]
    return exact or [index for index, name in enumerate(names) if loose(name) == loose(wanted)]


def missing_column(path: str, name: str, present: Sequence[str], is_text: bool = True) -> UserError:
    listed = ", ".join(repr(column.strip()[:40]) for column in present[:30])
    return UserError(
        f"{path} has no column {name!r}; it has {listed}. Name its columns in input.text, input.label and the like"
        + "; for a table without a header set input.columns, and for another separator input.delimiter" * is_text
    )


def respelt_label(names: Sequence[str], label: str) -> str | None:
    """Among the columns of a file that lacks the label, one that is likely to be it, as `labels` is for `label`."""
    for name in names:
        spellings = loose(name), loose(label)
        if _LABEL_SYNONYMS.issuperset(spellings) or difflib.SequenceMatcher(None, *spellings).ratio() >= 0.8:
            return name
    return None


def split_of_sheet(title: str) -> str | None:
    """The split that a title such as `Test`, `dev set` or `학습 데이터 2` names, and nothing more."""
    pattern = "(?:{})용?(?:set|data|dataset|데이터|셋|세트|데이터셋)?\\d*"
    return next(
        (split for split, words in SPLIT_WORDS.items() if re.fullmatch(pattern.format(words), loose(title))), None
    )
