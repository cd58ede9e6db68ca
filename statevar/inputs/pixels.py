"""Intensity range estimation, and scaling, color conversion and resizing of single images."""

import logging
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from statevar.errors import StatevarError
from statevar.inputs.config import IntensityConfig
from statevar.inputs.source import IntensityRange, Size

logger = logging.getLogger(__name__)

FULL_8_BIT_RANGE = 0, 255
_BACKGROUND_COLOR = (128, 128, 128, 255)  # contrasts with both black and white objects


class _DefectFilter:
    """Replaces hot and dead pixels, which differ from their neighbors far more than they vary.

    A spatial filter alone would also remove a small moving object. The statistics are running
    ones, so one pass over the frames suffices.
    """

    def __init__(self, first: np.ndarray, config: IntensityConfig) -> None:
        self.config, self.count = config, 0
        self.origin = float(np.median(first))  # keeps float32 precise if the offset is large
        self.mean, self.deviation_sum = np.zeros((2, *first.shape), np.float32)

    def find_extrema(self, colors: np.ndarray) -> tuple[float, float]:
        """Add the frame `colors` (height, width, channels). Return its extrema without defects."""
        values = np.subtract(colors, self.origin, dtype=np.result_type(colors, np.float32))
        values = np.ascontiguousarray(values, np.float32)
        self.count += 1
        residual = values - self.mean
        self.mean += residual / self.count
        if self.count > 1:
            self.deviation_sum += np.abs(residual, out=residual)
        if self.count.bit_count() == 1:  # the statistics converge, so updates become rarer
            median = cv2.medianBlur(self.mean, self.config.defect_window_size).reshape(values.shape)
            threshold = self.config.min_defect_contrast / self.count * self.deviation_sum
            self.defects = np.flatnonzero(np.abs(self.mean - median) > threshold)
            self.replacements = median.take(self.defects)
        values.put(self.defects, self.replacements)
        return float(values.min()) + self.origin, float(values.max()) + self.origin


def _find_persistent_peak(peaks: np.ndarray, config: IntensityConfig) -> float:
    """Return the highest level that `peaks` (frame_count,) reach consecutively or frequently."""
    duration = np.clip(len(peaks) // 2, 1, config.min_peak_duration)
    sustained = sliding_window_view(peaks, duration).min(axis=1).max()
    return float(max(sustained, np.quantile(peaks, 1 - config.min_peak_fraction, method="lower")))


@np.errstate(over="ignore", invalid="ignore")  # beyond float32, the extrema are returned
def find_value_range(
    named_images: Iterable[tuple[str, np.ndarray]], config: IntensityConfig = IntensityConfig()
) -> IntensityRange:
    """Return the range of the consecutive `named_images`, excluding alpha. Errors use the names.

    It is their minimum and maximum, unless defective pixels or transients such as cosmic rays lie
    far outside the range of the rest. A moving object is covered at any size.
    """
    defect_filter, rows = None, []
    for name, values in named_images:
        if not np.isfinite(values).all():
            raise StatevarError(f"{name} holds NaN or infinite values. Replace them.")
        colors = np.atleast_3d(values)[..., :3]
        defect_filter = defect_filter or _DefectFilter(colors, config)
        rows.append((float(colors.min()), float(colors.max()), *defect_filter.find_extrema(colors)))
    minima, maxima, lows, highs = np.transpose(rows)
    minimum, maximum = float(minima.min()), float(maxima.max())
    low, high = -_find_persistent_peak(-lows, config), _find_persistent_peak(highs, config)
    logger.debug("Extrema: %g to %g; without outliers: %g to %g", minimum, maximum, low, high)
    if not 0 < (margin := config.max_outlier_excess * (high - low)) < np.inf:
        return minimum, maximum
    return low if minimum < low - margin else minimum, high if maximum > high + margin else maximum


def convert_to_image(values: np.ndarray, intensity_range: IntensityRange) -> Image.Image:
    """Scale `values` (height, width[, channels]) of any numeric type to an 8-bit image."""
    values, (low, high) = np.atleast_3d(values), intensity_range
    if values.dtype != np.uint8 or (low, high) != FULL_8_BIT_RANGE:
        colors, alpha = np.split(values.astype(np.float64), [3], axis=-1)
        unit = np.dstack([(colors - low) / (high - low or 1), alpha / (alpha.max(initial=0) or 1)])
        values = np.rint(255 * unit).clip(0, 255).astype(np.uint8)
    if values.shape[-1] == 2:  # two physical fields or fluorescence channels: red and green
        values = np.pad(values, [(0, 0), (0, 0), (0, 1)])
    return Image.fromarray(values[..., 0] if values.shape[-1] == 1 else values)


def resize_to_rgb(image: Image.Image, size: Size) -> np.ndarray:
    """Return `image` at `size` as uint8 (height, width, 3), composited on gray if transparent."""
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND_COLOR)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))


def downscale_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize `image` (height, width, 3) to `size`: fast, and accurate enough to locate objects."""
    while image.shape[1] > 1.5 * size[0] and min(image.shape[:2]) > 1:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[1::-1] == size else cv2.resize(image, size)
