"""Estimation of the region that contains all the motion, and cropping to it with square pixels."""

import math
from collections.abc import Iterable, Iterator
from itertools import batched
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from statevar.inputs.config import InputConfig
from statevar.inputs.frames import Frames
from statevar.inputs.pixels import downscale_image
from statevar.inputs.source import Size

_BATCH_SIZE = 64  # frames in memory before they are stored
_SIDE_MULTIPLE, _MIN_SIDE = 4, 16  # pixels; required by the outer autoencoder
_PREVIEW_WIDTH, _PREVIEW_FRAME_COUNT = 768, 8


class Box(NamedTuple):
    """A rectangle in source pixels, measured from the top left corner of the image."""

    x: int
    y: int
    width: int
    height: int

    @property
    def corners(self) -> np.ndarray:
        """The coordinates (left, top, right, bottom)."""
        return np.array([self.x, self.y, self.x + self.width, self.y + self.height])


def _scale_size(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


class MotionRegionEstimator:
    """An accumulator of each pixel's minimum and maximum over the frames of a `source_size` video.

    The range, unlike the variance, detects a pose that occurs only once. Cropping out the rare
    upright poses of a pendulum would hide that its angle covers the full circle. Changes within
    `border_width` pixels of the motion map's edges are ignored.
    """

    def __init__(
        self, source_size: Size, border_width: int = 0, config: InputConfig = InputConfig()
    ) -> None:
        self.source_size, self.border_width, self.config = source_size, border_width, config
        self.size = _scale_size(source_size, min(1.0, config.motion_map_size / max(source_size)))
        self.minimum = np.full((*self.size[::-1], 3), np.inf, dtype=np.float32)
        self.maximum = -self.minimum
        self.first_frame: np.ndarray | None = None

    def add_frame(self, image: np.ndarray) -> None:
        """Update the extrema with `image` (height, width, 3), of any resolution."""
        pixels = downscale_image(image, self.size).astype(np.float32)
        if self.first_frame is None:
            self.first_frame = pixels.copy()
        # Correct flicker with the median gain relative to the first frame.
        step, offset = self.config.flicker_sample_stride, self.config.flicker_offset
        gains = (self.first_frame[::step, ::step] + offset) / (pixels[::step, ::step] + offset)
        pixels *= np.sort(gains.ravel())[gains.size // 2]
        np.minimum(self.minimum, pixels, out=self.minimum)
        np.maximum(self.maximum, pixels, out=self.maximum)

    def compute_box(self, margin: float | None = None) -> Box:
        """Return the bounding box of the motion, padded by `margin` times its longer side.

        The default `margin` is `config.crop_margin`.
        """
        raw_ranges = (self.maximum - self.minimum).max(axis=-1)
        interior = slice(self.border_width, -self.border_width or None)
        ranges = cv2.blur(raw_ranges, (2, 2), borderType=cv2.BORDER_REFLECT)[interior, interior]
        floor = np.quantile(ranges, self.config.static_range_quantile)
        is_moving = ranges >= floor + self.config.motion_threshold * (ranges.max() - floor)
        positions = np.argwhere(is_moving)[:, ::-1] + self.border_width  # (pixel_count, 2): x, y
        pixel_size = np.divide(self.source_size, self.size)
        low, high = positions.min(axis=0) * pixel_size, (positions.max(axis=0) + 1) * pixel_size
        padding = (self.config.crop_margin if margin is None else margin) * (high - low).max()
        low = np.floor(np.maximum(low - padding, 0)).astype(int)
        high = np.ceil(np.minimum(high + padding, self.source_size)).astype(int)
        return Box(*low.tolist(), *(high - low).tolist())

    def accepts_box(self, box: Box) -> bool:
        """Return whether `box`, estimated from fewer frames, encloses the motion tightly."""
        insets = self.compute_box(self.config.min_crop_margin).corners - box.corners
        max_side = self.config.max_crop_size_ratio * max(self.compute_box()[2:])
        return bool(min(insets[:2]) >= 0 >= max(insets[2:]) and max(box[2:]) <= max_side)

    def render_preview(self, box: Box, frames: Frames) -> Image.Image:
        """Draw `box` on a composite of all poses, above a strip of the prepared `frames`."""
        assert self.first_frame is not None
        is_darker = self.first_frame - self.minimum > self.maximum - self.first_frame
        composite = np.where(is_darker, self.minimum, self.maximum).clip(0, 255).astype(np.uint8)
        scale = _PREVIEW_WIDTH / max(self.source_size)
        scene = Image.fromarray(composite).resize(_scale_size(self.source_size, scale))
        corners = box.corners * scale - [0, 0, 1, 1]
        ImageDraw.Draw(scene).rectangle(corners.tolist(), outline="red", width=2)
        indices = np.linspace(0, len(frames) - 1, _PREVIEW_FRAME_COUNT).astype(int).tolist()
        strip = Image.fromarray(np.hstack([frames[index] for index in indices]))
        strip = strip.resize(_scale_size(strip.size, _PREVIEW_WIDTH / strip.width))
        preview = Image.new("RGB", (_PREVIEW_WIDTH, scene.height + 8 + strip.height), "white")
        preview.paste(scene, ((_PREVIEW_WIDTH - scene.width) // 2, 0))
        preview.paste(strip, (0, scene.height + 8))
        return preview


def compute_decode_size(size: Size, box: Box | None, frame_size: int, config: InputConfig) -> Size:
    """Return the resolution at which to decode a source of `size`, for frames cropped to `box`.

    Sources resize fastest themselves, so they do most of the reduction to `frame_size` pixels.
    """
    max_side = max(config.full_image_oversampling * frame_size, 2 * config.motion_map_size)
    factor = 1 / math.ceil(max(size) / max_side)
    if box and factor * max(box[2:]) < config.min_crop_oversampling * frame_size:
        factor = min(1.0, config.crop_oversampling * frame_size / max(box[2:]))
    return _scale_size(size, factor)


def crop_frames(
    images: Iterable[np.ndarray], source_size: Size, box: Box, frame_size: int
) -> Iterator[np.ndarray]:
    """Crop `images`, of any resolution, to `box`, and scale its longer side to `frame_size`.

    `box` is in pixels of `source_size`. Yield padded batches (batch_size, height, width, 3).
    """
    size = _scale_size((box.width, box.height), frame_size / max(box[2:]))

    def crop_image(image: Image.Image) -> np.ndarray:
        left, top, right, bottom = box.corners * (image.size * 2) / (source_size * 2)
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom)))

    for batch in batched(map(crop_image, map(Image.fromarray, images)), _BATCH_SIZE, strict=False):
        yield pad_frames(np.stack(batch))


def pad_frames(frames: np.ndarray) -> np.ndarray:
    """Repeat the bottom and right edges of `frames` (n, height, width, 3) to fit the network."""
    padding = [(0, max(_MIN_SIDE - side, -side % _SIDE_MULTIPLE)) for side in frames.shape[1:3]]
    return np.pad(frames, [(0, 0), *padding, (0, 0)], mode="edge") if np.any(padding) else frames
