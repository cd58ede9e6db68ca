"""One decoding pass over the sources.

Decoding dominates the cost, so the pass that estimates the motion region also crops the frames,
to a provisional box. They are decoded again only if that box or their selection proves wrong.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from statevar.inputs.config import InputConfig
from statevar.inputs.cropping import Box, MotionRegionEstimator, compute_decode_size, crop_frames
from statevar.inputs.frames import check_frame_count
from statevar.inputs.masking import MaskedSource
from statevar.inputs.pixels import downscale_image
from statevar.inputs.source import IntensityRange, Size, Source, TruncatedVideoError
from statevar.inputs.stabilization import CameraMotionEstimator, StabilizedSource
from statevar.inputs.timestamps import MAX_REORDER_DISTANCE, RestartDetector
from statevar.progress import track_items

_BUFFER_BYTES = 2**29  # for the images that are decoded before the provisional box is chosen
_BLOCK_BYTES = 2**25  # allocated at once: large arrays cause far fewer page faults than small ones


@dataclass(frozen=True)
class DecodeOptions:
    """The selection, timing and scaling of frames, which all passes share."""

    source_size: Size  # the resolution that the boxes refer to
    crop: Box | None  # None to estimate it
    ignored_boxes: Sequence[Box]
    frame_size: int
    intensity_range: IntensityRange
    fps: float | None  # overrides the timestamps
    time_range: tuple[float, float]  # seconds, or frames for a source without timestamps


def _buffer_images(images: Iterator[np.ndarray], size: Size, capacity: int) -> list[np.ndarray]:
    """Copy up to `capacity` `images` of `size` to blocks of memory that are allocated on demand."""
    block_length, buffered = max(1, _BLOCK_BYTES // (3 * size[0] * size[1])), []
    for index, image in enumerate(islice(images, capacity)):
        if index % block_length == 0:
            block = np.empty((min(block_length, capacity - index), *size[::-1], 3), np.uint8)
        block[index % block_length] = image
        buffered.append(block[index % block_length])
    return buffered


class DecodePass:
    """A pass that records the timestamps and the motion of `sources`, and crops their frames.

    With `stabilize`, it removes the motion that `camera` measured in an earlier pass. Otherwise it
    adds its frames to `camera`, which it creates from the first frame if it is None.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        options: DecodeOptions,
        camera: CameraMotionEstimator | None,
        config: InputConfig,
        stabilize: bool = False,
    ) -> None:
        size, border_width = options.source_size, 0
        if camera and stabilize:
            sources = [StabilizedSource(source, camera) for source in sources]
            border_width = camera.compute_border_width()
        if options.ignored_boxes:
            sources = [MaskedSource(source, options.ignored_boxes, size) for source in sources]
        self.sources, self.options, self.camera, self.config = sources, options, camera, config
        self.is_stabilized = stabilize
        self.region = MotionRegionEstimator(size, border_width, config)
        self.timestamps: list[list[float]] = [[] for _ in sources]  # NaN where there is none
        self.indices: list[list[int]] = [[] for _ in sources]  # of the frames in the time range
        self.restarts: list[list[int]] = [[] for _ in sources]  # frames that start a new clock
        self.provisional_box: Box | None = None

    def _read_images(self, size: Size) -> Iterator[np.ndarray]:
        """Yield the images in the time range at `size`, and record their indices and timestamps."""
        fps, (start, end) = self.options.fps, self.options.time_range
        records = zip(self.sources, self.timestamps, self.indices, self.restarts, strict=True)
        for source, times, indices, restarts in records:
            late_count, detector, elapsed = 0, RestartDetector(), 0.0
            try:
                frames = source.read_frames(size, self.options.intensity_range)
                for index, (timestamp, image) in enumerate(frames):
                    tick = index if source.ticks is None else source.ticks[index]
                    times.append(tick / fps if fps else np.nan if timestamp is None else timestamp)
                    if timestamp is not None and detector.add_timestamp(timestamp):
                        restarts.append(index)
                        elapsed += 2 * times[-2] - times[-3] - times[-1]
                    time = tick if np.isnan(times[-1]) else times[-1] - times[0] + elapsed
                    if start <= time <= end:
                        indices.append(index)
                        yield image
                    late_count += time > end
                    if late_count > MAX_REORDER_DISTANCE:
                        break
            except TruncatedVideoError:
                if not late_count:
                    raise

    def _measure_motion(self, images: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield `images` unchanged, and add each to the motion estimators."""
        for count, image in enumerate(images, 1):
            # The headers may omit the frame count, so it is also checked while decoding.
            check_frame_count(count, (self.options.frame_size, self.options.frame_size))
            self.region.add_frame(small := downscale_image(image, self.region.size))
            if not self.is_stabilized:
                self.camera = self.camera or CameraMotionEstimator(small, self.config)
                self.camera.add_frame(small)
            yield image

    def read_batches(self, description: str) -> Iterator[np.ndarray]:
        """Run the pass, labeled `description`. Yield batches cropped to the provisional box.

        The box is estimated from as many images as the buffer holds. Nothing is yielded if it
        needs a higher resolution than this pass decodes.
        """
        source_size, frame_size = self.options.source_size, self.options.frame_size
        size = compute_decode_size(source_size, crop := self.options.crop, frame_size, self.config)
        total = sum(source.frame_count or 0 for source in self.sources)
        images = track_items(self._measure_motion(self._read_images(size)), description, total)
        capacity = 1 if crop else max(1, _BUFFER_BYTES // (3 * size[0] * size[1]))
        if buffered := _buffer_images(images, size, capacity):
            box = crop or self.region.compute_box()
            if compute_decode_size(source_size, box, frame_size, self.config) == size:
                self.provisional_box = box
                yield from crop_frames(chain(buffered, images), source_size, box, frame_size)
        deque(images, maxlen=0)  # exhaust the iterator, to measure the remaining frames

    def validate_box(self, selection: list[np.ndarray]) -> Box | None:
        """Return the provisional box if it fits the motion and was applied to `selection`.

        `selection` has the indices of the required frames of each source. Otherwise return None.
        """
        box = self.provisional_box
        if box is None or not all(map(np.array_equal, selection, self.indices, strict=True)):
            return None
        return box if self.options.crop or self.region.accepts_box(box) else None

    def reread_batches(
        self, selection: list[np.ndarray], box: Box, description: str
    ) -> Iterator[np.ndarray]:
        """Decode the frames in `selection` (indices for each source) again, cropped to `box`."""
        source_size, frame_size = self.options.source_size, self.options.frame_size
        size = compute_decode_size(source_size, box, frame_size, self.config)

        def read_images() -> Iterator[np.ndarray]:
            for source, indices in zip(self.sources, selection, strict=True):
                frames = source.read_frames(size, self.options.intensity_range)
                # The mask comes first, so that decoding stops after the last selected frame.
                masked = zip(np.bincount(indices), frames, strict=False)
                yield from (image for is_selected, (_, image) in masked if is_selected)

        images = track_items(read_images(), description, sum(map(len, selection)))
        return crop_frames(images, source_size, box, frame_size)
