"""Finding people's names in texts, in any letter case, composed or not, and escaped as JSON has them."""

import json
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array, to_numpy

_LATIN = "[A-Za-z]"


@dataclass(frozen=True)
class Names:
    """A Korean name counts wherever it stands, since particles join it. One in Latin letters must be a whole word."""

    names: tuple[str, ...]

    @cached_property
    def spellings(self) -> list[str]:
        """The longest first."""
        forms = {unicodedata.normalize(form, name) for name in self.names for form in ("NFC", "NFD")}
        return sorted(forms | {json.dumps(each)[1:-1] for each in forms}, key=lambda each: (-len(each), each))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("|".join(map(_as_word, self.spellings)) or "(?!)", re.IGNORECASE)

    @property
    def quick_pattern(self) -> str:
        """For Arrow, which cannot look behind: it finds the names anywhere."""
        return "(?i)" + "|".join(map(re.escape, self.spellings))

    def may_be_in(self, texts: pa.StringArray) -> Array:
        if not self.names:
            return np.zeros(len(texts), bool)
        return to_numpy(pc.match_substring_regex(texts, self.quick_pattern).fill_null(False))

    def are_in(self, texts: pa.StringArray) -> Array:
        found = self.may_be_in(texts).copy()
        rows = np.flatnonzero(found)
        found[rows] = [bool(self.pattern.search(text)) for text in texts.take(rows).to_pylist()]
        return found


def _as_word(name: str) -> str:
    before = rf"(?:(?<!{_LATIN})|(?<=\\[nrt]))" if re.match(_LATIN, name) else ""
    return before + re.escape(name) + (f"(?!{_LATIN})" if name.isascii() and "\\" not in name else "")
