"""Child processes for the work that cannot share one with Beam's threads: analyzers, and users' functions."""

from .pool import Program, close_processes

__all__ = ["Program", "close_processes"]
