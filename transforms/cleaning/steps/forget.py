"""The names of `vocabulary.forget` become the unknown token, in all that is stored of a record."""

from typing import Annotated

from ...core import Batch
from ...settings import IsDerived, Settings
from ...vocabulary.names import Names
from ..masked_columns import Masker
from ..personal_data import Span
from ..step import CleaningStep
from .mask import mask_batch


class Forget(CleaningStep):
    names: Annotated[tuple[str, ...], IsDerived()] = ()
    placeholders: Annotated[tuple[str, ...], IsDerived()] = ()
    """Just the unknown token."""

    applies_at_serving = False  # so a version does not store the names; its vocabulary does not know them anyway
    acts_on_tokens = True

    @classmethod
    def is_on(cls, name: str, section: Settings) -> bool:
        return False  # it has no key of `clean`

    def apply(self, batch: Batch, offsets: bool) -> Batch:
        names = Names(self.names)

        def find(text: str) -> list[Span]:
            return [(*match.span(), self.placeholders[0]) for match in names.pattern.finditer(text)]

        masker = Masker(names.quick_pattern, find, find)
        return mask_batch(batch, masker, masker, offsets)
