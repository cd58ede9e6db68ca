"""The intensity range: its robustness to outliers, and its reuse at other bit depths."""

import numpy as np
import pytest
import tifffile
from helpers import DOT_FRAMES, DOT_X, FULL_FRAME_CROP, read_datasets, run_cli
from PIL import Image

from statevar.inputs.discovery import find_sources
from statevar.inputs.loading import load_frames
from statevar.inputs.pixels import find_value_range

NOISE = np.random.default_rng(0).normal(size=(40, 48, 64))
SCENE = np.rint(20_000 + 4.0 * DOT_FRAMES[..., 0] + 3 * NOISE)  # from 20,160 to 20,960
# The index of each outlier, and its values.
OUTLIERS = {
    "hot pixel": (np.s_[:, 5, 5], 65535),
    "noisy hot pixel": (np.s_[:, 0, 0], 40_000 + 200 * NOISE[:, 0, 0]),
    "hot cluster": (np.s_[:, 5:8, 5:8], 30_000),
    "hot column": (np.s_[:, :, 30], 65535),
    "dead pixel": (np.s_[:, 24, 30], 0),
    "cosmic ray": (np.s_[17, 5, 5:25], 60_000),
    "cosmic rays": (np.s_[[0, 9, 10, 39], [1, 2, 3, 4], 9], 60_000),
    "blank frame": (np.s_[12], 0),
}


def add_outliers(*kinds):
    values = SCENE.copy()
    for index, value in map(OUTLIERS.get, kinds):
        values[index] = value
    return values.astype(np.uint16)


def find_range(frames):
    return find_value_range(("frame", values) for values in frames)


@pytest.mark.parametrize("kind", OUTLIERS)
def test_find_value_range_excludes_outliers(kind):
    np.testing.assert_allclose(find_range(add_outliers(kind)), (20_160, 20_960), atol=20)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("radius", "amplitude", "visible"),
    [(0.4, 20, np.s_[:]), (1, 0.3, np.s_[:]), (0.4, 20, np.s_[30:37]), (0.4, 20, np.s_[::3])],
)
def test_find_value_range_covers_small_moving_object(sign, radius, amplitude, visible):
    x = 32 + amplitude / 20 * (DOT_X[:, None, None] - 32)
    rows, columns = np.mgrid[:48, :64]
    spot = np.exp(-((columns - x) ** 2 + (rows - 24) ** 2) / (2 * radius**2))
    values = 3 * NOISE
    values[visible] += 1000 * spot[visible]
    values[:, 5, 5] = 60_000
    assert 450 < max(sign * np.array(find_range(sign * values))) < 1020


@pytest.mark.parametrize("values", [SCENE, SCENE + 1e12, SCENE * 1e200, SCENE[:1], 0 * SCENE])
def test_find_value_range_returns_extrema_without_outliers(values):
    assert find_range(values) == (values.min(), values.max())


@pytest.mark.parametrize("name", ["stack.tif", "images"])
def test_prepare_gives_full_contrast_despite_outliers(tmp_path, name):
    values = add_outliers("hot pixel", "dead pixel", "cosmic ray")
    if name == "images":
        (tmp_path / name).mkdir()
        for index, frame in enumerate(values):
            Image.fromarray(frame).save(tmp_path / name / f"{index}.png")
    else:
        tifffile.imwrite(tmp_path / name, values)
    run_cli(tmp_path, "prepare", name, *FULL_FRAME_CROP)
    (frames,) = read_datasets(tmp_path, "data.h5", "frames")
    error = frames[..., 0] - (DOT_FRAMES[..., 0] - 40.0) * 255 / 200
    assert np.abs(error[values == SCENE]).max() < 10


def save_at_depth(directory, white):
    values = DOT_FRAMES * (white / 255)
    dtype = {1: np.float32, 255: np.uint8}.get(white, np.uint16)
    np.save(
        path := directory / f"{white}.npy", (values if white == 1 else values.round()).astype(dtype)
    )
    return find_sources([path], output_directory=directory / "run")


@pytest.mark.parametrize("trained_white", [1, 255, 4095, 65535])
@pytest.mark.parametrize("applied_white", [1, 255, 4095, 65535])
def test_stored_range_gives_same_frames_at_other_depth(tmp_path, trained_white, applied_white):
    trained = load_frames(save_at_depth(tmp_path, trained_white), frame_size=32)
    sources = save_at_depth(tmp_path, applied_white)
    applied = load_frames(sources, frame_size=32, reference=trained.crop)
    np.testing.assert_allclose(applied.frames.astype(int), trained.frames, atol=1)


@pytest.mark.parametrize("white", [1, 4095])
def test_inputs_of_different_depths_share_one_scale(tmp_path, white):
    sources = save_at_depth(tmp_path, 255) + save_at_depth(tmp_path, white)
    frames = load_frames(sources, frame_size=32).frames
    np.testing.assert_array_equal(frames[:40], frames[40:])
