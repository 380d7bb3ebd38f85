"""Running a pipeline on one of Beam's runners."""

from .choosing import choose_runner
from .options import redact
from .runner import Graph, Runner

__all__ = ["Graph", "Runner", "choose_runner", "redact"]
