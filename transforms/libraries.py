"""The installed libraries: their versions, which can change a result, and the extras."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from unicodedata import unidata_version

from .errors import UserError


def library_versions(names: Iterable[str]) -> dict[str, str]:
    return {name: _version(name) for name in names}


@cache
def _version(name: str) -> str:
    try:
        return unidata_version if name == "unicode" else version(name)
    except PackageNotFoundError:
        return "(not installed)"


def require_extra(need: str, extra: str, module: str) -> None:
    """Refuse to go on without a module that only an extra installs."""
    if not find_spec(module):
        raise UserError(f"{need} needs the extra `{extra}`; in malmoi's folder, run: pip install '.[{extra}]'")
