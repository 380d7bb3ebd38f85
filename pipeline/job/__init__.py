"""The job that builds a version. `run` lists its stages, and each has a module here."""

from .dry_run import dry_run
from .job import Progress
from .stages import run

__all__ = ["Progress", "dry_run", "run"]
