"""Reader of video files, based on PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from statevar.errors import StatevarError
from statevar.inputs.intensity import restrict_to_8_bits
from statevar.inputs.pixels import (
    FULL_8_BIT_RANGE,
    convert_to_image,
    find_value_range,
    resize_to_rgb,
)
from statevar.inputs.source import (
    FrameIterator,
    IntensityRange,
    Size,
    Source,
    TruncatedVideoError,
    check_pixel_count,
)
from statevar.inputs.video.decoding import StreamDecoder, StreamError
from statevar.inputs.video.files import get_format_name, open_stream
from statevar.inputs.video.timing import read_clock
from statevar.inputs.video.tone_mapping import HLG, PQ, tone_map_image

_ASPECT_RATIO_RTOL = 0.02
_YUV420_FORMATS = {"yuv420p", "yuvj420p"}
_MAX_DISPLAY_BITS = 12  # YUV of up to this depth is graded for display, unless it stays dark
_MIN_DISPLAY_PEAK = 2**16 // 8


def _iterate_planes(frame: av.VideoFrame) -> Iterator[np.ndarray]:
    for plane in frame.planes:
        yield np.asarray(memoryview(plane)).reshape(-1, plane.line_size)[:, : plane.width]


def _halve_frame(frame: av.VideoFrame, min_size: Size) -> av.VideoFrame:
    """Halve `frame` repeatedly, down to `min_size`. This is twice as fast as FFmpeg's scaler."""
    width, height = frame.width, frame.height
    is_too_small = width < 2 * min_size[0] or height < 2 * min_size[1]
    if is_too_small or frame.format.name not in _YUV420_FORMATS or width % 4 or height % 4:
        return frame
    half = av.VideoFrame(width // 2, height // 2, frame.format.name)
    half.colorspace, half.color_range = frame.colorspace, frame.color_range
    for plane, half_plane in zip(_iterate_planes(frame), _iterate_planes(half), strict=True):
        cv2.resize(plane, half_plane.shape[::-1], half_plane)
    return _halve_frame(half, min_size)


def _deinterlace_frames(
    frames: Iterable[av.VideoFrame], stream: VideoStream
) -> Iterator[av.VideoFrame]:
    """Yield each of `frames` at the time of its first field."""
    graph = Graph()
    buffer, yadif = graph.add_buffer(stream), graph.add("yadif", deint="interlaced")
    graph.link_nodes(buffer, yadif, graph.add("buffersink")).configure()
    for frame in chain(frames, [None]):
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield graph.vpull()


def _has_swapped_bytes(frame: av.VideoFrame) -> bool:
    """Return whether the opposite byte order makes the 16-bit `frame` smoother.

    Most SER writers invert the byte order flag of the specification, and the others follow it.
    """
    values = np.frombuffer(
        memoryview(frame.planes[0]), ">u2" if frame.format.is_big_endian else "<u2"
    )
    stated, swapped = (np.abs(np.diff(v.astype(int))).sum() for v in (values, values.byteswap()))
    return bool(swapped < stated)


def _convert_to_values(frame: av.VideoFrame, reformatter: VideoReformatter) -> np.ndarray:
    """Return `frame` as uint16 (height, width[, 3]), with its nominal white at 65535."""
    is_gray = len(frame.format.components) == 1
    return reformatter.reformat(frame, format="gray16le" if is_gray else "rgb48le").to_ndarray()


class VideoSource(Source):
    """A video file as a player displays it: rotated, mirrored, deinterlaced, with square pixels."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_stream(path) as (file, stream):
            check_pixel_count(path, (stream.codec_context.width, stream.codec_context.height))
            if (frame := next(file.decode(stream), None)) is None:
                raise StatevarError(f"Cannot read {path}: it holds no frames.")
            self.clock = read_clock(path, file, stream)
            self.notes = [self.clock.note] if self.clock.note else []
            self.pixel_format, self.is_hdr = frame.format, frame.color_trc in (HLG, PQ)
            self.color_tags = frame.color_trc, frame.color_primaries
            self.bit_depth = max(component.bits for component in frame.format.components)
            if frame.format.is_bayer:  # FFmpeg divides the bits of a pixel among three components
                self.bit_depth = frame.format.bits_per_pixel
            has_byte_order = get_format_name(file) == "ser" and self.bit_depth > 8
            self.has_swapped_bytes = has_byte_order and _has_swapped_bytes(frame)
            self.frame_count, self.is_interlaced = stream.frames or None, frame.interlaced_frame
            self.aspect_ratio = frame.width / frame.height
            # The display matrix maps (x, y) to (a x + c y, b x + d y).
            data = frame.side_data.get("DISPLAYMATRIX")
            a, b, _, c, d = np.frombuffer(bytes(data), np.int32)[:5] if data else (1, 0, 0, 0, 1)
            self.is_transposed = abs(b) > abs(a)
            signs = (b, c) if self.is_transposed else (d, a)
            self.flip_axes = tuple(axis for axis, sign in enumerate(signs) if sign < 0)
            size = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
            self.size = size[::-1] if self.is_transposed else size

    def _decode_frames(self) -> Iterator[tuple[float | None, av.VideoFrame]]:
        """Yield the intact frames and their capture times. Report a truncated or damaged rest."""
        with open_stream(self.path) as (file, stream):
            decoder = StreamDecoder(self.path, file, stream)
            frames, count, first_time, extent = decoder.decode_frames(), 0, None, 0.0
            frames = _deinterlace_frames(frames, stream) if self.is_interlaced else frames
            try:
                for count, frame in enumerate(frames, 1):
                    if (time := self.clock.compute_time(count - 1, frame.time)) is not None:
                        first_time = time if first_time is None else first_time
                        extent = time - first_time
                    if self.has_swapped_bytes:
                        frame.make_writable()
                        np.frombuffer(memoryview(frame.planes[0]), np.uint16).byteswap(inplace=True)
                    yield time, frame
            except StreamError as error:
                seconds = f" ({extent:.3g} seconds)" if extent else ""
                raise TruncatedVideoError(
                    f"{self.path} is {error} after {count} frames{seconds}. Copy it again, or "
                    "give an earlier --end."
                ) from error
        if not count:
            raise StatevarError(f"Cannot read {self.path}: it holds no intact frames.")
        note = f"{self.path.name} seems to be truncated. Its first {count} frames are intact."
        if decoder.is_incomplete and note not in self.notes:
            self.notes = [*self.notes, note]

    def _read_values(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the name and the 16-bit values of each intact frame."""
        reformatter, index = VideoReformatter(), None
        try:
            for index, (_, frame) in enumerate(self._decode_frames()):
                yield f"Frame {index} of {self.path}", _convert_to_values(frame, reformatter)
        except TruncatedVideoError:  # `read_frames` raises it again, unless --end comes first
            if index is None:
                raise

    @cached_property
    def _value_range(self) -> IntensityRange | None:
        if self.bit_depth <= 8 or self.is_hdr:
            return None
        is_graded = "yuv" in self.pixel_format.name and self.bit_depth <= _MAX_DISPLAY_BITS
        if is_graded and find_value_range(islice(self._read_values(), 1))[1] >= _MIN_DISPLAY_PEAK:
            return None
        low, high = find_value_range(self._read_values())
        return None if is_graded and high >= _MIN_DISPLAY_PEAK else (low, high)

    def compute_intensity_range(self) -> IntensityRange | None:
        """Return the range of sensor values over 8 bits, or None for video graded for display."""
        return self._value_range

    def read_frames(self, size: Size, intensity_range: IntensityRange) -> FrameIterator:
        """Yield the frames with their capture times, tone-mapped or scaled where necessary."""
        width, height = coded_size = size[::-1] if self.is_transposed else size
        # AREA shifts a thin line by up to half a pixel, and FAST_BILINEAR can lose it.
        resize, convert = (
            partial(reformatter.reformat, width=width, height=height, interpolation="BILINEAR")
            for reformatter in (VideoReformatter(), VideoReformatter())
        )
        value_reformatter, display_range = VideoReformatter(), restrict_to_8_bits(intensity_range)
        for time, frame in self._decode_frames():
            if abs(frame.width / frame.height / self.aspect_ratio - 1) > _ASPECT_RATIO_RTOL:
                raise StatevarError(
                    f"{self.path} changes its aspect ratio from {self.aspect_ratio:.3g} to "
                    f"{frame.width / frame.height:.3g}. Split the video at that frame."
                )
            if self._value_range:
                values = _convert_to_values(frame, value_reformatter)
                image = resize_to_rgb(convert_to_image(values, intensity_range), coded_size)
            elif self.is_hdr:
                # POINT repeats the chroma samples, as the conversion of 8-bit video does.
                rgb = convert(resize(frame), format="rgb48le", interpolation="POINT", threads=1)
                image = tone_map_image(rgb.to_ndarray(), *self.color_tags)
            else:
                # Resizing before the color conversion is twice as fast as doing both at once.
                small = resize(_halve_frame(frame, coded_size)) if frame.format.is_planar else frame
                image = convert(small, format="rgb24", threads=1).to_ndarray()
            if not self._value_range and display_range != FULL_8_BIT_RANGE:
                image = np.asarray(convert_to_image(image, display_range))
            image = image.swapaxes(0, 1) if self.is_transposed else image
            yield time, np.ascontiguousarray(np.flip(image, self.flip_axes))
