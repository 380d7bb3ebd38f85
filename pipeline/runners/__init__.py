"""Running a pipeline on one of Beam's runners."""

from .options import redact
from .runner import Graph, Runner

__all__ = ["Graph", "Runner", "redact"]
