"""The base class of array sources, which infers the axis order and reads frames in blocks."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from statevar.errors import StatevarError
from statevar.inputs.intensity import ScaledSource

# Returns the block at an index, as an array that does not map the input file.
BlockReader = Callable[[tuple[int | slice, ...]], np.ndarray]

# Axis orders, by precedence. n: clips, t: frames, y: height, x: width, c: color samples with an
# optional alpha. Only a file's metadata can state z: focal planes, and k: microscopy channels.
AXIS_ORDERS = "tyx", "tyxc", "tcyx", "ntyx", "ntyxc", "ntcyx", "nctyx"
# ImageJ's default channel colors: red, green, blue, gray, cyan, magenta and yellow.
CHANNEL_COLORS = np.vstack([np.eye(3), np.ones(3), 1 - np.eye(3)])
_MAX_CHANNELS, _MIN_IMAGE_SIDE = 4, 8
_MAX_ARRAY_BYTES = 2**38
_BLOCK_BYTES = 2**26  # read at once, since an HDF5 chunk may span many frames


class UnsupportedArrayError(StatevarError):
    """The error for an array without frames, such as a sensor log. Directory searches skip it."""


def infer_axes(shape: tuple[int, ...], axis_orders: Sequence[str] = AXIS_ORDERS) -> str | None:
    """Return the first of `axis_orders` that fits `shape`, such as "tyxc", or None if none does."""
    for axes in (axes for axes in axis_orders if len(axes) == len(shape) and all(shape)):
        sizes = dict(zip(axes, shape, strict=True))
        if sizes.get("c", 1) <= _MAX_CHANNELS and min(sizes["y"], sizes["x"]) >= _MIN_IMAGE_SIDE:
            return axes
    return None


def arrange_frame(values: np.ndarray, axes: str) -> np.ndarray:
    """Convert one frame's `values`, with `axes` out of "zkyxc", to (height, width[, channels]).

    Focal planes are averaged. Up to three channels are red, green and blue, and more are blended.
    """
    values = values.transpose([axes.index(axis) for axis in "zyxck" if axis in axes])
    if "z" in axes:
        values = values.mean(axis=0)
    if "k" in axes and "c" in axes:  # each channel is already colored
        return values.mean(axis=-1)
    if "k" in axes and values.shape[-1] > 3:
        colors = np.resize(CHANNEL_COLORS, (values.shape[-1], 3))
        return values @ (colors / colors.sum(axis=0))
    return values


class ArraySource(ScaledSource):
    """A file at `path` with an array of frames of `shape` and `dtype`, in one of `axis_orders`."""

    clip_length: int

    def __init__(
        self,
        path: Path,
        shape: tuple[int, ...],
        dtype: np.dtype,
        axis_orders: Sequence[str] = AXIS_ORDERS,
    ) -> None:
        if not (axes := infer_axes(shape, axis_orders)) or dtype.kind not in "biuf":
            raise UnsupportedArrayError(
                f"{path} holds {dtype} of shape {shape}, which is not an array of frames. "
                "Expected numbers of shape (frames, height, width), with an optional color axis."
            )
        if axes == "ntyx" and shape[0] == 3:
            raise StatevarError(
                f"{path} has shape {shape}, which may be three colors or three grayscale clips. "
                f"Save it as {(1, *shape)} for colors, or as {(*shape, 1)} for clips."
            )
        if (byte_count := math.prod(shape) * dtype.itemsize) > _MAX_ARRAY_BYTES:
            raise StatevarError(
                f"{path} declares {byte_count >> 30} GiB, above the limit of "
                f"{_MAX_ARRAY_BYTES >> 30} GiB. Save fewer or smaller frames."
            )
        sizes = dict(zip(axes, shape, strict=True))
        self.path, self.axes, self.size = path, axes, (sizes["x"], sizes["y"])
        self.clip_count, self.clip_length = sizes.get("n", 1), sizes["t"]
        self.frame_count = self.clip_count * self.clip_length
        self.block_length = max(1, _BLOCK_BYTES * self.frame_count // byte_count)

    @abstractmethod
    def _create_block_reader(self) -> BlockReader:
        """Return a reader that keeps the input neither open nor mapped between its calls.

        Iteration may stop at any frame, and Windows cannot delete or replace a file that is open.
        """

    def _read_named_values(self) -> Iterator[tuple[str, np.ndarray]]:
        read_block, block_axes = self._create_block_reader(), self.axes.replace("n", "")
        for clip in range(self.clip_count):
            for start in range(0, self.clip_length, self.block_length):
                frame_slice = slice(start, start + self.block_length)
                index: dict[str, int | slice] = {"n": clip, "t": frame_slice}
                block = read_block(tuple(index.get(axis, slice(None)) for axis in self.axes))
                frames = np.moveaxis(block, block_axes.index("t"), 0)
                for number, values in enumerate(frames, clip * self.clip_length + start):
                    name = f"Frame {number} of {self.path}"
                    yield name, arrange_frame(values, block_axes.replace("t", ""))
