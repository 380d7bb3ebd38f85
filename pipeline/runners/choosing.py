"""Choosing the runner that a config names."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from malmoi.transforms import storage
from malmoi.transforms.storage.stores import check_installed

from .dask import Dask
from .dataflow import Dataflow
from .job_server import JobServerRunner
from .local import Local
from .runner import Runner

_log = logging.getLogger(__name__)
_RUNNERS: dict[str, type[Runner]] = {
    **dict.fromkeys(("direct", "fnapi", "switchingdirect", "bundlebaseddirect"), Local),
    **dict.fromkeys(("flink", "spark", "prism"), JobServerRunner),
    "dask": Dask,
    "dataflow": Dataflow,
}


def choose_runner(options: Mapping[str, Any], workers: int | None, paths: Iterable[str]) -> Runner:
    """The runner for a config's `runner` section. `paths` are those that the workers will open."""
    name, paths = str(options.get("runner") or "DirectRunner"), list(paths)
    for path in paths:
        check_installed(path)
    runner = _RUNNERS.get(name.rpartition(".")[2].lower().removesuffix("runner"), Runner)(name, options, workers)
    is_remote = not runner.is_local and runner.options.get("environment_type") != "LOOPBACK"
    if is_remote and (local := [path for path in paths if not storage.is_remote(path)]):
        _log.warning("%s is a local path; the workers of %s must all see it under that name", local[0], name)
    return runner
