"""Failures that get one message and no traceback. Each kind has an exit status, and a `code` for scripts."""


class MalmoiError(Exception):
    """The run failed."""

    exit_status = 1
    code = "failed"


class UserError(MalmoiError):
    """The config, the usage or the input is wrong. The message names the cause, and how to go on."""

    exit_status = 2
    code = "bad_config"


class NoInputError(UserError):
    """A path names no file, or the input has no record. It may only be late."""

    code = "no_input"


class InputChangedError(MalmoiError):
    """An input file was still being written."""

    code = "input_changed"


class GateError(MalmoiError):
    """Quality gates failed. `report` is the path of the page that shows why, once the job has written it."""

    exit_status = 3
    code = "gate"
    gates: tuple[str, ...] = ()
    report: str | None = None


class LostWorkError(MalmoiError):
    """The workers' results do not add up, so the runner lost or repeated some work."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the runner lost work: {what}. Nothing was published; run again.")
