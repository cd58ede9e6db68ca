"""High bit depths, HDR, the formats of scientific cameras, and the identification of videos."""

import struct

import av
import numpy as np
import pytest
from helpers import (
    DOT_FRAMES,
    DOT_X,
    FULL_FRAME_CROP,
    assert_dot_positions,
    find_dot_centers,
    read_datasets,
    run_cli,
    run_cli_json,
    write_video,
)
from PIL import Image

from statevar.inputs.source import TruncatedVideoError
from statevar.inputs.video.files import is_video
from statevar.inputs.video.reader import VideoSource

GRAY_12_BIT = DOT_FRAMES[..., 0].astype("<u2") * 16 + 3
MJPEG = {"codec": "mjpeg", "pix_fmt": "yuvj420p"}
BT709_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]


def write_deep_video(path, values, pix_fmt, colorspace=None, **tags):
    """Encode uint16 gray or RGB `values` losslessly in `pix_fmt`."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("ffv1", 30, width=64, height=48, pix_fmt=pix_fmt, **tags)
        stream.codec_context.colorspace = colorspace or 2
        for pixels in values:
            frame = av.VideoFrame.from_ndarray(pixels, "rgb48le" if pixels.ndim > 2 else "gray16le")
            file.mux(stream.encode(frame.reformat(format=pix_fmt, dst_colorspace=colorspace)))
        file.mux(stream.encode())
    return path


def read_video(path):
    source = VideoSource(path)
    frames = source.read_frames((64, 48), source.compute_intensity_range() or (0, 255))
    times, images = zip(*frames, strict=True)
    return list(times), np.array(images)


def test_prepare_scales_12_bit_values_in_16_bit_video(tmp_path):
    write_deep_video(tmp_path / "a.mkv", GRAY_12_BIT, "gray16le")
    run_cli(tmp_path, "prepare", "a.mkv", *FULL_FRAME_CROP)
    (frames,) = read_datasets(tmp_path, "data.h5", "frames")
    np.testing.assert_allclose(frames[..., 0], (DOT_FRAMES[..., 0] - 40) * (255 / 200), atol=1)


@pytest.mark.parametrize("pix_fmt", ["gray12le", "gbrp16le", "yuv444p16le", "yuv444p10le"])
def test_video_source_scales_dark_high_depth_video(tmp_path, pix_fmt):
    images = read_video(write_deep_video(tmp_path / "a.mkv", GRAY_12_BIT, pix_fmt))[1]
    assert images.min() < 5 < 250 < images.max()


def test_video_source_reads_10_bit_yuv_like_8_bit(tmp_path):
    path = write_deep_video(tmp_path / "a.mkv", DOT_FRAMES * np.uint16(257), "yuv444p10le")
    assert VideoSource(path).compute_intensity_range() is None
    np.testing.assert_allclose(read_video(path)[1], DOT_FRAMES.astype(int), atol=3)


def encode_hlg(signal):
    light = 0.265 * signal**2 @ np.transpose(BT709_TO_BT2020)
    upper = 0.17883277 * np.log((12 * light - 0.28466892).clip(min=0.1)) + 0.55991073
    return np.where(light < 1 / 12, np.sqrt(3 * light), upper)


def encode_pq(signal):
    power = (0.0203 * signal**2.4 @ np.transpose(BT709_TO_BT2020)) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


@pytest.mark.parametrize(("transfer", "encode"), [(18, encode_hlg), (16, encode_pq)])
def test_prepare_tone_maps_hdr_to_colors_of_sdr_recording(tmp_path, transfer, encode):
    values = np.rint(65535 * encode(DOT_FRAMES / 255)).astype(np.uint16)
    tags = {"color_trc": transfer, "color_primaries": 9}
    write_deep_video(tmp_path / "a.mkv", values, "yuv444p10le", colorspace=9, **tags)
    run_cli(tmp_path, "prepare", "a.mkv", *FULL_FRAME_CROP)
    (frames,) = read_datasets(tmp_path, "data.h5", "frames")
    np.testing.assert_allclose(frames, DOT_FRAMES.astype(int), atol=6)


def write_ser(path, values, fps=None, color_id=0, byte_order_flag=0):
    fields = color_id, byte_order_flag, 64, 48, 8 * values.itemsize, len(values)
    ticks = 638 * 10**15 + np.arange(len(values)) * 10**7 // fps if fps else np.empty(0)
    header = struct.pack("<14s4x6I136x", b"LUCAM-RECORDER", *fields)
    path.write_bytes(header + values.tobytes() + ticks.tobytes())
    return path


def write_cine(path, values, fps, is_bayer=False, decimation=None):
    """Write uint16 `values` of 12 bits. With `decimation`, add a time for each frame."""
    count, setup = len(values), bytearray(7240)
    struct.pack_into("<2sH", setup, 140, b"ST", len(setup))
    for offset, value in (768, fps), (808, 4 * is_bayer), (896, 12):
        struct.pack_into("<I", setup, offset, value)
    if decimation:
        ticks = 1_700_000_000 * 2**32 + np.arange(count) * decimation * 2**32 // fps
        setup += struct.pack("<IH2x", 8 + 8 * count, 1002) + ticks.tobytes()
    images = [struct.pack("<II", 8, image.nbytes) + image[::-1].tobytes() for image in values]
    offsets = 84 + len(setup) + 8 * count + len(images[0]) * np.arange(count)
    fields = 44, 2 * is_bayer, 1, count, count, 44, 84, 84 + len(setup)
    header = struct.pack("<2s3H4xI4x4I8x", b"CI", *fields)
    header += struct.pack("<3I2H24x", 40, 64, 48, 1, 16)
    path.write_bytes(header + setup + offsets.tobytes() + b"".join(images))
    return path


def build_bayer_mosaic(frames):
    """Sample RGB `frames` in the RGGB pattern."""
    channels = np.add.outer(np.arange(48) % 2, np.arange(64) % 2)
    return np.take_along_axis(frames, channels[None, ..., None], axis=-1)[..., 0]


@pytest.mark.parametrize(
    ("name", "write", "fps"),
    [
        ("a.mjpeg", lambda path: write_video(path, DOT_FRAMES, **MJPEG), None),
        ("a.h264", lambda path: write_video(path, DOT_FRAMES, 50), 50),
        ("a.ser", lambda path: write_ser(path, GRAY_12_BIT, 200), 200),
        ("a.cine", lambda path: write_cine(path, GRAY_12_BIT, 5000), 5000),
    ],
)
def test_prepare_reads_camera_format_at_its_stated_rate(tmp_path, name, write, fps):
    assert is_video(write(tmp_path / name))
    result = run_cli_json(tmp_path, "prepare", name, *FULL_FRAME_CROP)
    assert (result["time_unit"], result["notes"]) == ("second" if fps else "frame", [])
    assert_dot_positions(tmp_path, DOT_X)
    (time,) = read_datasets(tmp_path, "data.h5", "time")
    np.testing.assert_allclose(time, np.arange(40) / (fps or 1))


def test_video_source_assumes_no_rate_for_stream_without_timing_information(tmp_path):
    options = {"x265-params": "log-level=none:pools=none:vui-timing-info=0"}
    path = write_video(tmp_path / "a.hevc", DOT_FRAMES, codec="libx265", options=options)
    assert read_video(path)[0] == [None] * 40


@pytest.mark.parametrize("byte_order_flag", [0, 1])
@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_video_source_reads_ser_in_either_byte_order(tmp_path, dtype, byte_order_flag):
    values = GRAY_12_BIT + np.random.default_rng(0).integers(0, 20, GRAY_12_BIT.shape)
    path = write_ser(tmp_path / "a.ser", values.astype(dtype), byte_order_flag=byte_order_flag)
    times, images = read_video(path)
    assert times == [None] * 40
    np.testing.assert_allclose(images[..., 0], (DOT_FRAMES[..., 0] - 40) * (255 / 200), atol=3)


@pytest.mark.parametrize(
    "write",
    [
        lambda path, mosaic: write_ser(path, mosaic, color_id=8),
        lambda path, mosaic: write_ser(path, mosaic.astype("<u2") * 16, color_id=8),
        lambda path, mosaic: write_cine(path, mosaic.astype("<u2") * 16, 1000, is_bayer=True),
    ],
)
def test_video_source_demosaics_bayer_frames(tmp_path, write):
    images = read_video(write(tmp_path / "a", build_bayer_mosaic(DOT_FRAMES)))[1]
    np.testing.assert_allclose(find_dot_centers(images)[0], DOT_X, atol=0.6)
    red, green, blue = images[0, 24, 32]
    assert red > 230 > green > blue > 100


def test_video_source_uses_frame_times_of_decimated_cine(tmp_path):
    times = read_video(write_cine(tmp_path / "a.cine", GRAY_12_BIT, 1000, decimation=4))[0]
    np.testing.assert_allclose(times, np.arange(40) / 250, atol=1e-9)


@pytest.mark.parametrize("write", [write_ser, write_cine])
def test_video_source_rejects_truncated_camera_file(tmp_path, write):
    path = write(tmp_path / "a", GRAY_12_BIT, 1000)
    path.write_bytes(path.read_bytes()[:-10_000])
    with pytest.raises(TruncatedVideoError, match="after 38 frames"):
        read_video(path)


def test_is_video_accepts_damaged_videos_and_rejects_other_files(tmp_path):
    content = write_video(tmp_path / "intact.mp4", DOT_FRAMES).read_bytes()
    (tmp_path / "without_index.mp4").write_bytes(content[: len(content) // 3])
    (tmp_path / "without_suffix").write_bytes(content)
    write_video(tmp_path / "animation.gif", DOT_FRAMES, codec="gif", pix_fmt="rgb8")
    expected = set(tmp_path.iterdir())
    for suffix in "txt", "mp4", "ts", "h264", "m4v", "mjpeg", "dv", "ser":
        (tmp_path / f"text.{suffix}").write_text("time,angle\n0,1\n" * 50)
    for suffix in "png", "jpg", "gif", "avif":
        Image.fromarray(DOT_FRAMES[0]).save(tmp_path / f"image.{suffix}")
    Image.fromarray(DOT_FRAMES[0]).save(tmp_path / "image", "JPEG")
    (tmp_path / "playlist.mp4").write_text("ffconcat version 1.0\nfile intact.mp4\n")
    (tmp_path / "empty.mov").touch()
    for name in "audio.mp4", "audio.mka", "audio.wav":
        with av.open(str(tmp_path / name), "w") as file:
            stream = file.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
            silence.sample_rate = 8000
            file.mux(stream.encode(silence) + stream.encode())
    assert set(filter(is_video, tmp_path.iterdir())) == expected
