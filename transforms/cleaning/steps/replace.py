"""`clean.replace`: regular expressions and their replacements, as `re.sub` takes them."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from ...core import Batch
from ...settings import Regex, Settings
from ..step import CleaningStep
from ..substituting import substitute


def _as_pairs(value: Any) -> Any:
    if isinstance(value, dict):
        return list(value.items())
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in value or ()):
        raise ValueError("expected a list of pairs, as in [['[^가-힣 ]', '']]")
    return value or ()


def _check_replacement(pair: tuple[str, str]) -> tuple[str, str]:
    try:
        re.sub(*pair, "")
    except (re.error, IndexError) as error:
        raise ValueError(f"the replacement does not fit its regular expression: {error}") from None
    return pair


class ReplaceSettings(Settings):
    replace: Annotated[
        tuple[Annotated[tuple[Regex, str], AfterValidator(_check_replacement)], ...], BeforeValidator(_as_pairs)
    ] = ()


class Replace(CleaningStep[ReplaceSettings]):
    name = "replace"
    settings = ReplaceSettings
    changes_ids = respells_tokens = True

    def apply(self, batch: Batch, settings: ReplaceSettings, offsets: bool) -> Batch:
        for pattern, replacement in settings.replace:
            batch = substitute(batch, re.compile(pattern), replacement, offsets)
        return batch
