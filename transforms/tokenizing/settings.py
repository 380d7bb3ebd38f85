"""The `tokenizer` section."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_serializer, model_validator

from ..settings import Integer, Names, Settings

Kind = Literal["word", "morph", "syllable", "jaso", "wordpiece", "pretrained"]
Analyzer = Literal["mecab", "okt", "komoran", "kkma", "hannanum"]

KEYS_OF_KIND: dict[str, tuple[str, ...]] = {
    "word": (),
    "morph": ("analyzer", "pos_tags", "keep_pos"),
    "syllable": (),
    "jaso": ("latin_filter",),
    "wordpiece": (
        *("limit_alphabet", "wordpieces_prefix", "special_tokens", "morphemes", "analyzer"),
        *("lowercase", "strip_accents", "handle_chinese_chars", "clean_text"),
    ),
    "pretrained": ("source", "revision"),
}


class TokenizerSettings(Settings):
    """Which tokenizer, and the settings of that kind."""

    kind: Kind = "word"
    analyzer: Analyzer = "mecab"
    pos_tags: bool = False
    keep_pos: Names = ()
    latin_filter: bool = False
    source: str | None = None
    revision: str | None = None
    limit_alphabet: Annotated[Integer, Field(ge=1)] | None = None
    wordpieces_prefix: Annotated[str, Field(pattern=r"^\S+$")] = "##"
    special_tokens: Names = ()
    lowercase: bool = False
    strip_accents: bool = False
    handle_chinese_chars: bool = True
    clean_text: bool = True
    morphemes: bool = False

    @property
    def is_subword(self) -> bool:
        return self.kind in ("wordpiece", "pretrained")

    @property
    def uses_analyzer(self) -> bool:
        return self.kind == "morph" or self.morphemes

    @model_validator(mode="after")
    def _refuse_keys_of_other_kinds(self) -> Self:
        for key in sorted(self.model_fields_set.difference(["kind"], KEYS_OF_KIND[self.kind])):
            if getattr(self, key) or self.changed([key]):
                owners = " or ".join(kind for kind, keys in KEYS_OF_KIND.items() if key in keys)
                raise ValueError(f"{key} belongs to kind {owners}, and {self.kind} would ignore it; remove it")
        if self.changed(["analyzer"]) and not self.uses_analyzer:
            raise ValueError("analyzer is used by wordpiece only with morphemes: true")
        if self.kind == "pretrained" and not self.source:
            raise ValueError("kind pretrained needs source: a hub name, tokenizer.json, vocab.txt or folder")
        return self

    @model_serializer(mode="wrap")
    def _only_keys_of_kind(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in ("kind", *KEYS_OF_KIND[self.kind])}
