"""Decoding of each container, codec, orientation and pixel format."""

from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import (
    DOT_FRAMES,
    DOT_X,
    FULL_FRAME_CROP,
    assert_dot_positions,
    read_datasets,
    render_dot_frames,
    run_cli,
    run_cli_json,
    write_video,
)

from statevar.inputs.discovery import find_sources

HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none:crf=18"}}
HDR = {"pix_fmt": "yuv420p10le", "color_trc": 18, "color_primaries": 9}  # as phones record it
ENCODER_OPTIONS = {
    "a.mp4": {},
    "a.MOV": HEVC,
    "hdr.mov": HEVC | HDR,
    "a.mkv": {"pix_fmt": "yuv422p10le"},
    "a.avi": {},
    "a.webm": {"codec": "libvpx-vp9"},
    "a.gif": {"codec": "gif", "pix_fmt": "rgb8"},
    "a.mts": {},
}


@pytest.mark.parametrize("name", ENCODER_OPTIONS)
def test_video_source_yields_frames_in_order_with_timestamps(tmp_path, name):
    write_video(
        tmp_path / name,
        DOT_FRAMES * (DOT_FRAMES > 40) if "gif" in name else DOT_FRAMES,
        **ENCODER_OPTIONS[name],
    )
    assert run_cli_json(tmp_path, "prepare", name, *FULL_FRAME_CROP)["time_unit"] == "second"
    assert_dot_positions(tmp_path, DOT_X)
    time, clip = read_datasets(tmp_path, "data.h5", "time", "clip")
    np.testing.assert_allclose(time, np.arange(40) / 30, atol=2e-3 if "gif" in name else 1e-4)
    assert not clip.any()


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("quarter_turns", range(4))
def test_video_source_applies_display_matrix(tmp_path, quarter_turns, mirror):
    upright = render_dot_frames(12, DOT_X, size=(48, 64))
    recorded = np.rot90(upright[:, :, ::-1] if mirror else upright, -quarter_turns, axes=(1, 2))
    write_video(tmp_path / "a.mp4", recorded, rotation=(90 * quarter_turns, mirror))
    run_cli(tmp_path, "prepare", "a.mp4", "--crop", "0,0,48,64")
    assert_dot_positions(tmp_path, 12, DOT_X)


def test_video_source_applies_sample_aspect_ratio(tmp_path):
    narrow = DOT_FRAMES.reshape(40, 48, 32, 2, 3).mean(axis=3).astype(np.uint8)
    write_video(tmp_path / "a.mp4", narrow, sample_aspect_ratio=Fraction(2))
    run_cli(tmp_path, "prepare", "a.mp4", *FULL_FRAME_CROP)
    assert_dot_positions(tmp_path, DOT_X)


@pytest.mark.parametrize(("order", "second_field_row"), [("tff", 1), ("bff", 0)])
def test_video_source_deinterlaces_to_first_field(tmp_path, order, second_field_row):
    x = 32 + 20 * np.sin(np.arange(80) / 7)
    interlaced = render_dot_frames(x[::2])
    interlaced[:, second_field_row::2] = render_dot_frames(x[1::2])[:, second_field_row::2]
    with av.open(str(tmp_path / "a.mts"), "w") as file:
        options = {"flags": "+ildct+ilme", "crf": "10"}
        stream = file.add_stream("libx264", 30, options, width=64, height=48)
        graph = av.filter.Graph()
        buffer = graph.add_buffer(width=64, height=48, format="yuv420p", time_base=Fraction(1, 30))
        graph.link_nodes(buffer, graph.add("setfield", order), graph.add("buffersink")).configure()
        for index, pixels in enumerate(interlaced[..., [0, 0, 0]].copy()):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
            frame.pts = index
            graph.push(frame)
            file.mux(stream.encode(graph.pull()))
        file.mux(stream.encode())
    run_cli(tmp_path, "prepare", "a.mts", *FULL_FRAME_CROP)
    assert_dot_positions(tmp_path, x[::2], atol=0.5)  # blended fields would be 1.4 pixels ahead
    np.testing.assert_allclose(
        *read_datasets(tmp_path, "data.h5", "time"), np.arange(40) / 30, atol=1e-4
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_video_source_ignores_longer_audio_and_cover_art(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as file:
        audio = file.add_stream("aac", 8000, layout="mono")
        cover = file.add_stream("mjpeg", width=128, height=128, pix_fmt="yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic.value
        video = file.add_stream("libx264", 30, width=64, height=48)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 24000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        file.mux(audio.encode(silence) + audio.encode())
        for stream, frames in (cover, np.zeros((1, 128, 128, 3), np.uint8)), (video, DOT_FRAMES):
            for pixels in frames:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            file.mux(stream.encode())
    run_cli(tmp_path, "prepare", name, *FULL_FRAME_CROP)
    assert_dot_positions(tmp_path, DOT_X)


def test_video_source_accepts_non_utf8_title(tmp_path):
    path = write_video(tmp_path / "a.avi", DOT_FRAMES, codec="mpeg4", title="cafe-title")
    path.write_bytes(path.read_bytes().replace(b"cafe-title", b"caf\xe9-title"))
    assert run_cli_json(tmp_path, "prepare", "a.avi")["frames"] == 40


@pytest.mark.parametrize(
    ("color_space", "is_full_range"), [("ITU601", False), ("ITU709", False), ("ITU709", True)]
)
def test_video_source_preserves_colors_when_resizing(tmp_path, color_space, is_full_range):
    color = [200, 60, 30]
    frame = av.VideoFrame.from_ndarray(np.full((128, 128, 3), color, np.uint8), "rgb24").reformat(
        format="yuv420p",
        dst_colorspace=color_space,
        dst_color_range="JPEG" if is_full_range else "MPEG",
    )
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        options = {"colorspace": "bt709" if color_space == "ITU709" else "smpte170m"}
        options["color_range"] = "pc" if is_full_range else "tv"
        stream = file.add_stream("libx264", 30, options, width=128, height=128)
        file.mux(stream.encode(frame) + stream.encode())
    (source,) = find_sources([tmp_path / "a.mp4"], output_directory=tmp_path / "run")
    for side in 128, 50, 32:
        ((_, image),) = source.read_frames((side, side), (0, 255))
        np.testing.assert_allclose(image.mean(axis=(0, 1)), color, atol=4)
