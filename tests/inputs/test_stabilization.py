"""Detection and removal of camera motion."""

from dataclasses import replace

import cv2
import numpy as np

from statevar.inputs.config import InputConfig
from statevar.inputs.cropping import Box
from statevar.inputs.discovery import find_sources
from statevar.inputs.loading import load_frames


def test_stabilization_removes_shake_above_configured_shift(tmp_path):
    rng = np.random.default_rng(0)
    texture = cv2.resize(rng.integers(0, 256, (26, 34, 3), dtype=np.uint8), (204, 156))
    offsets = rng.integers(0, 7, (60, 2))
    np.save(tmp_path / "a.npy", [texture[y : y + 144, x : x + 192] for x, y in offsets])
    sources = find_sources([tmp_path / "a.npy"], output_directory=tmp_path / "run")
    options = {"frame_size": 64, "crop": Box(20, 20, 128, 96)}
    stabilized = load_frames(sources, **options)
    shaky = load_frames(sources, **options, config=replace(InputConfig(), min_camera_shift=0.1))
    assert (stabilized.is_stabilized, shaky.is_stabilized) == (True, False)
    assert stabilized.frames.std(axis=0).mean() < 0.05 * shaky.frames.std(axis=0).mean()
