"""Masking of the regions given with --ignore."""

from collections.abc import Sequence

import numpy as np

from statevar.inputs.cropping import Box
from statevar.inputs.source import FilteredSource, FrameIterator, IntensityRange, Size, Source


class MaskedSource(FilteredSource):
    """A `source` whose `boxes`, in pixels of an image of `source_size`, are filled with black.

    Unlike gray, black is unchanged by flicker correction, so it is never detected as motion.
    """

    def __init__(self, source: Source, boxes: Sequence[Box], source_size: Size) -> None:
        super().__init__(source)
        self.relative_corners = np.reshape([box.corners for box in boxes], (-1, 2, 2)) / source_size

    def read_frames(self, size: Size, intensity_range: IntensityRange) -> FrameIterator:
        """Yield the frames of the underlying source, masked."""
        padding = [[-1], [1]] if size != self.size else 0  # resizing blurs by one pixel
        corners = (np.rint(self.relative_corners * size) + padding).clip(min=0).astype(int)
        for timestamp, image in self.source.read_frames(size, intensity_range):
            masked = image.copy()
            for (left, top), (right, bottom) in corners:
                masked[top:bottom, left:right] = 0
            yield timestamp, masked
