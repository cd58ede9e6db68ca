"""Decoding of a video stream up to its first truncated or damaged packet."""

import logging
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from statevar.inputs.video.containers import Defect, find_defect
from statevar.inputs.video.files import get_format_name, read_packet_times

logger = logging.getLogger(__name__)

_FORMATS_WITH_DURATION = "matroska", "flv", "mxf"  # for most others, FFmpeg only estimates it
_FORMATS_WITH_FRAME_COUNT = "ser", "cine"
_MULTIPLEXED_FORMATS = "mpegts", "mpeg", "dv"  # a packet's position and size do not give its end
# The duration may exceed the last timestamp by this much, since the last frame may be held.
_DURATION_ATOL, _DURATION_RTOL = 0.25, 0.01  # seconds; fraction of the duration
_MAX_PACKET_INTERVAL = 1.5  # packet durations; after a transmission error, more means a loss


class StreamError(Exception):
    """The error after the last intact frame. Its message is "truncated" or "damaged"."""


def _locate_defect(path: Path, format_name: str, stream: VideoStream) -> Defect | None:
    """Return the first defect in the framing of `path` that may affect the frames of `stream`."""
    defect = find_defect(path, format_name)
    # Some AVI writers misalign chunks. FFmpeg counts chunks, so a full count proves no loss.
    if defect and format_name == "avi" and (times := read_packet_times(path)):
        defect = None if round(times[-1] / (stream.time_base or 1)) + 1 == stream.frames else defect
    logger.debug("The framing of %s has the defect %s", path, defect)
    return defect


class StreamDecoder:
    """One pass over `stream` of `file`, which was opened from `path`.

    A StreamError follows the last intact frame if the rest of the recording is lost or cannot be
    timed. If only the end is affected and no stated length contradicts it, `is_incomplete` is set.
    """

    def __init__(self, path: Path, file: InputContainer, stream: VideoStream) -> None:
        self.file, self.stream, self.format_name = file, stream, get_format_name(file)
        self.defect = _locate_defect(path, self.format_name, stream)
        self.is_incomplete = self.defect is not None
        self.end_time, self.packet_count = 0.0, 0  # seconds; intact video packets

    def _demux_packets(self) -> Iterator[av.Packet]:
        """Yield the video packets, and record the time at which the streams end."""
        for packet in self.file.demux():
            is_video = packet.stream is self.stream
            timestamp = packet.dts if packet.pts is None else packet.pts
            # MP4 states a duration per track. Its timecode track is one packet that spans it all.
            if timestamp is not None and (is_video or self.format_name != "mov"):
                end_time = float((timestamp + (packet.duration or 0)) * packet.time_base)
                self.end_time = max(self.end_time, end_time)
            if is_video and packet.size:
                yield packet

    def _is_partial(self, last: av.Packet) -> bool:
        """Return whether the file ends inside the `last` packet."""
        if last.is_corrupt or not self.defect:
            return last.is_corrupt
        if self.format_name in _MULTIPLEXED_FORMATS:
            return self.defect.is_truncation
        return (last.pos or 0) + last.size > self.defect.offset

    def _check_length(self) -> None:
        """Compare the packets that were read with the length that the header states."""
        file, stream, duration = self.file, self.stream, 0.0
        if self.format_name in _FORMATS_WITH_FRAME_COUNT:
            if self.packet_count < (stream.duration or 0):
                raise StreamError("truncated")
        elif self.format_name in _FORMATS_WITH_DURATION:
            duration = (file.duration or 0) / av.time_base
        elif self.format_name == "mov":
            duration = float((stream.duration or 0) * (stream.time_base or 0))
        elif self.format_name == "avi":  # FFmpeg scales its duration down to the bytes present
            duration = float(stream.frames * (stream.time_base or 0))
        if duration - self.end_time > _DURATION_ATOL + _DURATION_RTOL * duration:
            if self.defect:
                raise StreamError("truncated" if self.defect.is_truncation else "damaged")
            self.is_incomplete = True

    def _decode_tail(self, last: av.Packet | None) -> list[av.VideoFrame]:
        """Decode the `last` packet, if any, and return the intact frames that remain."""
        frames: list[av.VideoFrame] = []
        try:
            for packet in [last, None] if last else [None]:
                frames += self.stream.decode(packet)
        except av.InvalidDataError:
            self.is_incomplete = True
        count = next((i for i, frame in enumerate(frames) if frame.is_corrupt), len(frames))
        self.is_incomplete |= count < len(frames)
        if not last:  # B-frames that are displayed before the last decoded frames may be missing
            count = min(count, max(0, len(frames) - self.stream.codec_context.reorder_depth))
        frames = frames[:count]
        for frame in frames:  # only a packet passes on its time base
            frame.time_base = self.stream.time_base
        return frames

    def _decode_packets(self) -> Iterator[av.VideoFrame]:
        defect, has_transmission_error, has_started = self.defect, False, False
        for packet, following in pairwise(chain(self._demux_packets(), [None])):
            assert packet is not None
            if following is None:
                is_partial = self._is_partial(packet)
                self.is_incomplete |= is_partial
                self.packet_count += not is_partial
                yield from self._decode_tail(None if is_partial else packet)
                break
            # MPEG-TS also flags a harmless discontinuity where two files were joined.
            has_transmission_error &= not packet.is_keyframe
            has_transmission_error |= packet.is_corrupt or following.is_corrupt
            if (has_transmission_error and _has_gap(packet, following)) or (
                defect and not defect.is_truncation and (following.pos or 0) > defect.offset
            ):
                yield from self._decode_tail(None)
                raise StreamError("damaged")
            self.packet_count += 1
            for frame in self.stream.decode(packet):
                if not frame.is_corrupt:
                    has_started = True
                    yield frame
                elif has_started:  # a capture may begin with frames that lack their references
                    raise StreamError("damaged")

    def decode_frames(self) -> Iterator[av.VideoFrame]:
        """Yield the intact frames in display order."""
        try:
            yield from self._decode_packets()
        except (av.InvalidDataError, av.ArgumentError, av.BlockingIOError) as error:
            raise StreamError("damaged") from error
        self._check_length()


def _has_gap(packet: av.Packet, following: av.Packet) -> bool:
    """Return whether packets that `following` may depend on are missing after `packet`."""
    if packet.dts is None or following.dts is None or following.is_keyframe:
        return False
    return 0 < _MAX_PACKET_INTERVAL * (packet.duration or 0) < following.dts - packet.dts
