"""The interface to prepared frames, which may exceed the memory, and the limit on their count."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from statevar.errors import StatevarError

MAX_FRAME_COUNT = 2_000_000  # each frame takes about 3 kB of memory in the later stages
_MAX_DATASET_BYTES = 64 * 2**30


class Frames(Protocol):
    """uint8 frames (frame_count, height, width, 3): an array, or a dataset read on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: int | slice, /) -> np.ndarray: ...


# Consumes batches of frames. Each call replaces the frames of the previous call.
FrameStore = Callable[[Iterable[np.ndarray]], Frames]


def store_in_memory(batches: Iterable[np.ndarray]) -> Frames:
    """Concatenate `batches` (batch_size, height, width, 3). This is the default `FrameStore`."""
    return np.concatenate([*batches] or [np.empty((0, 0, 0, 3), dtype=np.uint8)])


def check_frame_count(
    count: int, size: tuple[int, int], advice: str = "Use fewer frames, or lower --size."
) -> None:
    """Raise an error that ends in `advice` if `count` frames of `size` pixels exceed the limit."""
    if count > (limit := min(MAX_FRAME_COUNT, _MAX_DATASET_BYTES // (size[0] * size[1] * 3))):
        raise StatevarError(
            f"There are {count} frames, and the limit at {size[0]} x {size[1]} is {limit}. {advice}"
        )
