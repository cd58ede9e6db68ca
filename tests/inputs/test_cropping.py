"""Estimation of the motion region, and the accuracy of the crop."""

import cv2
import numpy as np
import pytest
from helpers import (
    DOT_X,
    assert_dot_positions,
    find_dot_centers,
    read_datasets,
    render_dot_frames,
    run_cli_json,
    write_video,
)
from PIL import Image


def test_crop_includes_single_frame_pose_with_square_pixels(tmp_path):
    y = np.where(np.arange(40) == 17, 60, 100)
    frames = render_dot_frames(DOT_X + 100, y, size=(240, 160))
    flicker = np.random.default_rng(0).uniform(0.9, 1.05, (40, 1, 1, 1))
    write_video(tmp_path / "a.mp4", (frames * flicker).astype(np.uint8))
    result = run_cli_json(tmp_path, "prepare", "a.mp4")
    left, top, width, height = result["crop"]
    assert 95 < left <= 108 and 156 <= left + width < 170
    assert 45 < top <= 56 and 104 <= top + height < 115
    scale = 64 / max(width, height)
    assert_dot_positions(tmp_path, (DOT_X + 100 - left) * scale, (y - top) * scale)
    assert (np.asarray(Image.open(tmp_path / result["preview"])) == [255, 0, 0]).all(axis=-1).any()


@pytest.mark.parametrize("width", [1200, 160])
def test_crop_of_large_video_has_subpixel_accuracy(tmp_path, width):
    """A wide crop uses the first pass's images; a narrow one is decoded at a higher resolution."""
    x = 640 + width * 0.3 * np.sin(np.arange(12) / 2)
    frames = np.full((12, 720, 1280, 3), 40, dtype=np.uint8)
    for frame, center in zip(frames, x, strict=True):
        cv2.circle(frame, (round(16 * center - 8), 16 * 360), width, (240, 190, 140), -1, 16, 4)
    write_video(tmp_path / "a.mp4", frames)
    left, _, crop_width, _ = run_cli_json(tmp_path, "prepare", "a.mp4")["crop"]
    centers = find_dot_centers(*read_datasets(tmp_path, "data.h5", "frames"))[0]
    assert crop_width < width
    np.testing.assert_allclose(centers, (x - left) * 64 / crop_width, atol=0.2)
