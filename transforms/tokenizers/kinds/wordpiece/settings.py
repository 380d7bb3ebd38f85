"""WordPiece's keys of the `tokenizer` section."""

from typing import Annotated

from pydantic import Field

from ....settings import Integer, IsVerbatim
from ..trained import TrainedSettings
from .bert import BertRules


class WordPieceSettings(TrainedSettings):
    limit_alphabet: Annotated[Integer, Field(ge=1)] | None = None
    wordpieces_prefix: Annotated[str, Field(pattern=r"^\S+$"), IsVerbatim()] = "##"
    lowercase: bool = False
    strip_accents: bool = False
    handle_chinese_chars: bool = True
    clean_text: bool = True

    @property
    def bert_rules(self) -> BertRules:
        return BertRules(self.clean_text, self.handle_chinese_chars, self.strip_accents, self.lowercase)
