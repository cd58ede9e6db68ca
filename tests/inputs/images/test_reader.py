"""Reading of image sequences, through `prepare`."""

from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from helpers import (
    DOT_FRAMES,
    DOT_X,
    FULL_FRAME_CROP,
    assert_dot_positions,
    read_datasets,
    run_cli,
    run_cli_json,
)
from natsort import natsorted
from PIL import Image, ImageOps

from statevar.inputs.images.sequences import find_image_sequence
from statevar.inputs.images.tiff import read_tiff_frame

FRAMES_12_BIT = (DOT_FRAMES - 40).astype(np.uint16) * 16


def write_rotated_image(path, frame):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frame)).save(path, exif=exif, quality=95)


def write_transparent_image(path, frame):
    """Write `frame` with a transparent background, whose white color values must not appear."""
    pixels = np.dstack([frame, np.full(frame.shape[:2], 255, np.uint8)])
    pixels[:, :, :3][pixels[:, :, 0] == 40] = 255
    pixels[:, :, 3][frame[:, :, 0] == 40] = 0
    Image.fromarray(pixels).save(path)


def write_ppm(path, values, max_value):
    path.write_bytes(f"P6 64 48 {max_value}\n".encode() + values.astype(">u2").tobytes())


def write_planar_tiff(path, values):
    tifffile.imwrite(path, values.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


IMAGE_WRITERS = {
    "color.PNG": lambda path, n: Image.fromarray(DOT_FRAMES[n]).save(path),
    "gray.bmp": lambda path, n: Image.fromarray(DOT_FRAMES[n, ..., 0]).save(path),
    "12-bit.png": lambda path, n: Image.fromarray(FRAMES_12_BIT[n, ..., 0]).save(path),
    "12-bit color.png": lambda path, n: cv2.imencode(".png", FRAMES_12_BIT[n, ..., ::-1])[1].tofile(
        path
    ),
    "12-bit color.tif": lambda path, n: tifffile.imwrite(path, FRAMES_12_BIT[n], compression="lzw"),
    "float.TIFF": lambda path, n: tifffile.imwrite(path, np.float32(DOT_FRAMES[n, ..., 0] * 1e-5)),
    "double color.tif": lambda path, n: tifffile.imwrite(
        path, DOT_FRAMES[n] / 255, photometric="rgb"
    ),
    "planar.tif": lambda path, n: write_planar_tiff(path, FRAMES_12_BIT[n]),
    "channels.tif": lambda path, n: tifffile.imwrite(
        path, FRAMES_12_BIT[n].transpose(2, 0, 1)[:2], imagej=True, metadata={"axes": "CYX"}
    ),
    "10-bit.ppm": lambda path, n: write_ppm(path, FRAMES_12_BIT[n] // 4, 1023),
    "10-bit in 16.ppm": lambda path, n: write_ppm(path, FRAMES_12_BIT[n] // 4, 65535),
    "rotated.JPG": lambda path, n: write_rotated_image(path, DOT_FRAMES[n]),
}


def write_images(directory, kind, indices=range(40)):
    directory.mkdir(parents=True)
    for index in indices:
        IMAGE_WRITERS[kind](directory / f"é {index} {kind}", index)


@pytest.mark.parametrize("kind", IMAGE_WRITERS)
def test_image_sequence_is_read_in_natural_order(tmp_path, kind):
    write_images(tmp_path / "é clip", kind)
    for non_image in (f"._é 1 {kind}", ".DS_Store", "Thumbs.db"):
        (tmp_path / "é clip" / non_image).write_text("not an image")
    assert run_cli_json(tmp_path, "prepare", "é clip", *FULL_FRAME_CROP)["time_unit"] == "frame"
    assert_dot_positions(tmp_path, DOT_X)
    assert len(np.unique(*read_datasets(tmp_path, "data.h5", "frames"))) > 100


def test_image_sequence_composites_transparency_on_gray(tmp_path):
    (tmp_path / "clip").mkdir()
    for index, frame in enumerate(DOT_FRAMES):
        write_transparent_image(tmp_path / "clip" / f"{index}.png", frame)
    run_cli(tmp_path, "prepare", "clip", *FULL_FRAME_CROP)
    expected = np.where(DOT_FRAMES[..., :1] == 40, 128, DOT_FRAMES)
    np.testing.assert_array_equal(*read_datasets(tmp_path, "data.h5", "frames"), expected)


def test_image_sequence_maps_numbering_gap_to_time_gap(tmp_path):
    indices = np.delete(np.arange(40), [7, *range(20, 26)])
    write_images(tmp_path / "clip", "color.PNG", indices)
    run_cli(tmp_path, "prepare", "clip", "--fps", 20)
    time, clip = read_datasets(tmp_path, "data.h5", "time", "clip")
    np.testing.assert_allclose(time, indices / 20, atol=1e-9)
    assert np.bincount(clip).tolist() == [19, 14]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_tiff_frame_applies_orientation(tmp_path, orientation):
    values = np.arange(12, dtype=np.uint16).reshape(3, 4)
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(274, "H", 1, orientation)])
    image = Image.fromarray(values)
    image.getexif()[274] = orientation
    np.testing.assert_array_equal(
        read_tiff_frame(tmp_path / "a.tif"), ImageOps.exif_transpose(image)
    )


def format_clock(seconds, pattern):
    return (datetime(2026, 3, 31, 23, 59, 58) + timedelta(seconds=seconds)).strftime(pattern)


INDICES = [*range(7), *range(8, 40)]  # frame 7 is missing
# The name of frame n, and the frame interval in seconds that the names state.
NAME_FORMATS = {
    "decimal": (lambda n: f"t_{round(0.05 * n, 2)}", None),
    "shortest decimal": (lambda n: f"t={0.25 * n:g}", None),
    "rounded decimal": (lambda n: f"t{n / 30:.2f}", None),
    "decimal comma": (lambda n: f"t{n / 8:g}".replace(".", ","), None),
    "exponent": (lambda n: f"t_{n * 2e-5:g}", None),
    "seconds": (lambda n: f"{0.04 * n:.2f}s", 0.04),
    "milliseconds": (lambda n: f"cam2_{round(n * 100 / 3)}ms", 1 / 30),
    "label after counter": (lambda n: f"t{n:03}s1", None),
    "step of 10": (lambda n: f"t{10 * n}_cam2", None),
    "hyphen": (lambda n: f"frame-{n}", None),
    "negative": (lambda n: f"img{n - 12:06}", None),
    "dot before counter": (lambda n: f"shot1.{n + 1}", None),
    "decimal roll-over": (lambda n: f"IMG_{(n + 9980) % 9999 + 1:04}", None),
    "binary roll-over": (lambda n: f"f{(n + 65520) % 65536}", None),
    "counter and value": (lambda n: f"{n:03}_x{n * n % 17}", None),
    "counter and label": (lambda n: f"{n:03}_{'up' if n % 9 else 'down'}", None),
    "counter and hash": (lambda n: f"{n:03}_{n * 2654435761 % 2**32:x}", None),
    "padded fields": (lambda n: f"img_channel000_position000_time{n:09}_z000", None),
    "epoch": (lambda n: f"{1403636579763555584 + n * 50_000_000 + n * n % 7 * 128}", None),
    "epoch decimal": (lambda n: f"{1305031102.175304 + n / 30:.6f}", None),
    "clock": (lambda n: format_clock(10 * n, "%Y%m%d_%H%M%S"), 10),
    "rounded clock": (lambda n: format_clock(2.5 * n, "%Y%m%d%H%M%S"), 2.5),
    "minutes": (lambda n: format_clock(300 * n, "%Y-%m-%d_%H%M"), 300),
    "ISO": (lambda n: format_clock(n / 8, "%Y-%m-%dT%H-%M-%S.%fZ"), 1 / 8),
    "clock milliseconds": (lambda n: format_clock(n / 30, "%Y%m%d_%H%M%S_%f")[:-3], 1 / 30),
    "day first": (lambda n: format_clock(60 * n, "%d-%m-%Y %H.%M.%S"), 60),
    "12 hours": (lambda n: format_clock(3600 * n, "%Y-%m-%d at %I.%M.%S %p"), 3600),
    "clock and counter": (lambda n: format_clock(n / 4, "%Y%m%d_%H%M%S") + f"_{n:04}", None),
    "counter in second": (lambda n: format_clock(n / 5, "%Y%m%d%H%M%S") + f"-{n % 5:02}", None),
    "constant clock": (lambda n: f"VID_20260301_120050_{n:03}", None),
    "timecode": (lambda n: f"00_00_{n // 24:02}_{n % 24:02}", None),
    "time alone": (lambda n: format_clock(10 * n, "%H%M%S"), None),
    "date alone": (lambda n: format_clock(86400 * n, "%Y-%m-%d"), None),
    "six digits": (lambda n: f"{n:06}", None),
}


def find_sequence(stems):
    return find_image_sequence([Path(f"{stem}.jpg") for stem in natsorted(stems)])


@pytest.mark.parametrize("kind", NAME_FORMATS)
def test_find_image_sequence_recovers_order_gaps_and_interval(kind):
    format_name, interval = NAME_FORMATS[kind]
    stems = list(map(format_name, INDICES))
    sequence = find_sequence([*stems, "background", "dark_1", "dark_2"])
    assert [file.stem for file in sequence.files] == stems
    assert sequence.ticks.tolist() == INDICES
    if interval:
        np.testing.assert_allclose(sequence.timestamps, interval * sequence.ticks, rtol=0.005)
    else:
        assert sequence.timestamps is None


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        ([f"take{t}-{n}" for t in (1, 2) for n in range(3)], [0, 1, 2, 12, 13, 14]),
        ([f"{t}_{n}" for t in "ab" for n in range(4)], [0, 1, 2, 3, 13, 14, 15, 16]),
        ([f"t{t}" for t in (0.01, 0.013, 0.2, 0.21, 0.9)], [0, 1, 2, 3, 4]),
        ([f"20260301_12005{s}{n}" for s in "89" for n in ("", "(1)", "(2)")], [0, 1, 2, 3, 4, 5]),
        (["f1", "f2", "f3", "f4", "f5", "f3 copy", "f3 (1)"], [0, 1, 2, 3, 4]),
        ([f"f{n}" for n in (1, 2, 3, 5, 8, 9, 11, 14)], [0, 1, 2, 4, 7, 8, 10, 13]),
        (["09-40", "09-50", "10-00", "10-10", "10-30"], [0, 1, 2, 3, 5]),
        (["12-00-40", "12-00-50", "12-01-00", "12-01-10", "12-01-20", "12-01-30"], [*range(6)]),
        (["t_-0.4", "t_-0.3", "t_-0.2", "t_-0.1"], [0, 1, 2, 3]),
        (["x91_f1", "x17_f2", "x55_f3", "x3_f4", "x60_f5"], [0, 1, 2, 3, 4]),
        (["1", "2", "3", "4", "5", "2026_setup"], [0, 1, 2, 3, 4]),
    ],
)
def test_find_image_sequence_handles_restarts_and_irregular_names(stems, expected):
    sequence = find_sequence(stems)
    assert [file.stem for file in sequence.files] == stems[: len(expected)]
    assert sequence.ticks.tolist() == expected


