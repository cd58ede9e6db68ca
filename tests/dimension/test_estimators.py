"""The intrinsic-dimension estimators, on manifolds of known dimension."""

import numpy as np
import pytest
import torch
from helpers import build_timeline
from skdim.id import MLE

from statevar.dimension.config import EstimatorConfig
from statevar.dimension.estimators import (
    estimate_dimension,
    estimate_state_dimension,
    round_to_even,
)
from statevar.errors import InsufficientDataError

CPU = torch.device("cpu")
SAMPLE_COUNT = 3000


def estimate_independent_samples(samples):
    """Estimate without subsampling, at times far enough apart for all samples to be neighbors."""
    times = 2.0 * np.arange(len(samples))
    return estimate_dimension(samples, times, CPU, EstimatorConfig(min_spacing=0.0))


def embed_isometrically(samples):
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(32, 32)))[0]
    return samples @ rotation[: samples.shape[1]] + 100


def sample_sphere(dimension):
    samples = np.random.default_rng(0).normal(size=(SAMPLE_COUNT, dimension + 1))
    return embed_isometrically(samples / np.linalg.norm(samples, axis=1, keepdims=True))


def sample_torus(dimension):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (SAMPLE_COUNT, dimension))
    return embed_isometrically(np.hstack([np.cos(angles), np.sin(angles)]))


@pytest.mark.parametrize("sample_manifold", [sample_sphere, sample_torus])
@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_estimate_dimension_recovers_manifold_dimension(sample_manifold, dimension):
    samples = sample_manifold(dimension)
    for estimate in estimate_independent_samples(samples).get_by_estimator().values():
        assert estimate.value == pytest.approx(dimension, rel=0.15)
        assert 0 < estimate.spread < 0.3


def test_estimate_dimension_matches_levina_bickel_of_chen_et_al():
    samples = sample_sphere(3)
    expected = [
        MLE(unbiased=True).fit(samples, n_neighbors=k, comb="mean").dimension_
        for k in (24, 30, 36, 42, 48)
    ]
    estimate = estimate_independent_samples(samples).levina_bickel
    assert estimate.value == pytest.approx(np.mean(expected), rel=1e-4)


def test_estimate_dimension_ignores_duplicates():
    samples = sample_sphere(4)
    repeated = np.vstack([samples, samples[:200], np.repeat(samples[:1], 300, axis=0)])
    assert estimate_independent_samples(repeated) == estimate_independent_samples(samples)


def test_estimate_dimension_rejects_too_few_distinct_samples():
    with pytest.raises(InsufficientDataError, match=r"Too few frames.* 30 .* 29"):
        estimate_independent_samples(np.repeat(sample_sphere(2)[:29], 10, axis=0))


def test_estimate_state_dimension_doubles_for_frame_pairs():
    timeline, rng = build_timeline(400, 150), np.random.default_rng(0)
    initial_angles, speed = rng.uniform(-np.pi, np.pi, (2, 400, 2))[:, timeline.clip]
    angles = initial_angles + speed * timeline.time[:, None]
    values = np.hstack([np.cos(angles), np.sin(angles)])
    pairs, singles = estimate_state_dimension(values, timeline, 20, CPU)
    assert round_to_even(pairs.levina_bickel.value) == 4
    assert singles.two_nn.value == pytest.approx(2, abs=0.4)
    assert singles.levina_bickel.value == pytest.approx(2, abs=0.3)


def test_estimate_state_dimension_is_one_for_noisy_circle():
    timeline = build_timeline(100, 100)
    circle = np.exp(0.17j * np.arange(10_000))[:, None].view(float)
    values = embed_isometrically(circle) + 0.002 * np.random.default_rng(0).normal(
        size=(10_000, 32)
    )
    pairs, _ = estimate_state_dimension(values, timeline, 4, CPU)
    assert pairs.levina_bickel.value == pytest.approx(1, abs=0.4)


def test_round_to_even_matches_paper():
    assert [round_to_even(x) for x in (0.9, 2.16, 4.71, 4.89, 5.34)] == [2, 2, 4, 4, 6]
