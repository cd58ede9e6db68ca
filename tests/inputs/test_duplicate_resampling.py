"""Recovery of the original frames and times after conversion to a higher frame rate."""

import numpy as np
import pytest
from helpers import render_dot_frames

from statevar.inputs.duplicate_frames import compute_thumbnails, detect_duplicate_frames


@pytest.mark.parametrize("seed", range(20))
def test_detect_duplicate_frames_inverts_frame_rate_conversion(seed):
    rng = np.random.default_rng(seed)
    ratio = rng.choice([23.976 / 30, 24 / 30, 25 / 30, 29.97 / 60, 24 / 60, 50 / 60, 1 / 3])
    indices = np.floor(np.arange(rng.integers(200, 900)) * ratio + rng.random()).astype(int)
    frames = render_dot_frames(32 + 20 * np.sin(indices / rng.uniform(3, 9) + rng.uniform(0, 7)))
    frames = (frames + rng.integers(0, 4, frames.shape)).astype(np.uint8)
    count = len(indices)
    thumbnails = compute_thumbnails(frames, range(count), 16)
    retained, time = detect_duplicate_frames(thumbnails, np.arange(count) * 1.0)
    assert np.mean(np.diff(indices[retained]) == 1) > 0.97
    np.testing.assert_allclose(time[retained], indices[retained] / ratio, atol=0.7 / ratio + 1)
    np.testing.assert_allclose(np.diff(time[retained]), 1 / ratio, rtol=2e-3)
