"""The exceptions that are reported to users without a traceback."""

from statevar.reasons import REASON_NOTES, Reason


class StatevarError(Exception):
    """Invalid input or a missing stage. The message names the file, flag or command to fix."""


class InsufficientDataError(StatevarError):
    """Readable input that a stage cannot analyze. `run` reports it as `undetermined`."""

    def __init__(self, reason: Reason, measurement: str) -> None:
        """`measurement` is a sentence with the measured value and its limit."""
        super().__init__(reason, measurement)  # `args` must rebuild it when it is unpickled
        self.reason, self.measurement = reason, measurement

    def __str__(self) -> str:
        return f"{REASON_NOTES[self.reason]} {self.measurement}"


class InvalidArgumentError(StatevarError):
    """An option value that is invalid for every input. The command line exits with status 2."""
