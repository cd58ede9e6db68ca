"""The capture times of a video's frames, where they differ from FFmpeg's timestamps."""

import logging
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from statevar.inputs.video.files import get_format_name, read_packet_times

logger = logging.getLogger(__name__)

# These store no timestamps, and FFmpeg assumes 25 fps.
_UNTIMED_FORMATS = "mjpeg", "jpeg_pipe", "mpjpeg", "ser"
_ELEMENTARY_FORMATS = "h264", "hevc", "m4v", "mpegvideo"  # the bitstream may state a frame rate
_CAPTURE_RATE_TAG = re.compile(r"capture[._ ]?(fps|frame[._ ]?rate)$", re.IGNORECASE)
_SONY_CAPTURE_RATE = re.compile(rb'captureFps="(\d+(?:\.\d+)?)p"')  # in XML that ends the file
_SONY_METADATA_BYTES = 2**16
_MIN_SPEED_RATIO = 1.5  # between the capture and playback rates; less is a nominal rate's error
_MIN_SLOW_MOTION_FPS = 48  # a lower nominal rate is missed in dim light, and not slowed down
_EDGE_INTERVAL_COUNT = 8  # intervals at each end from which its playback rate is measured
_MIN_SLOWED_FRACTION = 0.1  # of the frames, for a slowed span rather than dropped frames
_SER_HEADER_BYTES, _SER_TICK = 178, 1e-7  # seconds
_CINE_TIME_BLOCK, _CINE_TICK = 1002, 2.0**-32  # seconds


@dataclass(frozen=True, kw_only=True)
class VideoClock:
    """The mapping of a frame's index and container timestamp to its capture time."""

    scale: float | None = 1.0  # multiplies the container timestamp; None if that is meaningless
    interval: float | None = None  # seconds between frames, in place of the timestamps
    times: np.ndarray | None = None  # (frame_count,) seconds, in place of the timestamps
    note: str | None = None

    def compute_time(self, index: int, timestamp: float | None) -> float | None:
        """Return the capture time in seconds of frame `index`, or None if the file has none."""
        if self.times is not None:
            return float(self.times[index])
        if self.interval:
            return index * self.interval
        return None if timestamp is None or self.scale is None else timestamp * self.scale


def _read_ticks(path: Path, offset: int, count: int, tick: float) -> np.ndarray | None:
    """Read `count` 64-bit timestamps of `tick` seconds. Return None if absent or unset."""
    if count < 2 or offset + 8 * count > path.stat().st_size:
        return None
    ticks = np.fromfile(path, "<i8", count, offset=offset)
    times = (ticks - ticks[0]) * tick
    if times[-1] <= 0 or not ticks[1:].all():
        return None
    # A system clock may be coarser than the frame interval.
    return times if np.diff(times).all() else np.linspace(0, times[-1], count)


def _read_ser_times(path: Path) -> np.ndarray | None:
    """Return the times in the optional trailer of a SER file."""
    with path.open("rb") as file:
        color_id, _, width, height, bits, count = struct.unpack("<18x6I", file.read(42))
    frame_bytes = width * height * (3 if color_id >= 100 else 1) * (1 if bits <= 8 else 2)
    return _read_ticks(path, _SER_HEADER_BYTES + count * frame_bytes, count, _SER_TICK)


def _read_cine_times(path: Path) -> np.ndarray | None:
    """Return the times in a cine file's tagged blocks, which also hold for a decimated copy."""
    with path.open("rb") as file:
        count, _, setup_offset, index_offset = struct.unpack("<20x4I", file.read(36))
        file.seek(setup_offset + 142)
        offset = setup_offset + int.from_bytes(file.read(2), "little")
        while offset < index_offset:
            file.seek(offset)
            size, block_type = (int.from_bytes(file.read(n), "little") for n in (4, 2))
            if block_type == _CINE_TIME_BLOCK and size >= 8 + 8 * count:
                return _read_ticks(path, offset + 8, count, _CINE_TICK)
            offset += size or index_offset
    return None


def _read_capture_rate(path: Path, metadata: dict[str, str]) -> float | None:
    """Return the capture rate in frames per second that Android or a Sony camera recorded."""
    for key, value in metadata.items():
        if _CAPTURE_RATE_TAG.search(key) and re.fullmatch(r"\d{1,9}(\.\d*)?", value.strip()):
            return float(value)
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _SONY_METADATA_BYTES))
        match = _SONY_CAPTURE_RATE.search(file.read())
    return float(match[1]) if match else None


def _build_capture_clock(path: Path, capture_rate: float) -> VideoClock:
    """Return the clock that undoes the slow motion or time lapse of `path`, if there is any."""
    intervals = np.diff(read_packet_times(path))
    if not len(ratios := capture_rate * intervals[intervals > 0]):  # playback over capture interval
        return VideoClock()
    median = np.quantile(ratios, 0.5, method="lower")
    ratio = float(ratios[np.abs(ratios / median - 1) < 0.5].mean())  # without dropped frames
    is_slowed = ratios > _MIN_SPEED_RATIO**2
    edges = is_slowed[:_EDGE_INTERVAL_COUNT], is_slowed[-_EDGE_INTERVAL_COUNT:]
    logger.debug("%s: captured at %g fps, stretched by %.4g", path, capture_rate, ratio)
    note = (
        f"{path.name} states a capture rate of {capture_rate:g} fps, and plays at another rate. "
        "Times follow the capture rate, unless --fps is given."
    )
    if is_slowed.mean() >= _MIN_SLOWED_FRACTION and not np.any(edges):
        return VideoClock(interval=1 / capture_rate, note=note)  # only the middle was stretched
    is_slow_motion = capture_rate >= _MIN_SLOW_MOTION_FPS and (
        np.quantile(ratios, _MIN_SLOWED_FRACTION) > _MIN_SPEED_RATIO
    )
    if is_slow_motion or ratio < 1 / _MIN_SPEED_RATIO:
        return VideoClock(scale=1 / ratio, note=note)
    return VideoClock()


def read_clock(path: Path, file: InputContainer, stream: VideoStream) -> VideoClock:
    """Return the clock of the video at `path`, open as `file`, after a frame has been decoded."""
    format_name = get_format_name(file)
    if format_name == "cine":
        return VideoClock(times=_read_cine_times(path))
    if format_name in _UNTIMED_FORMATS:
        return VideoClock(scale=None, times=_read_ser_times(path) if format_name == "ser" else None)
    if format_name in _ELEMENTARY_FORMATS:
        rate = stream.codec_context.framerate
        return VideoClock(scale=None, interval=float(1 / rate) if rate else None)
    capture_rate = _read_capture_rate(path, file.metadata | stream.metadata)
    return _build_capture_clock(path, capture_rate) if capture_rate else VideoClock()
