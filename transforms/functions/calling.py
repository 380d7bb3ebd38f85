"""Loading a user's function from its captured code, and checking what it returns. This runs in a child process."""

import ast
import glob
import os
import pickle
import re
import site
import sys
from collections.abc import Callable
from functools import cache
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import ModuleType
from typing import Any

Files = tuple[tuple[str, bytes], ...]

_READING_EVENTS = {"open", "os.listdir", "os.scandir", "sqlite3.connect"}
_PACKAGES = tuple(
    folder for folder in (*site.getsitepackages(), site.getusersitepackages()) if folder.endswith("-packages")
)
_NO_DATA = (*_PACKAGES, os.path.dirname(os.__file__), "/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib")
_FILE_NAME = re.compile(r"[-\w./\\: ]{0,200}\w\.[A-Za-z]\w{0,11}")
_CAPTURED = "__malmoi_captured__"


def load(main: str, files: Files, folder: str, name: str, gives_tokens: bool) -> Callable[[str | None], Any]:
    """The function, made to give a tuple of the reason wherever it fails. Given None, it lists what it has read."""
    watcher = _Watcher(_named_files(files, folder))
    importer = _Importer(main, dict(files), folder)
    sys.meta_path.insert(0, importer)
    if os.path.isdir(folder):
        sys.path.append(folder)
    function = pickle.loads(dict(files)[main]) if main.endswith(".pickle") else attrgetter(name)(importer.run_main())
    if not callable(function):
        raise TypeError(f"{name} is not a function")
    check = _as_tokens if gives_tokens else _as_text

    def guarded(text: str | None) -> Any:
        if text is None:
            return watcher.paths()
        try:
            return check(function(text))
        except (Exception, SystemExit) as error:
            if isinstance(error, MemoryError):  # no fault of the record's
                raise
            return (f"raised {type(error).__name__}: {error}"[:500].encode(errors="backslashreplace").decode(),)

    return guarded


def _as_text(result: object) -> Any:
    if isinstance(result, str):
        return result.encode().decode()  # refuses half of a surrogate pair, and drops any subclass
    return None if result is None else (f"returned {type(result).__name__}, and not a string or None",)


def _as_tokens(result: Any) -> Any:
    if isinstance(result, str | bytes) or not hasattr(result, "__iter__"):
        return (f"returned {type(result).__name__}, and not a list of strings",)
    tokens = list(result)
    if strays := [token for token in tokens if not isinstance(token, str)]:
        return (f"returned a list with {type(strays[0]).__name__} in it, and not only strings",)
    return [token.encode() for token in tokens if token]


def _named_files(files: Files, folder: str) -> set[str]:
    """The paths that the code's strings may name. Python sees neither native code open one, nor a test for one."""
    nodes = (node for name, data in files if name.endswith(".py") for node in ast.walk(ast.parse(data, name)))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return {
        os.path.abspath(os.path.join(base, text))
        for text in filter(_FILE_NAME.fullmatch, texts)
        for base in ("", folder)
    }


class _Watcher:
    """Notes the files and folders on which the results may depend: all that Python is asked to read from here on."""

    def __init__(self, named: set[str]) -> None:
        self._read = named
        self._written: set[str] = set()
        self._modules = set(sys.modules)
        self._is_listing = False
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _READING_EVENTS or self._is_listing or not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        if not sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):  # modules are listed apart
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
            (self._written if writes else self._read).add(os.path.abspath(os.fsdecode(arguments[0])))

    def paths(self) -> list[str]:
        """With the imported modules' files. An installed package is stood for by the file that has its version."""
        self._is_listing = True
        paths = {path for path in self._read - self._written if not path.startswith(_NO_DATA)}
        for name in set(sys.modules) - self._modules:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            if file.startswith(_PACKAGES) and "." not in name:
                paths.update(_metadata_files(name))
            elif os.path.isabs(file) and not file.startswith(_NO_DATA) and not vars(sys.modules[name]).get(_CAPTURED):
                paths.add(file)
        self._is_listing = False
        return sorted(paths)


@cache
def _metadata_files(package: str) -> list[str]:
    patterns = (os.path.join(glob.escape(folder), f"{package}-*.dist-info", "METADATA") for folder in _PACKAGES)
    return [path for pattern in patterns for path in glob.glob(pattern)]


class _Importer:
    """Imports the captured modules from their source, and never from files that may have changed since."""

    def __init__(self, main: str, files: dict[str, bytes], folder: str) -> None:
        self._main, self._files, self._folder = main, files, folder

    def run_main(self) -> ModuleType:
        """Under a name of its own, as a file called `tokenize.py` must not take the place of Python's."""
        package = self._main.removesuffix(".py").rpartition(".")[0]
        module = sys.modules["malmoi_function"] = ModuleType("malmoi_function")
        module.__package__ = package
        self._run(module, self._main)
        return module

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        is_captured = f"{name}.py" in self._files and f"{name}.py" != self._main
        return ModuleSpec(name, self) if is_captured else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        self._run(module, f"{module.__name__}.py")

    def _run(self, module: ModuleType, file: str) -> None:
        module.__file__ = os.path.join(self._folder, file)
        setattr(module, _CAPTURED, True)
        exec(compile(self._files[file], module.__file__, "exec"), vars(module))
