"""Capturing a function's code, so that workers and the encoder need no file of the user's."""

import ast
import dis
import functools
import hashlib
import importlib.util
import inspect
import io
import os
import posixpath
import site
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from .. import storage
from ..errors import UserError

MAX_CODE_BYTES = 1 << 20
_CACHED = type(functools.cache(id))
_registering = threading.Lock()


@dataclass(frozen=True)
class Code:
    """Some files, of which `main` is Python source or a pickled callable. They came from `folder`."""

    main: str
    files: tuple[tuple[str, bytes], ...]
    digest: str = ""
    folder: str = ""


def capture_file(path: str) -> Code:
    """A Python file, and the modules beside it that it imports."""
    folder, main = posixpath.split(storage.absolute(path))
    if not storage.exists(storage.join(folder, main)):
        raise UserError(f"{path} is no file; check the function's name, which is file.py:name or module:name")
    files = _with_neighbours(folder, [main])
    return _code(main, files, b"".join(files[name] for name in sorted(files)), folder)


def _with_neighbours(folder: str, names: list[str]) -> dict[str, bytes]:
    """Those of these files that the folder has, and all in it that they import."""
    files, waiting = {}, list(names)
    while waiting:
        if (name := waiting.pop()) not in files and storage.exists(path := storage.join(folder, name)):
            files[name] = storage.read(path)
            waiting += [f"{module}.py" for module in _imported_modules(files[name], path)]
    return files


def capture_module(name: str) -> Code:
    """A module's own source. The rest of its package, and a compiled module, are imported where it runs."""
    try:
        spec = importlib.util.find_spec(name)
    except Exception as error:  # finding a module runs the packages around it
        raise UserError(f"the module {name} cannot be imported: {error!r}") from None
    if not spec:
        raise UserError(f"no module {name} is installed; a function in a file is named as in {name}.py:function")
    if not (spec.origin or "").endswith(".py"):
        source = f"from {name} import *\n".encode()
    elif not spec.parent and not is_installed(spec.origin or ""):
        return capture_file(spec.origin or "")
    else:
        source = storage.read(spec.origin or "")
    main = f"{name}.__init__.py" if spec.submodule_search_locations else f"{name}.py"
    return _code(main, {main: source}, source)


def capture_callable(function: Callable[..., Any]) -> tuple[Code, str]:
    """A callable with the values and functions that it uses, and its name. Its source is kept beside it, to read."""
    inner = inspect.unwrap(getattr(function, "func", function))  # of a partial
    name = next(each for each in (getattr(inner, "__name__", "").strip("<>"), "function") if each.isidentifier())
    try:
        pickled = pickle_function(function, inspect.getmodule(inner))
    except Exception as error:
        raise UserError(
            f"the function {name} cannot be sent to workers ({error}); put it in a file that makes such objects as it "
            f"is imported, and name it as file.py:{name}"
        ) from None
    files = _with_neighbours(pickled.folder, [f"{module}.py" for module in pickled.imports]) if pickled.folder else {}
    with suppress(OSError, TypeError):
        files[f"{name}.txt"] = inspect.getsource(inner).encode()
    hashed = pickled.repeatable + b"".join(files[each] for each in sorted(files))
    return _code(f"{name}.pickle", files | {f"{name}.pickle": pickled.data}, hashed, pickled.folder), name


def _code(main: str, files: dict[str, bytes], hashed: bytes, folder: str = "") -> Code:
    if (size := sum(map(len, files.values()))) > MAX_CODE_BYTES:
        raise UserError(
            f"{main} and what it uses have {size:,} bytes, and the limit is {MAX_CODE_BYTES:,}; "
            "let the function read large data from a file"
        )
    return Code(main, tuple(sorted(files.items())), hashlib.sha256(hashed).hexdigest()[:16], folder)


def _imported_modules(source: bytes, path: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not valid Python: {error}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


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
