"""A pretrained tokenizer's files: resolving a source into them once, and reading those that are stored."""

import hashlib
import os
import posixpath
import re
import tempfile
import zipfile
from codecs import BOM_UTF8
from contextlib import suppress
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

from .... import storage
from ....errors import UserError
from ...huggingface import CONFIG_JSON, TOKENIZER_JSON, VOCAB_TXT

CHAT_TEMPLATE, TOOLS_TEMPLATE = "chat_template.jinja", "additional_chat_templates/tool_use.jinja"
"""A few models have a second template, for conversations with tools."""

_VOCABULARIES = (
    *(TOKENIZER_JSON, VOCAB_TXT, "vocab.json", "tekken.json"),
    *("tokenizer.model", "spiece.model", "spm.model", "sentencepiece.model", "sentencepiece.bpe.model"),
)
_BESIDE_A_VOCABULARY = (
    *(CONFIG_JSON, "special_tokens_map.json", "added_tokens.json", "merges.txt"),
    *(CHAT_TEMPLATE, TOOLS_TEMPLATE, "config.json", "generation_config.json"),
)
_HUB_NAME = re.compile(r"\w[-\w.]*(/\w[-\w.]*)?(@[-\w./]+)?")
_HUB_SECONDS = 10


def is_hub_name(source: str, base: str = ".") -> bool:
    """Whether `source` names a model on the hub, rather than a file or folder below `base`."""
    path = storage.absolute(source, base)
    if not _HUB_NAME.fullmatch(source) or source.endswith((".json", ".txt")):
        return False
    if storage.is_remote(path):  # beside a config at a URL; a config loads with no connection
        return True
    return not any(map(storage.exists, (path, *(storage.join(path, name) for name in _VOCABULARIES))))


def is_wordpiece(files: dict[str, bytes]) -> bool:
    """Whether these are the files of a WordPiece tokenizer. A search is far quicker than loading them."""
    found = re.search(rb'"model":\s*\{\s*"type":\s*"(\w+)"', files.get(TOKENIZER_JSON, b""))
    return bool(found and found[1] == b"WordPiece")


def read_stored(folder: str) -> dict[str, bytes]:
    """The tokenizer's files in a version, or in a run's work folder."""
    return _read_present(folder, (TOKENIZER_JSON, CONFIG_JSON, CHAT_TEMPLATE, TOOLS_TEMPLATE))


def resolve(source: str, revision: str | None, languages: dict[str, str]) -> dict[str, bytes]:
    """The files of the tokenizer that `AutoTokenizer` makes of a source. They are cached by the source's content."""
    if is_hub_name(source):
        name, _, suffix = source.partition("@")
        commit, is_offline = _find_commit(name, revision := revision or suffix or None)
        options = {"revision": commit or revision, "local_files_only": is_offline}
        request = {"source": name, "options": options, "languages": languages}
        # Offline, transformers passes over any file that was never downloaded, so that result is not kept.
        return _cached(source, request, commit and (name, commit, languages), keeps=not is_offline)

    files = _read_source(source)
    with tempfile.TemporaryDirectory() as folder:  # a copy holds none of the source's code, and is local
        for name, data in files.items():
            storage.write(storage.join(folder, name), data)
        request = {"source": folder, "options": {}, "languages": languages}
        return _cached(source, request, ({name: _hash(data) for name, data in files.items()}, languages))


def _read_source(source: str) -> dict[str, bytes]:
    """The files of a folder's tokenizer; or one file, with the configs that lie beside it."""
    path = storage.absolute(source)
    if storage.exists(path):
        name = TOKENIZER_JSON if path.lower().endswith(".json") else VOCAB_TXT
        files = _read_present(posixpath.dirname(path), _BESIDE_A_VOCABULARY) | {name: storage.read(path)}
    else:
        files = _read_present(path, (*_VOCABULARIES, *_BESIDE_A_VOCABULARY))
    if files.keys().isdisjoint([*_VOCABULARIES, CONFIG_JSON]):
        raise UserError(
            f"tokenizer.source: found no {TOKENIZER_JSON} or {VOCAB_TXT} in {source}; check the path, or save the "
            "tokenizer with transformers' save_pretrained and name that folder"
        )
    return {name: data.removeprefix(BOM_UTF8) for name, data in files.items()}


def _read_present(folder: str, names: tuple[str, ...]) -> dict[str, bytes]:
    paths = {name: storage.join(folder, name) for name in names}
    return {name: storage.read(path) for name, path in paths.items() if storage.exists(path)}


def _find_commit(name: str, revision: str | None) -> tuple[str | None, bool]:
    """The commit that a hub model is at, if that can be told, and whether the hub is offline or out of reach."""
    from huggingface_hub import model_info, resolve_revision
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionResolutionError

    try:
        return model_info(name, revision=revision, timeout=_HUB_SECONDS).sha, False
    except (HfHubHTTPError, HFValidationError):  # loading it will tell why
        return None, False
    except Exception:  # the client raises the errors of its HTTP library
        with suppress(RevisionResolutionError):
            return resolve_revision(name, revision=revision, local_files_only=True).resolved, True
        return None, True


def _cached(source: str, request: dict[str, Any], content: object, keeps: bool = True) -> dict[str, bytes]:
    """Ask transformers, unless the hub's cache folder has its answer for this `content`. Without one, always ask."""
    from huggingface_hub import constants

    from ....processes.pool import Program
    from . import auto_tokenizer

    deciding = content, version("transformers"), version("tokenizers"), Path(auto_tokenizer.__file__).read_text("utf-8")
    path = os.path.join(constants.HF_ASSETS_CACHE, "malmoi", f"{_hash(repr(deciding).encode())[:32]}.zip")
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}

    files: dict[str, bytes] | str = Program("transformers", auto_tokenizer.__file__, ()).call_once(request)
    if isinstance(files, str):
        raise UserError(f"tokenizer.source: {source} {files}")
    if content and keeps:
        with suppress(OSError):  # the home folder of a nightly job may be read-only
            storage.write(path, _zipped(files))
    return files


def _zipped(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(stream := BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
