"""Failures that get one message and no traceback."""


class MalmoiError(Exception):
    """The run failed."""

    exit_status = 1


class UserError(MalmoiError):
    """The config, the usage or the input is wrong. The message names the cause, and how to go on."""

    exit_status = 2


class GateError(MalmoiError):
    """A quality gate failed. `report` is the path of the page that shows why, once the job has written it."""

    exit_status = 3
    report: str | None = None


class LostWorkError(MalmoiError):
    """The workers' results do not add up, so the runner lost or repeated some work."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the runner lost work: {what}. Nothing was published; run again.")
