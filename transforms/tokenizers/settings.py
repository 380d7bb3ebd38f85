"""The `tokenizer` section."""

from typing import Annotated, Any, Self

from pydantic import model_serializer, model_validator

from ..functions.function import Function, with_functions
from ..settings import Settings, as_bases, one_of
from .kind import TokenizerKind
from .registry import TOKENIZER_KINDS


class _Choice(Settings):
    kind: Annotated[str, one_of(TOKENIZER_KINDS)] = next(iter(TOKENIZER_KINDS))


class TokenizerSettings(*as_bases(kind.settings for kind in TOKENIZER_KINDS.values()), _Choice):  # type: ignore[misc]
    """Which kind of tokenizer to use, and its settings. Each kind declares its own keys."""

    def __hash__(self) -> int:
        return hash(self.kind)  # some keys hold mappings, which have no hash

    @property
    def entry(self) -> TokenizerKind[Any]:
        """The chosen kind's entry in the table."""
        return TOKENIZER_KINDS[self.kind]

    @property
    def is_subword(self) -> bool:
        return self.entry.is_subword

    def with_files_loaded(self) -> Self:
        """The settings with each small file's content in place of its name."""
        return with_functions(self.updated(**self.entry.load(self)), Function.loaded)

    def without_location(self) -> dict[str, Any]:
        """The keys that decide the tokens, as JSON."""
        return self.model_dump(mode="json", exclude=set(self.entry.location_keys))

    @model_validator(mode="after")
    def _refuse_keys_of_other_kinds(self) -> Self:
        for key in sorted(self.model_fields_set.difference(["kind"], self.entry.settings.model_fields)):
            if getattr(self, key) or self.changed([key]):
                owners = " or ".join(
                    name for name, kind in TOKENIZER_KINDS.items() if key in kind.settings.model_fields
                )
                raise ValueError(f"{key} belongs to kind {owners}, and {self.kind} would ignore it; remove it")
        self.entry.check(self)
        return self

    @model_serializer(mode="wrap")
    def _only_keys_of_kind(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key in ("kind", *self.entry.settings.model_fields)}
