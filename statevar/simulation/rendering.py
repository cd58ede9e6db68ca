"""Rasterization of moving rods, anti-aliased to preserve sub-pixel motion."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from statevar.progress import track_items

type Color = tuple[int, int, int]  # RGB, from 0 to 255

BLUE, RED, GREEN, GRAY = (35, 65, 140), (190, 60, 35), (30, 115, 60), (95, 95, 95)
_BACKGROUND = np.array([215, 205, 192])
_PIXELS_PER_BATCH = 2**16  # fits in the CPU cache


@dataclass(frozen=True)
class Rod:
    """A line segment with round caps, or a disc if `start` equals `end`.

    Positions are complex, x + iy in metres with y up, and broadcast to one per frame.
    """

    start: np.ndarray
    end: np.ndarray
    width: float | np.ndarray
    color: Color


def _rasterize_rod(
    frames: np.ndarray, start: np.ndarray, end: np.ndarray, width: np.ndarray, color: Color
) -> None:
    """Blend one rod into each of `frames` (n, size, size, 3), in place.

    `start`, `end` and `width` are (n, 1, 1), in pixels, with the origin at the frame's center.
    """
    size, length = frames.shape[1], np.abs(end - start)
    axis, rotation = np.arange(size) - (size - 1) / 2, np.exp(-1j * np.angle(end - start))
    # A pixel's position in the rod's coordinates is the sum of a column term and a row term.
    columns = ((axis - (start + end) / 2) * rotation).astype(np.complex64)
    rows = (-1j * axis[:, None] * rotation).astype(np.complex64)
    axial_distance = np.abs(columns.real.copy() + rows.real)
    axial_distance -= np.minimum(axial_distance, (length / 2).astype(np.float32))
    squared_distance = np.square(columns.imag.copy() + rows.imag)
    squared_distance += np.square(axial_distance, out=axial_distance)
    radius = (width.real / 2 + 0.5).astype(np.float32)
    indices = np.flatnonzero(squared_distance < radius**2)
    alpha = np.minimum(1, radius.take(indices // size**2) - np.sqrt(squared_distance.take(indices)))
    for channel, level in zip(frames.reshape(-1, 3).T, np.array(color, np.float32), strict=True):
        previous = channel[indices]
        channel[indices] = previous + alpha * (level - previous) + 0.5


def render_rods(
    rods: list[Rod], half_extent: float, size: int, background: np.ndarray = _BACKGROUND
) -> Generator[np.ndarray]:
    """Render `rods`, from back to front, in the square within `half_extent` metres of the origin.

    `background` is a color (3,) or an image (size, size, 3). Yields uint8 batches
    (n, size, size, 3), with one frame for each position of the rods, in C order.
    """
    shape = np.broadcast_shapes(*(np.shape(rod.end) for rod in rods))
    blank = np.broadcast_to(background + 0.5, (1, size, size, 3)).astype(np.uint8, order="C")
    frame_count, batch_size = int(np.prod(shape)), max(1, _PIXELS_PER_BATCH // size**2)
    geometries = [
        [np.broadcast_to(x, shape).reshape(-1, 1, 1) for x in (rod.start, rod.end, rod.width)]
        for rod in rods
    ]
    for i in track_items(range(0, frame_count, batch_size), "Rendering"):
        frames = blank.repeat(min(batch_size, frame_count - i), axis=0)
        for rod, geometry in zip(rods, geometries, strict=True):
            start, end, width = (x[i : i + batch_size] * size / 2 / half_extent for x in geometry)
            _rasterize_rod(frames, start, end, width, rod.color)
        yield frames
