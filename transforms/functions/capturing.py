"""Capturing a function's code, so that workers and the encoder need no file of the user's."""

import ast
import hashlib
import importlib.util
import inspect
import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .. import storage
from ..errors import UserError
from .pickling import is_installed, pickle_function

MAX_CODE_BYTES = 1 << 20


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
