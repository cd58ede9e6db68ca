"""Truncated and damaged videos: either an error, or only intact frames at their true times."""

import av
import numpy as np
import pytest
from helpers import (
    FULL_FRAME_CROP,
    assert_dot_positions,
    find_dot_centers,
    read_datasets,
    render_dot_frames,
    run_cli,
    run_cli_json,
    write_video,
)

from statevar.inputs.source import TruncatedVideoError
from statevar.inputs.video.files import is_video
from statevar.inputs.video.reader import VideoSource

FPS, X = 25, 8 + 0.8 * np.arange(60)
NOISE = np.random.default_rng(0).integers(0, 14, (60, 48, 64, 3), dtype=np.uint8)
FRAMES = render_dot_frames(X) + NOISE
MJPEG = {"codec": "mjpeg", "pix_fmt": "yuvj420p"}
H264 = {"options": {"crf": "12"}}
MPEG2 = {"codec": "mpeg2video", "bit_rate": 10**6, "max_b_frames": 2}
VP8 = {"codec": "libvpx", "bit_rate": 10**6}
WITH_STATED_LENGTH = {
    "a.mp4": H264 | {"container_options": {"movflags": "faststart"}},
    "a.mkv": H264,
    "a.avi": MJPEG,
    "a.flv": H264,
    "a.mxf": MPEG2,
}
WITHOUT_STATED_LENGTH = {
    "live.webm": VP8 | {"container_options": {"live": "1"}},
    "a.wmv": {"codec": "wmv2", "bit_rate": 10**6},
    "a.ts": H264,
    "a.m2ts": H264,
    "a.mpg": MPEG2,
    "a.m2v": MPEG2,
    "a.ogv": VP8,
    "a.y4m": {"codec": "rawvideo"},
    "a.gif": {"codec": "gif", "pix_fmt": "rgb8"},
}
ENCODER_OPTIONS = WITH_STATED_LENGTH | WITHOUT_STATED_LENGTH


def write_modified_video(directory, name, modify):
    path = write_video(directory / name, FRAMES, FPS, **ENCODER_OPTIONS[name])
    path.write_bytes(modify(path.read_bytes()))
    return path


def truncate_content(content):
    return content[: len(content) * 2 // 3 + 7]


def zero_middle(content):
    start, count = len(content) // 2, len(content) // 6
    return content[:start] + bytes(count) + content[start + count :]


def read_intact_frames(source):
    """Assert that the frames of `source` show the dot where it was at their times. Count them."""
    times, images = map(np.array, zip(*source.read_frames((64, 48), (0, 255)), strict=True))
    centers = find_dot_centers(images - 20.0)[0]
    np.testing.assert_allclose(centers, X[0] + 0.8 * FPS * (times - times[0]), atol=0.5)
    return len(times)


@pytest.mark.parametrize("name", ENCODER_OPTIONS)
def test_video_source_reads_intact_file_without_note(tmp_path, name):
    source = VideoSource(write_modified_video(tmp_path, name, bytes))
    assert (read_intact_frames(source), source.notes) == (60, [])


@pytest.mark.parametrize("name", WITH_STATED_LENGTH)
def test_video_source_rejects_file_shorter_than_its_stated_length(tmp_path, name):
    path = write_modified_video(tmp_path, name, truncate_content)
    assert is_video(path)
    with pytest.raises(TruncatedVideoError, match="is truncated after"):
        read_intact_frames(VideoSource(path))


@pytest.mark.parametrize("name", WITHOUT_STATED_LENGTH)
def test_video_source_notes_truncation_of_stream(tmp_path, name):
    source = VideoSource(write_modified_video(tmp_path, name, truncate_content))
    assert 10 < (count := read_intact_frames(source)) < 45
    assert source.notes == [f"{name} seems to be truncated. Its first {count} frames are intact."]


@pytest.mark.parametrize("name", [name for name in ENCODER_OPTIONS if name != "a.gif"])
def test_video_source_rejects_zeroed_packets(tmp_path, name):
    source = VideoSource(write_modified_video(tmp_path, name, zero_middle))
    try:
        read_intact_frames(source)
    except TruncatedVideoError as error:
        assert "is damaged after" in str(error)
    else:  # the demuxer found no later packet
        assert "truncated" in source.notes[0]


def test_prepare_rejects_truncated_video_with_timecode_track(tmp_path):
    path = tmp_path / "a.mov"
    with av.open(str(path), "w", options={"movflags": "faststart"}) as file:
        file.metadata["timecode"] = "01:00:00:00"
        stream = file.add_stream("mjpeg", FPS, width=64, height=48, pix_fmt="yuvj420p")
        for pixels in FRAMES:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
    path.write_bytes(truncate_content(path.read_bytes()))
    with av.open(str(path)) as file:
        assert file.streams.data
    assert "a.mov is truncated after" in run_cli(tmp_path, "prepare", "a.mov", status=1).stderr


def test_video_source_rejects_lost_transport_packets(tmp_path):
    path = write_modified_video(tmp_path, "a.ts", lambda c: c[: 188 * 80] + c[188 * 101 :])
    with pytest.raises(TruncatedVideoError, match="is damaged after"):
        read_intact_frames(VideoSource(path))


@pytest.mark.parametrize(
    ("name", "modify"),
    [
        ("a.mp4", lambda content: content + b"\0\0\x01\x0a\x0e\0\0\0vendor trailer"),
        ("a.avi", lambda content: content[:-100]),  # part of the index
        ("a.gif", lambda content: content[:-1]),  # the trailer
        ("a.ts", lambda content: b"\0" * 50 + content),
    ],
)
def test_video_source_keeps_all_frames_if_defect_is_outside_them(tmp_path, name, modify):
    source = VideoSource(write_modified_video(tmp_path, name, modify))
    assert (read_intact_frames(source), len(source.notes)) == (60, name == "a.gif")


def test_prepare_reads_damaged_video_only_up_to_end_flag(tmp_path):
    write_modified_video(tmp_path, "a.avi", zero_middle)
    assert "a.avi is damaged after" in run_cli(tmp_path, "prepare", "a.avi", status=1).stderr
    run_cli(tmp_path, "prepare", "a.avi", "--end", 0.8, *FULL_FRAME_CROP)
    assert_dot_positions(tmp_path, X[:21])


def test_prepare_reports_truncated_stream_and_keeps_true_times(tmp_path):
    write_modified_video(tmp_path, "a.wmv", truncate_content)
    result = run_cli_json(tmp_path, "prepare", "a.wmv", *FULL_FRAME_CROP)
    assert "a.wmv seems to be truncated" in result["notes"][0]
    (time,) = read_datasets(tmp_path, "data.h5", "time")
    assert_dot_positions(tmp_path, X[0] + 0.8 * FPS * time)
