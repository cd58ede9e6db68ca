"""Reading of arrays and TIFF stacks in each format, axis order and data type."""

import h5py
import numpy as np
import psutil
import pytest
import scipy.io
import tifffile
from helpers import (
    DOT_FRAMES,
    DOT_X,
    FULL_FRAME_CROP,
    assert_dot_positions,
    read_datasets,
    run_cli_json,
)
from PIL import Image

from statevar.inputs.discovery import find_sources
from statevar.inputs.loading import load_frames

FRAMES_12_BIT = (DOT_FRAMES - 40).astype(np.uint16) * 16


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(f"entry/{name}", data=values, compression="gzip")
        file["alias"] = h5py.SoftLink("/entry")


def write_tiff_pages(path, pages):
    with tifffile.TiffWriter(path) as file:
        for page in pages:
            file.write(page)


def write_tiff_with_pillow(path):
    first, *others = map(Image.fromarray, DOT_FRAMES)
    first.save(path, save_all=True, append_images=others, compression="tiff_lzw")


def write_matlab_73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["video"] = values.T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


ARRAY_WRITERS = {
    "gray.mat": lambda path: scipy.io.savemat(
        path, {"video": np.moveaxis(FRAMES_12_BIT[..., 0], 0, -1), "fps": 30, "title": "a"}
    ),
    "color.mat": lambda path: scipy.io.savemat(
        path, {"video": np.moveaxis(DOT_FRAMES, 0, -1)}, do_compression=True
    ),
    "gray-7.3.mat": lambda path: write_matlab_73(
        path, np.moveaxis(DOT_FRAMES[..., 0] / 255, 0, -1)
    ),
    "color-7.3.mat": lambda path: write_matlab_73(path, np.moveaxis(DOT_FRAMES, 0, -1)),
    "slices.tif": lambda path: tifffile.imwrite(
        path, FRAMES_12_BIT[..., 0], imagej=True, byteorder=">", metadata={"axes": "ZYX"}
    ),
    "unlabeled.ome.tif": lambda path: tifffile.imwrite(path, FRAMES_12_BIT[..., 0]),
    "plain.npy": lambda path: np.save(path, DOT_FRAMES),
    "floats.npy": lambda path: np.save(path, DOT_FRAMES[..., 0] / 255 - 3),
    "labels.npy": lambda path: np.save(path, DOT_FRAMES // 20 - 2),
    "clips.npy": lambda path: np.save(
        path, DOT_FRAMES.reshape(4, 10, 48, 64, 3).astype(">i4") * 1000
    ),
    "a.npz": lambda path: np.savez_compressed(
        path, time=DOT_X, video=DOT_FRAMES.transpose(0, 3, 1, 2)
    ),
    "a.h5": lambda path: write_hdf5(path, data=FRAMES_12_BIT, time=DOT_X),
    "two.hdf5": lambda path: write_hdf5(path, dark=0 * FRAMES_12_BIT, frames=FRAMES_12_BIT[..., 0]),
    "12-bit.tif": lambda path: tifffile.imwrite(path, FRAMES_12_BIT),
    "pages.tif": lambda path: write_tiff_pages(path, FRAMES_12_BIT[..., 0]),
    "pillow.tiff": write_tiff_with_pillow,
    "channels.tif": lambda path: tifffile.imwrite(
        path, FRAMES_12_BIT.transpose(0, 3, 1, 2)[:, :2], imagej=True, metadata={"axes": "TCYX"}
    ),
}


@pytest.mark.parametrize("name", ARRAY_WRITERS)
def test_array_sources_read_each_file_format(tmp_path, name):
    ARRAY_WRITERS[name](tmp_path / name)
    assert run_cli_json(tmp_path, "prepare", name, *FULL_FRAME_CROP)["clips"] == (
        4 if "clips" in name else 1
    )
    assert_dot_positions(tmp_path, DOT_X)


@pytest.mark.parametrize("seed", range(40))
def test_array_sources_normalize_axes_dtype_and_range(tmp_path, seed):
    rng = np.random.default_rng(seed)
    axes = rng.choice(["tyx", "tyxc", "tcyx", "ntyx", "ntyxc", "ntcyx", "nctyx"])
    clip_count = rng.choice([1, 2, 5]) if "n" in axes else 1
    channel_count = rng.choice([1, 3]) if "c" in axes else 1
    frames = rng.integers(0, 256, (clip_count, rng.integers(5, 9), 16, 24, channel_count))
    frames.flat[:2] = 0, 255
    dtype, scale, offset = [
        ("u1", 1, 0),
        ("<u2", 16, 0),
        (">i4", 3, -400),
        ("f4", 1e-9, 0),
        ("f8", 7e5, 1e9),
    ][seed % 5]
    values = np.einsum(f"ntyxc->{axes}", frames * scale + offset).astype(
        dtype, order=rng.choice(["C", "F"])
    )
    path = tmp_path / f"a.{rng.choice(['npy', 'npz', 'h5'])}"
    {".npy": np.save, ".npz": np.savez, ".h5": lambda p, v: write_hdf5(p, v=v)}[path.suffix](
        path, values
    )
    sources = find_sources([path], output_directory=tmp_path / "run")
    prepared = load_frames(sources, frame_size=24)
    assert np.bincount(prepared.clip).tolist() == [frames.shape[1]] * clip_count
    expected = np.broadcast_to(frames.reshape(-1, 16, 24, channel_count), prepared.frames.shape)
    np.testing.assert_array_equal(prepared.frames, expected)


IRREGULAR_TIMES = np.cumsum(np.random.default_rng(0).uniform(40, 60, 40))
PLANE_TIMES = {"DeltaT": IRREGULAR_TIMES.repeat(4).tolist(), "DeltaTUnit": ["ms"] * 160}


@pytest.mark.parametrize(
    ("name", "axes", "counts", "metadata", "expected"),
    [
        ("a.tif", "TCYX", [4], {"finterval": 0.05, "fps": 7}, 0.05 * np.arange(40)),
        ("a.tif", "TZCYX", [3, 5], {"finterval": 2, "tunit": "min"}, 120 * np.arange(40)),
        ("a.tif", "ZCYX", [2], {"fps": 7}, np.arange(40)),
        (
            "a.ome.tif",
            "CTYX",
            [3],
            {"TimeIncrement": 20, "TimeIncrementUnit": "µs"},
            2e-5 * np.arange(40),
        ),
        (
            "a.ome.tif",
            "TCYX",
            [4],
            {"Plane": PLANE_TIMES},
            (IRREGULAR_TIMES - IRREGULAR_TIMES[0]) / 1000,
        ),
    ],
)
def test_tiff_stack_uses_stated_axes_and_times(tmp_path, name, axes, counts, metadata, expected):
    values = np.broadcast_to(FRAMES_12_BIT[..., 0], (*counts, 40, 48, 64))
    values = np.moveaxis(values, -3, max(axes.find("T"), 0))
    options = {"imagej": "ome" not in name, "metadata": {"axes": axes, **metadata}}
    tifffile.imwrite(tmp_path / name, values, photometric="minisblack", **options)
    result = run_cli_json(tmp_path, "prepare", name, *FULL_FRAME_CROP)
    assert (result["clips"], result["time_unit"]) == (1, "second" if "T" in axes else "frame")
    assert_dot_positions(tmp_path, DOT_X)
    time, frames = read_datasets(tmp_path, "data.h5", "time", "frames")
    np.testing.assert_allclose(time, expected, atol=1e-9)
    assert frames[0, 0, 0].tolist() == [0, 0, 0]  # no channel was used as alpha


@pytest.mark.parametrize(("mode", "locking"), [("r", None), ("r", False), ("r+", True)])
def test_hdf5_source_reads_file_that_process_has_open(tmp_path, mode, locking):
    write_hdf5(tmp_path / "a.h5", frames=DOT_FRAMES)
    with h5py.File(tmp_path / "a.h5", mode, locking=locking):
        sources = find_sources([tmp_path / "a.h5"], output_directory=tmp_path / "run")
        images = [image for _, image in sources[0].read_frames((64, 48), (0, 255))]
    np.testing.assert_array_equal(images, DOT_FRAMES)


@pytest.mark.parametrize("name", ARRAY_WRITERS)
def test_array_source_keeps_input_neither_open_nor_mapped(tmp_path, name):
    ARRAY_WRITERS[name](path := tmp_path / name)
    (source,) = find_sources([path], output_directory=tmp_path / "run")
    suspended = source.read_frames(source.size, source.compute_intensity_range() or (0, 255))
    next(suspended)
    process = psutil.Process()
    assert str(path) not in [entry.path for entry in process.open_files() + process.memory_maps()]