@pytest.mark.parametrize(("kind", "interval"), [("decimal", 1), ("clock", 10)])
def test_prepare_orders_images_by_time_and_skips_background(tmp_path, kind, interval):
    (tmp_path / "clip").mkdir()
    for index in INDICES:
        Image.fromarray(DOT_FRAMES[index]).save(
            tmp_path / f"clip/{NAME_FORMATS[kind][0](index)}.png"
        )
    Image.new("RGB", (64, 48)).save(tmp_path / "clip/background.jpg")
    result = run_cli_json(tmp_path, "prepare", "clip", *FULL_FRAME_CROP)
    assert result["clips"] == 1
    assert "background.jpg" in result["notes"][-1]
    assert_dot_positions(tmp_path, DOT_X[INDICES])
    (time,) = read_datasets(tmp_path, "data.h5", "time")
    np.testing.assert_allclose(time, interval * np.array(INDICES), atol=1e-6)


def test_prepare_reads_unnumbered_images_in_natural_order(tmp_path):
    for name, frame in zip("abcde", DOT_FRAMES, strict=False):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
    run_cli(tmp_path, "prepare", ".", *FULL_FRAME_CROP)
    assert_dot_positions(tmp_path, DOT_X[:5])


def test_image_sequences_load_from_chen_et_al_layout(tmp_path):
    for clip in range(11):
        write_images(tmp_path / "system" / str(clip), "color.PNG", range(3 * clip, 3 * clip + 6))
    np.save(tmp_path / "system/states.npy", np.zeros((11, 6, 4)))
    assert run_cli_json(tmp_path, "prepare", "system", *FULL_FRAME_CROP)["clips"] == 11
    assert_dot_positions(tmp_path, np.concatenate([DOT_X[3 * clip :][:6] for clip in range(11)]))
