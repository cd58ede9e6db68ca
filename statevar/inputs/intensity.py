"""The mapping from stored pixel values to 8-bit intensities."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice

import numpy as np

from statevar.inputs.config import IntensityConfig
from statevar.inputs.pixels import (
    FULL_8_BIT_RANGE,
    convert_to_image,
    find_value_range,
    resize_to_rgb,
)
from statevar.inputs.source import FrameIterator, IntensityRange, Size, Source

logger = logging.getLogger(__name__)

_CONFIG = IntensityConfig()
_INTEGER_WHITE_LEVELS = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
_MAX_UNIT_PEAK = 1.5  # floats with a nominal white of 1 exceed it after filtering or with noise


def _infer_white_level(intensity_range: IntensityRange) -> int | None:
    """Return the nominal white of the lowest bit depth that holds `intensity_range`, if any.

    The data type does not determine it, since cameras store 10 to 14 bits in 16.
    """
    low, high = intensity_range
    if low < -_CONFIG.max_outlier_excess * high:  # a signed quantity, not an intensity
        return None
    if high <= _MAX_UNIT_PEAK:
        return 1
    return next((white for white in _INTEGER_WHITE_LEVELS if high <= white), None)


def restrict_to_8_bits(intensity_range: IntensityRange) -> IntensityRange:
    """Return the range for standard 8-bit pixels: `intensity_range`, if it is on their scale."""
    is_8_bit = _CONFIG.min_8_bit_peak <= intensity_range[1] <= FULL_8_BIT_RANGE[1]
    return intensity_range if is_8_bit else FULL_8_BIT_RANGE


def _convert_range(stored: IntensityRange, measured: IntensityRange | None) -> IntensityRange:
    """Convert `stored` to the bit depth of inputs with the range `measured` (None: 8-bit)."""
    stored_white = _infer_white_level(stored)
    if measured is None:
        if not stored_white:
            return FULL_8_BIT_RANGE
        return restrict_to_8_bits((stored[0] * 255 / stored_white, stored[1] * 255 / stored_white))
    white, ratio = _infer_white_level(measured), _CONFIG.max_exposure_ratio
    if stored == FULL_8_BIT_RANGE:
        return (0, white) if white else measured
    if not (white and stored_white) or stored[1] / ratio <= measured[1] <= stored[1] * ratio:
        return stored
    return stored[0] * white / stored_white, stored[1] * white / stored_white


def select_intensity_range(sources: list[Source], reference: list[float] | None) -> IntensityRange:
    """Return one range for all `sources`, so that the background is the same in every clip.

    `reference` is the stored range of an earlier dataset, which is converted to their bit depth.
    """
    ranges = [source.compute_intensity_range() for source in sources]
    extrema = [value for source_range in ranges for value in source_range or ()]
    measured = (min(extrema), max(extrema)) if extrema else None
    logger.debug("Measured intensity range: %s; stored: %s", measured, reference)
    if reference:
        return _convert_range((reference[0], reference[1]), measured)
    if measured is None or None in ranges:  # other inputs must match the unscaled 8-bit ones
        return _convert_range(FULL_8_BIT_RANGE, measured)
    return measured


class ScaledSource(Source):
    """Base class of image and array sources, whose frames are arrays of any numeric type."""

    timestamps: np.ndarray | None = None  # (frame_count,) in seconds, if the input states them

    @abstractmethod
    def _read_named_values(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each frame's name for errors, and its values (height, width[, channels])."""

    @cached_property
    def _value_range(self) -> IntensityRange | None:
        frames = self._read_named_values()
        first = next(frames)
        if first[1].dtype != np.uint8:
            return find_value_range(chain([first], frames))
        is_bright = np.atleast_3d(first[1])[..., :3] >= _CONFIG.min_8_bit_peak
        if np.count_nonzero(is_bright) > _CONFIG.max_outlier_fraction * is_bright.size:
            return None
        probe = [first, *islice(frames, _CONFIG.probe_frame_count - 1)]
        if find_value_range(probe)[1] >= _CONFIG.min_8_bit_peak:
            return None
        low, high = find_value_range(chain(probe, frames))
        return None if high >= _CONFIG.min_8_bit_peak else (low, high)

    def compute_intensity_range(self) -> IntensityRange | None:
        """Return the range without outliers, or None for uint8 with a normal range."""
        return self._value_range

    def read_frames(self, size: Size, intensity_range: IntensityRange) -> FrameIterator:
        """Yield the frames of all clips in order."""
        if self._value_range is None:
            intensity_range = restrict_to_8_bits(intensity_range)
        for index, (_, values) in enumerate(self._read_named_values()):
            timestamp = None if self.timestamps is None else float(self.timestamps[index])
            yield timestamp, resize_to_rgb(convert_to_image(values, intensity_range), size)
