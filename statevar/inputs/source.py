"""The interface of video, image and array readers, and their shared error handling."""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from statevar.errors import StatevarError

Size = tuple[int, int]  # width, height
IntensityRange = tuple[float, float]  # the values that map to black and white
FrameIterator = Iterator[tuple[float | None, np.ndarray]]  # timestamp, image

SIGNATURE = "Written by statevar"  # the title of an output video, and the Software of a PNG
_MAX_PIXEL_COUNT = 80_000_000
_MAX_LISTED_NAME_COUNT, _MAX_LISTED_NAME_LENGTH = 8, 48


class Source(ABC):
    """One video, array file or directory of images."""

    path: Path
    size: Size  # as displayed, after rotation and with square pixels
    frame_count: int | None  # an estimate: a video's header may be wrong, or omit it
    clip_length: int | None = None  # frames, if the source holds several clips of equal length
    ticks: np.ndarray | None = None  # times in frame intervals, if file names indicate gaps
    notes: Sequence[str] = ()  # for the user, on how it was interpreted; they name no directory
    display_name: str | None = None  # distinct among the sources of a run

    @property
    def name(self) -> str:
        """The value of the `source` column in CSV output."""
        return self.display_name or self.path.absolute().name

    def compute_intensity_range(self) -> IntensityRange | None:
        """Return the range of pixel values without outliers, or None for standard 8-bit pixels."""
        return None

    def list_files(self) -> list[Path]:
        """Return the files that hold the frames."""
        return [self.path]

    def compute_fingerprint(self) -> str:
        """Identify the content by its total size and a checksum of 1 MiB from its middle."""
        files = self.list_files()
        with wrap_read_errors(self.path), files[len(files) // 2].open("rb") as middle_file:
            middle_file.seek(max(0, middle_file.seek(0, os.SEEK_END) // 2 - 2**19))
            checksum = zlib.crc32(middle_file.read(2**20))
            return f"{sum(file.stat().st_size for file in files)}-{checksum:08x}"

    def compute_revision(self) -> str:
        """Extend the fingerprint, so that it also changes when a file is renamed or modified."""
        with wrap_read_errors(self.path):
            metadata = str([(file.name, file.stat().st_mtime_ns) for file in self.list_files()])
        return f"{self.compute_fingerprint()}-{zlib.crc32(metadata.encode()):08x}"

    @abstractmethod
    def read_frames(self, size: Size, intensity_range: IntensityRange) -> FrameIterator:
        """Yield each frame's timestamp (seconds, or None) and uint8 RGB image (height, width, 3).

        Images are resized to `size`. Pixels that need scaling are scaled by `intensity_range`.
        """


class FilteredSource(Source):
    """Base class of sources that transform the images of another `source`."""

    def __init__(self, source: Source) -> None:
        self.source, self.path, self.size = source, source.path, source.size
        self.frame_count, self.clip_length = source.frame_count, source.clip_length
        self.ticks = source.ticks


class TruncatedVideoError(StatevarError):
    """The error raised after the last readable frame of a truncated video."""


def format_size(size: Size) -> str:
    """Format `size` as "WIDTH x HEIGHT"."""
    return f"{size[0]} x {size[1]}"


def format_file_names(paths: Sequence[Path]) -> str:
    """List the file names of `paths` in a text of bounded length, without their directories."""
    names = list(dict.fromkeys(path.absolute().name for path in paths))[:_MAX_LISTED_NAME_COUNT]
    half = _MAX_LISTED_NAME_LENGTH // 2
    text = ", ".join(n if len(n) <= 2 * half else f"{n[:half]}...{n[-half:]}" for n in names)
    return text + f" and {len(paths) - len(names)} more" * (len(paths) > len(names))


def check_pixel_count(path: Path, size: Size) -> None:
    """Raise an error that names `path` if an image of `size` exceeds the pixel limit."""
    if size[0] * size[1] > _MAX_PIXEL_COUNT:
        raise StatevarError(
            f"{path} is {format_size(size)}, above the limit of {_MAX_PIXEL_COUNT:,} pixels. "
            "Save it at a lower resolution."
        )


@contextmanager
def wrap_read_errors(path: Path, *error_types: type[Exception]) -> Iterator[None]:
    """Convert OSError and `error_types` to a StatevarError that names `path`."""
    caught_types: tuple[type[Exception], ...] = (OSError, *error_types)
    try:
        yield
    except StatevarError:
        raise
    except caught_types as error:
        reason = getattr(error, "strerror", None) or error
        raise StatevarError(f"Cannot read {path}: {reason}") from error
