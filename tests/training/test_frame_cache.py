"""Training on frames that do not fit in memory."""

import numpy as np
import torch
from helpers import build_timeline

from statevar.simulation import simulate_system
from statevar.storage.frame_writer import store_in_temporary_file
from statevar.training import frame_cache
from statevar.training.outer import fit_outer_model

CPU = torch.device("cpu")


def fit_latents(frames):
    torch.manual_seed(0)
    timeline = build_timeline(12, 12)
    return fit_outer_model(frames, timeline, has_keypoints=True, epochs=2, device=CPU).latents


def test_streamed_frames_give_same_model_as_cached_frames(monkeypatch):
    settings = {"clips": 12, "frames": 12, "size": 16, "seed": 0}
    expected = fit_latents(simulate_system("single-pendulum", **settings).frames)
    monkeypatch.setattr(frame_cache, "_MAX_HOST_BYTES", 0)
    frames = simulate_system("single-pendulum", store_in_temporary_file, **settings).frames
    assert frame_cache.FrameCache(frames, CPU).tensor is None
    np.testing.assert_array_equal(fit_latents(frames), expected)
