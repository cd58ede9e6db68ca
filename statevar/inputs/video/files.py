"""Opening and identification of video files, restricted to self-contained formats."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from statevar.errors import StatevarError
from statevar.inputs.source import wrap_read_errors
from statevar.inputs.video.containers import match_video_signature

# Without these options, FFmpeg follows a playlist with a video suffix to other files and to URLs.
_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,gif,mpeg,mpegts,asf,flv,ogg,mxf,dv,h264,hevc,m4v,"
    "mpegvideo,yuv4mpegpipe,mjpeg,jpeg_pipe,mpjpeg,ser,cine",
}
# With fewer packets, these formats are still images. A JPEG may append previews and a gain map.
_MIN_PACKET_COUNTS = {"gif": 2, "mjpeg": 4, "jpeg_pipe": 4}


def open_container(path: Path) -> InputContainer:
    """Open `path` with FFmpeg, which may access no other file and no URL."""
    return av.open(str(path.absolute()), options=_OPTIONS)


def get_format_name(file: InputContainer) -> str:
    """Return the first name of the demuxer of `file`, such as "mov" for MP4."""
    return file.format.name.split(",")[0]


def _select_stream(file: InputContainer) -> VideoStream | None:
    """Return the best video stream that is not cover art."""
    videos = [s for s in file.streams.video if Disposition.attached_pic not in s.disposition]
    return next((s for s in videos if s is file.streams.best("video")), next(iter(videos), None))


@contextmanager
def open_stream(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open `path` and its video stream. FFmpeg's errors become a StatevarError that names it."""
    with wrap_read_errors(path, av.FFmpegError), open_container(path) as file:
        if not (stream := _select_stream(file)):
            raise StatevarError(f"Cannot read {path}: it has no video stream.")
        if not stream.codec_context:
            raise StatevarError(f"Cannot read {path}: FFmpeg does not support its codec.")
        stream.codec_context.thread_type = "AUTO"
        yield file, stream


def read_packet_times(path: Path) -> list[float]:
    """Return the decoding timestamps of the video packets of `path`, in seconds."""
    with open_stream(path) as (file, stream):
        return [float(p.dts * p.time_base) for p in file.demux(stream) if p.dts is not None]


def read_title(path: Path) -> str | None:
    """Return the title in the metadata of the video at `path`, or None if absent or unreadable."""
    with suppress(OSError, av.FFmpegError), open_container(path) as file:
        return file.metadata.get("title")
    return None


def is_video(path: Path) -> bool:
    """Return whether the content of `path` is a video in a supported format, even if damaged."""
    has_signature = None
    with suppress(OSError, av.FFmpegError):
        if not path.is_file() or (has_signature := match_video_signature(path)) is False:
            return False
        with open_container(path) as file:
            if not (stream := _select_stream(file)):
                return bool(has_signature) and not file.streams
            if min_count := _MIN_PACKET_COUNTS.get(get_format_name(file)):
                packets = (packet for packet in file.demux(stream) if packet.size)
                if len(list(islice(packets, min_count))) < min_count:
                    return False
            # FFmpeg opens any file with the suffix of a raw stream, but finds no frame size.
            return bool(has_signature or not stream.codec_context or stream.codec_context.width)
    return bool(has_signature)
