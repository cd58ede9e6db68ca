"""Outlier exclusion, jump detection and drift removal."""

import numpy as np
import pytest
from helpers import build_timeline, mix_into_latents

from statevar.keypoints.config import DriftConfig, PreprocessingConfig
from statevar.keypoints.preprocessing import fit_preprocessing


def preprocess_with_jump_and_outlier(config):
    """Preprocess 600 frames with a phase jump at frame 250 and an FVU of 1 at frame 400."""
    timeline = build_timeline(1, 600)
    latents = np.outer(np.sin(5 * timeline.time + 2 * (np.arange(600) >= 250)), np.ones(32))
    frame_fvu = np.where(np.arange(600) == 400, 1, 0.02)
    return fit_preprocessing(latents, np.ones(32), frame_fvu, timeline, config)


def test_fit_preprocessing_cuts_at_jump_and_excludes_outlier():
    preprocessed = preprocess_with_jump_and_outlier(PreprocessingConfig())
    assert np.bincount(preprocessed.timeline.clip).tolist() == [250, 150, 1, 199]
    assert np.flatnonzero(~preprocessed.is_inlier).tolist() == [400]


def test_fit_preprocessing_uses_configured_thresholds():
    config = PreprocessingConfig(min_outlier_fvu=2.0, min_jump_ratio=100.0, max_lag=2)
    preprocessed = preprocess_with_jump_and_outlier(config)
    assert not preprocessed.timeline.clip.any()
    assert preprocessed.is_inlier.all()
    assert preprocessed.lag == 2


def test_fit_preprocessing_removes_linear_drift():
    timeline = build_timeline(1, 3000)
    motion, drift = np.sin(10 * timeline.time), np.linspace(-1, 1, 3000)
    arguments = mix_into_latents(np.column_stack([motion, drift])), np.ones(32), 0 * drift, timeline
    preprocessed = fit_preprocessing(*arguments)
    assert preprocessed.drift_fraction > 0.1
    assert abs(np.corrcoef(preprocessed.projection(arguments[0])[:, 0], motion)[0, 1]) > 0.999
    assert preprocessed.projection(arguments[0])[:, 1:].var(axis=0).sum() < 1e-3
    disabled = DriftConfig(max_fast_fraction=0.0, max_latent_fast_fraction=0.0)
    assert fit_preprocessing(*arguments, PreprocessingConfig(drift=disabled)).drift_fraction == 0


PROGRESS = np.linspace(0, 1, 2000)


def preprocess_with_slow_component(slow, frame_fvu=0 * PROGRESS):
    """Preprocess an oscillation of 15 frames per period, mixed with `slow` (2000,)."""
    latents = mix_into_latents(np.column_stack([np.sin(np.arange(2000) / 2.4), slow]))
    return fit_preprocessing(latents, np.ones(32), frame_fvu, build_timeline(1, 2000))


@pytest.mark.parametrize(
    ("cycle_count", "decay", "creep"), [(1.7, 0, 0), (2.5, 1.5, 0), (2.5, 0, 2), (5, 0.3, 0)]
)
def test_fit_preprocessing_detects_slow_oscillation(cycle_count, decay, creep):
    slow = np.cos(2 * np.pi * cycle_count * PROGRESS) * np.exp(-decay * PROGRESS) + creep * PROGRESS
    assert preprocess_with_slow_component(0.25 * slow).has_slow_oscillation


def test_fit_preprocessing_detects_slow_oscillation_across_outlier():
    frame_fvu = 1.0 * (np.arange(2000) == 1000)
    assert preprocess_with_slow_component(np.sin(12 * PROGRESS), frame_fvu).has_slow_oscillation


DRIFTS = {
    "creep": PROGRESS,
    "settling": np.exp(-4 * PROGRESS),
    "passing shadow": np.exp(-(((PROGRESS - 0.4) / 0.15) ** 2)),
    "one cycle": np.sin(2 * np.pi * PROGRESS),
    "random walk": np.convolve(
        np.random.default_rng(0).normal(0, 4e-4, 2199).cumsum(), np.hanning(200), "valid"
    ),
    "creep with negligible oscillation": PROGRESS + 0.005 * np.sin(20 * PROGRESS),
}


@pytest.mark.parametrize("name", DRIFTS)
def test_fit_preprocessing_finds_no_oscillation_in_drift(name):
    preprocessed = preprocess_with_slow_component(DRIFTS[name])
    assert preprocessed.drift_fraction > 0.01
    assert not preprocessed.has_slow_oscillation
