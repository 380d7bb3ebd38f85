"""Pickling a callable together with the user's own code that it uses, and not only that code's names."""

import dis
import functools
import io
import os
import site
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

_CACHED = type(functools.cache(id))
_registering = threading.Lock()


class Pickled(NamedTuple):
    data: bytes
    repeatable: bytes
    """To be hashed: the same without what differs each time that one script or notebook runs."""
    imports: set[str]
    """The modules that its code imports as it runs."""
    folder: str
    """Where the user's modules lie; empty for a function of an installed package."""


def pickle_function(function: Callable[..., Any], module: ModuleType | None) -> Pickled:
    folder = _folder_of(module) or (os.getcwd() if module and module.__name__ == "__main__" else "")
    if is_installed(folder):
        folder = ""
    data, repeatable = io.BytesIO(), io.BytesIO()
    with _by_value(folder):
        _Pickler(data).dump(function)
        (pickler := _RepeatablePickler(repeatable)).dump(function)
    return Pickled(data.getvalue(), repeatable.getvalue(), pickler.imports, folder)


def is_installed(path: str) -> bool:
    """Whether a path is of Python itself or of an installed package, and so not the user's own."""
    return path.startswith((os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A function under `functools.cache` would be pickled by its name alone."""
        own_modules = ("__main__", *cloudpickle.list_registry_pickle_by_value())
        if isinstance(value, _CACHED) and value.__module__ in own_modules:
            is_bounded = value.cache_parameters()["maxsize"] is not None
            return functools.lru_cache if is_bounded else functools.cache, (value.__wrapped__,)
        return super().reducer_override(value)


class _RepeatablePickler(_Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.imports: set[str] = set()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.imports.update(each.argval for each in dis.get_instructions(value) if each.opname == "IMPORT_NAME")
            return value.replace(co_filename="", co_firstlineno=1)
        is_plain_set = type(value) in (set, frozenset) and all(type(each) in (str, int) for each in value)
        return (type(value).__name__, *sorted(map(repr, value))) if is_plain_set else None


def _folder_of(module: object) -> str:
    return os.path.dirname(getattr(module, "__dict__", {}).get("__file__") or "")


@contextmanager
def _by_value(folder: str) -> Iterator[None]:
    """Makes the code of the modules in this folder part of a pickle."""
    with _registering, ExitStack() as stack:
        for name, module in list(sys.modules.items()) if folder else ():
            is_own = _folder_of(module) == folder and module.__name__ == name
            if is_own and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield
