"""Listing a config's input, clear of any output."""

import posixpath

from malmoi.transforms import storage
from malmoi.transforms.sources import InputFile

from ..config import Config
from .folder import Versions, scratch_folder


def list_input(config: Config) -> list[InputFile]:
    """The input files, without the output of this job or its neighbours, which may lie in the input's folder."""
    own = [Versions.of(config).root, scratch_folder(config.output.path), str(config.cache)]
    work = storage.join(scratch_folder(config.output.path, "work"), "")
    if (paths := config.input.files.values()) and all(path.startswith(work) for each in paths for path in each):
        return config.input.source.list_parts(config.input)  # data from memory
    if not storage.is_remote(config.output.path):
        latests = storage.match(storage.join(storage.escape(config.output.path), "*", "LATEST"))
        own += [posixpath.dirname(file.path) for file in latests]
    return config.input.source.list_parts(config.input, excluded=tuple(own))
