"""The options that the command line and the Python API share, and their validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from statevar.errors import InvalidArgumentError
from statevar.variants import Variant

DEFAULT_CLIP_COUNT, DEFAULT_CLIP_LENGTH = 300, 100  # of a simulation
_RANGES = {"size": (16, 256), "clips": (1, math.inf), "frames": (4, math.inf)}


def check_positive(**options: float | None) -> None:
    """Raise InvalidArgumentError unless each option is None, or positive and finite."""
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            flag = f"--{name.replace('_', '-')}"
            raise InvalidArgumentError(f"{flag} must be a positive number, not {value}.")


def check_beta(variant: Variant, beta: float | None) -> None:
    """Raise InvalidArgumentError unless `beta` is None, or positive and `variant` uses it."""
    check_positive(beta=beta)
    if beta is not None and not variant.is_variational:
        raise InvalidArgumentError(f"--beta does not apply: {variant} has no KL term.")


def _is_box(box: Sequence[int]) -> bool:
    values = list(box) if hasattr(box, "__len__") else []
    is_integral = len(values) == 4 and all(isinstance(value, Integral) for value in values)
    return is_integral and min(values) >= 0 and min(values[2:]) > 0


@dataclass(frozen=True, kw_only=True)
class TimingOptions:
    """The frame rate of the inputs, and the time range to read from each."""

    fps: float | None = None
    start: float | None = None  # seconds, or frames if there is no frame rate
    end: float | None = None

    def __post_init__(self) -> None:
        check_positive(fps=self.fps, start=self.start or None, end=self.end)
        if self.end is not None and self.end <= (self.start or 0):
            raise InvalidArgumentError(f"--end {self.end:g} must come after --start {self.start}.")


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(TimingOptions):
    """The options of `prepare`. Each field is the flag of that name, and a key of `settings`."""

    inputs: Sequence[Path] = ()
    system: str | None = None
    size: int = 64
    crop: tuple[int, int, int, int] | None = None
    ignore: Sequence[tuple[int, int, int, int]] = ()
    clips: int | None = None
    frames: int | None = None

    def __post_init__(self) -> None:
        if bool(self.inputs) == (self.system is not None):
            raise InvalidArgumentError("Give either footage (INPUT) or --system NAME.")
        for name in (
            ("fps", "crop", "ignore", "start", "end") if self.system else ("clips", "frames")
        ):
            if getattr(self, name) not in (None, (), []):
                scope = "footage" if self.system else "--system"
                raise InvalidArgumentError(f"--{name} applies to {scope} only.")
        for name, (low, high) in _RANGES.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                allowed = f"from {low} to {high}" if high < math.inf else f"at least {low}"
                raise InvalidArgumentError(f"--{name} must be {allowed}, not {value}.")
        super().__post_init__()
        for name, box in [("crop", self.crop), *(("ignore", box) for box in self.ignore)]:
            if box is not None and not _is_box(box):
                raise InvalidArgumentError(
                    f"--{name} must be X,Y,W,H in whole pixels, such as 40,0,320,240, not {box}."
                )
