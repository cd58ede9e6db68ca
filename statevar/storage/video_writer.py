"""Writes a video, through PyAV."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from statevar.errors import StatevarError
from statevar.inputs.source import SIGNATURE
from statevar.storage.outputs import write_atomically
from statevar.storage.signatures import OutputKind

_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}


def check_video_suffix(path: Path) -> None:
    """Raise StatevarError unless the suffix of `path` names a supported container."""
    if path.suffix.lower() not in _FORMATS:
        raise StatevarError(f"--video {path} must end in one of {', '.join(_FORMATS)}.")


def write_video(path: Path, frames: Iterator[np.ndarray], fps: float) -> None:
    """Encode `frames`, uint8 (height, width, 3) with even sides, as H.264 at `fps`."""
    height, width, _ = (first := next(frames)).shape
    with (
        write_atomically(path, OutputKind.VIDEO) as temporary_path,
        av.open(str(temporary_path.absolute()), "w", format=_FORMATS[path.suffix.lower()]) as file,
    ):
        file.metadata["title"] = SIGNATURE
        rate, options = Fraction(fps).limit_denominator(1001), {"preset": "veryfast"}
        stream = file.add_stream("libx264", rate, options, width=width, height=height)
        assert isinstance(stream, av.VideoStream)
        for frame in chain([first], frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())
