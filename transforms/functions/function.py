"""A user's function as the value of a setting."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic_core import core_schema

from ..errors import UserError
from ..processes.pool import Program
from ..settings import CODE_FOLDER, Settings
from . import calling
from .capturing import Code, capture_callable, capture_file, capture_module
from .read_files import forget_if_changed, note_files, noted_files

_REFERENCE = re.compile(r"(.+\.(py|pickle)|\w+(\.\w+)*):\w+(\.\w+)*")


class Function:
    """`source` is a file or a module. Once the `code` is loaded, it is the file's place in a version, with a hash.

    This is no dataclass, as pydantic would take one apart in `model_dump`.
    """

    def __init__(self, source: str, name: str, code: Code | None = None) -> None:
        self.source, self.name, self.code = source, name, code

    def __repr__(self) -> str:
        return f"{self.source}:{self.name}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    @classmethod
    def of(cls, given: Any) -> "Function":
        if isinstance(given, Function):
            return given
        if callable(given):
            return cls._holding(*capture_callable(given))
        if not isinstance(given, str) or not _REFERENCE.fullmatch(given):
            raise ValueError("expected file.py:name or module:name")
        source, _, name = given.rpartition(":")
        return cls(source, name)

    @classmethod
    def _holding(cls, code: Code, name: str) -> "Function":
        return cls(f"{CODE_FOLDER}/{code.digest}/{code.main}", name, code)

    def loaded(self) -> "Function":
        """The function with its code, which is read but not run."""
        if self.code:
            return self
        capture = capture_file if self.source.endswith(".py") else capture_module
        return self._holding(capture(self.source), self.name)

    @property
    def files(self) -> dict[str, bytes]:
        """The code's files, by their paths in a version."""
        return {f"{self._folder}{name}": data for name, data in self.code.files} if self.code else {}

    def from_stored(self, files: Mapping[str, bytes]) -> "Function":
        """The function with the code that a version's `files` hold."""
        own = [(path.removeprefix(self._folder), data) for path, data in files.items() if path.startswith(self._folder)]
        return Function(self.source, self.name, Code(self.source.removeprefix(self._folder), tuple(own)))

    def call(self, texts: list[str], gives_tokens: bool = False) -> tuple[list[Any], dict[int, str]]:
        """The result for each text; and by their index, why some have none."""
        program = self._program(gives_tokens)
        if forget_if_changed(program):
            program.close()
        *results, paths = program.map([*texts, None]) if texts else [[]]
        note_files(program, paths)
        failures = {
            row: f"the function {self.name} {each[0]}" for row, each in enumerate(results) if type(each) is tuple
        }
        return results, failures

    def _program(self, gives_tokens: bool) -> Program:
        if not (code := self.code):
            raise UserError(f"the code of {self} is not loaded")
        arguments = code.main, code.files, code.folder, self.name, gives_tokens
        return Program(f"function {code.main}:{self.name}", calling.__file__, arguments)

    @property
    def _folder(self) -> str:
        return self.source[: self.source.rfind("/") + 1]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.of, serialization=core_schema.to_string_ser_schema())


def files_read(functions: Iterable[Function]) -> dict[str, str]:
    """The hash of each file that these functions have read in this process's children, by its path."""
    programs = (function._program(gives_tokens) for function in functions for gives_tokens in (False, True))
    return {path: digest for program in programs for path, digest in noted_files(program).items()}


def working_folders(functions: Iterable[Function]) -> list[str]:
    """The folders in which these functions look for their files. In a copy of the project they would read others."""
    folders = [function.code.folder for function in functions if function.code]
    return [os.getcwd(), *folders] if folders else []


def functions_of(value: object) -> list[Function]:
    """The functions anywhere in some settings."""
    if isinstance(value, Settings):
        value = tuple(getattr(value, key) for key in type(value).model_fields)
    if isinstance(value, tuple):
        return [function for each in value for function in functions_of(each)]
    return [value] if isinstance(value, Function) else []


def with_stored_code(value: Any, files: Mapping[str, bytes]) -> Any:
    """Some settings, in which each function has the code that a version's `files` hold."""
    if isinstance(value, Settings):
        keys = type(value).model_fields
        return value.model_copy(update={key: with_stored_code(getattr(value, key), files) for key in keys})
    if isinstance(value, tuple):
        return tuple(with_stored_code(each, files) for each in value)
    return value.from_stored(files) if isinstance(value, Function) else value
