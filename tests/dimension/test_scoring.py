"""The scores of a recording and of a model's residuals, against closed forms."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import build_timeline, mix_into_latents

from statevar.dimension.config import DimensionConfig, ResidualConfig
from statevar.dimension.residuals import StateResiduals
from statevar.dimension.scoring import score_recording
from statevar.keypoints.preprocessing import fit_preprocessing

TIMELINE = build_timeline(1, 2000)
FRAME = np.arange(2000)


@pytest.mark.parametrize("period", [4.1, 5.5, 40.3])
def test_score_recording_matches_sine(period):
    omega, zeros = 2 * np.pi / period, np.zeros(len(FRAME))
    values = mix_into_latents(np.cos(omega * FRAME)[:, None], noise=1e-4)
    latents = fit_preprocessing(values, np.ones(32), zeros, TIMELINE).transform_latents(values)
    outer = SimpleNamespace(frame_fvu=zeros, pixel_std=30.0)
    scores = score_recording(latents, outer, DimensionConfig())
    assert scores.roughness == pytest.approx((2 - 2 * np.cos(omega)) ** 2, rel=0.03)
    expected = max(abs(np.cos(omega)), abs(np.cos(2 * omega)))
    assert scores.autocorrelation == pytest.approx(expected, abs=0.02)
    assert scores.period_count == pytest.approx(0.9 * len(FRAME) / period, rel=0.12)
    assert scores.autoregression_fvu < 1e-4


def compute_residuals(unexplained):
    """Return the residuals of a model that has the first column, and decodes the second to zero."""
    q = (np.exp(-FRAME / 3000) * np.cos(FRAME / 10))[:, None]
    values = np.column_stack([q, unexplained(q[:, 0])])
    errors = values * [0, 1]
    return StateResiduals(values, errors, q, np.array([False]), TIMELINE, 7, ResidualConfig())


@pytest.mark.parametrize(
    "unexplained",
    [lambda q: 0.2 * q**2, lambda q: 20 * np.gradient(q) ** 2, lambda q: q * FRAME / 10_000],
    ids=["curvature", "blur", "lighting"],
)
def test_state_residuals_omit_functions_of_state_and_time(unexplained):
    assert compute_residuals(unexplained).compute_motion_fvu() < 1e-4


def test_state_residuals_keep_independent_mode():
    residuals = compute_residuals(lambda _: 0.05 * np.cos(FRAME / 3.7))
    assert 0.01 < residuals.compute_motion_fvu() < 0.04  # the untrimmed ratio is 0.026
    periodicity, series = residuals.find_oscillation()
    assert periodicity > 0.8
    assert abs(np.corrcoef(series, np.cos(FRAME / 3.7))[0, 1]) > 0.95


def test_state_residuals_find_no_oscillation_in_noise():
    noise = np.random.default_rng(0).normal(scale=0.05, size=len(FRAME))
    assert compute_residuals(lambda _: noise).find_oscillation()[0] < 0.1
