"""The versions of the libraries that can change a result."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from unicodedata import unidata_version


def library_versions(names: Iterable[str]) -> dict[str, str]:
    return {name: _version(name) for name in names}


@cache
def _version(name: str) -> str:
    try:
        return unidata_version if name == "unicode" else version(name)
    except PackageNotFoundError:
        return "(not installed)"
