"""The runner on this machine."""

import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from apache_beam.options.pipeline_options import PipelineOptions

from malmoi.transforms.beam import internals
from malmoi.transforms.errors import UserError

from .runner import Runner


class Local(Runner):
    """Runs each worker as a thread in memory.

    Beam's multi_threading mode has a flush timer that races with the writers and loses elements. Its multi_processing
    mode starts its workers anew for each pipeline, and is slower on every job.
    """

    is_local = knows_all_options = True

    def set_up(self, workers: int | None) -> None:
        for name, value in self.options.items():
            if value is not None and re.match("direct_running_mode|gcs_", name):
                raise UserError(f"runner: {name} would have no effect on a local run; remove it")
        asked = str(workers or self.options.get("direct_num_workers", 0))
        if not asked.isdecimal():
            raise UserError(f"the number of workers must be a whole number, not {asked}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.options["direct_num_workers"] = int(asked) or cores or 1

    def check_options(self) -> None:
        if set(self.options) != {"direct_num_workers"}:  # the usual run is spared the building of a parser
            self.refuse_unknown_options()

    def beam_runner(self) -> Any:
        return internals.local_runner()

    def session(self, libraries: Iterable[str] = ()) -> AbstractContextManager[None]:
        return internals.quick_stage_ends()

    def parse_options(self, **more: Any) -> PipelineOptions:
        options = super().parse_options(**more)
        internals.cache_views(options)
        return options
