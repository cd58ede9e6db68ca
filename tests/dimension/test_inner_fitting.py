"""The KL term's choice of the dimension, and the data that the choice may read."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import build_timeline, mix_into_latents

from statevar.dimension.config import DimensionConfig, PredictionConfig
from statevar.dimension.inner_fitting import fit_inner_model
from statevar.keypoints.preprocessing import fit_preprocessing
from statevar.numerics.schedule import Schedule
from statevar.numerics.timeline import Split
from statevar.variants import Variant

TIMELINE = build_timeline(20, 60)
_COS, _SIN = np.random.default_rng(0).normal(size=(2, 20, 2))[:, TIMELINE.clip]
_PHASE = np.outer(TIMELINE.time, [7, 11])
TWO_MODES = mix_into_latents(_COS * np.cos(_PHASE) + _SIN * np.sin(_PHASE), noise=0.01)


def fit_model(values, beta, epochs=None, preprocessed_values=None, config=DimensionConfig()):
    zeros = np.zeros(len(values))
    fitted = values if preprocessed_values is None else preprocessed_values
    latents = fit_preprocessing(fitted, np.ones(32), zeros, TIMELINE).transform_latents(values)
    outer = SimpleNamespace(latents=values, frame_fvu=zeros, pixel_std=30.0)
    torch.manual_seed(0)
    options = {"beta": beta, "dimension": None, "epochs": epochs, "device": torch.device("cpu")}
    return fit_inner_model(outer, latents, Variant.PI_VAE, config=config, **options)


def test_kl_term_deactivates_redundant_latents():
    fit = fit_model(TWO_MODES, beta=30)
    assert fit.count_active_latents(Variant.PI_VAE) == 4
    assert fit.variances[~fit.is_active].min() > 0  # they were trained, and are measured
    # A sine's displacement over a time t has 4 sin(omega t / 2)^2 times its variance.
    q = fit.get_coordinates()[0]
    lag = fit_preprocessing(TWO_MODES, np.ones(32), np.zeros(len(q)), TIMELINE).lag
    ratios = (fit.velocity_variances / fit.variances)[fit.is_active]
    low, high = 4 * np.sin(np.array([7, 11]) * lag / 60 / 2) ** 2
    assert (ratios > 0.9 * low).all()
    assert (ratios < 1.2 * high).all()


def test_redundant_latents_stay_active_without_kl_term(monkeypatch):
    monkeypatch.setattr("statevar.models.inner.compute_kl_divergence", lambda mean, *_: 0 * mean)
    assert fit_model(TWO_MODES, beta=30).count_active_latents(Variant.PI_VAE) >= 8


def test_kl_term_keeps_one_latent_for_wide_arc():
    amplitude = np.linspace(1, 2.8, 20)[TIMELINE.clip]
    angle = amplitude * np.cos(7 * TIMELINE.time + TIMELINE.clip)
    fit = fit_model(mix_into_latents(np.exp(1j * angle)[:, None].view(float)), beta=30)
    (q,) = fit.get_coordinates()[0].T
    assert abs(np.corrcoef(q, angle)[0, 1]) > 0.95


def test_selection_ignores_test_frames():
    corrupted = np.where((TIMELINE.split == Split.TEST)[:, None], 0.5, TWO_MODES)
    prediction = PredictionConfig(schedule=Schedule(learning_rate=1e-2, max_steps=100))
    config = DimensionConfig(betas=(4, 64), prediction=prediction)
    fit, other = (
        fit_model(values, None, 3, TWO_MODES, config) for values in (TWO_MODES, corrupted)
    )
    assert other.reconstruction_fvu != pytest.approx(fit.reconstruction_fvu)
    assert repr(other.score_table) == repr(fit.score_table)
    np.testing.assert_equal(other.weights, fit.weights)
