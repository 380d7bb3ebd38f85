"""Capturing a function's code, so that workers and the encoder need no file of the user's."""

import ast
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
from typing import Any

from .. import storage
from ..errors import UserError

MAX_CODE_BYTES = 1 << 20
_pickling = threading.Lock()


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
    files, waiting = {}, [main]
    while waiting:
        if (name := waiting.pop()) not in files and storage.exists(each := storage.join(folder, name)):
            files[name] = storage.read(each)
            waiting += [f"{module}.py" for module in _imported_modules(files[name], each)]
    return _code(main, files, b"".join(files[name] for name in sorted(files)), folder)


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
    elif not spec.parent:
        return capture_file(spec.origin or "")
    else:
        source = storage.read(spec.origin or "")
    main = f"{name}.__init__.py" if spec.submodule_search_locations else f"{name}.py"
    return _code(main, {main: source}, source)


def capture_callable(function: Callable[..., Any]) -> tuple[Code, str]:
    """A callable with the values and functions that it uses, and its name. Its source is kept beside it, to read."""
    import cloudpickle

    class Repeatable(cloudpickle.Pickler):
        """Leaves out what differs each time that one script or notebook runs. What it writes is only hashed."""

        def persistent_id(self, value: Any) -> Any:
            if isinstance(value, CodeType):
                return value.replace(co_filename="", co_firstlineno=1)
            is_plain_set = type(value) in (set, frozenset) and all(type(each) in (str, int) for each in value)
            return (type(value).__name__, *sorted(map(repr, value))) if is_plain_set else None

    inner = getattr(function, "func", function)  # of a partial
    name = next(each for each in (getattr(inner, "__name__", ""), "function") if each.isidentifier())
    hashed, source = io.BytesIO(), b""
    try:
        with _by_value(inspect.getmodule(inner)):
            pickled = cloudpickle.dumps(function)
            Repeatable(hashed).dump(function)
    except Exception as error:
        raise UserError(
            f"the function {name} cannot be sent to workers ({error}); put it in a file that makes such objects as it "
            f"is imported, and name it as file.py:{name}"
        ) from None
    with suppress(OSError, TypeError):
        source = inspect.getsource(inner).encode()
    files = {f"{name}.pickle": pickled} | ({f"{name}.txt": source} if source else {})
    return _code(f"{name}.pickle", files, hashed.getvalue() + source), name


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


@contextmanager
def _by_value(module: ModuleType | None) -> Iterator[None]:
    """Makes the code of a user's module, and of those beside it, part of a pickle, and not only its names."""
    import cloudpickle

    def folder_of(each: object) -> str:
        return os.path.dirname(getattr(each, "__dict__", {}).get("__file__") or "")

    folder = folder_of(module) or (os.getcwd() if module and module.__name__ == "__main__" else "")
    installed = (os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages())
    is_users = folder and not folder.startswith(installed)
    with _pickling, ExitStack() as stack:
        for name, each in list(sys.modules.items()) if is_users else ():
            is_own = folder_of(each) == folder and each.__name__ == name
            if is_own and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(each)
                stack.callback(cloudpickle.unregister_pickle_by_value, each)
        yield
