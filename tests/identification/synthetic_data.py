"""Synthetic measurements, shared by the tests of identification and analysis."""

import numpy as np
import torch

from statevar.identification.measurements import Measurements
from statevar.identification.model_search import PoseEncoder, identify_dynamics
from statevar.models.inner import InnerAutoencoder

ONE_LINEAR = np.array([False])  # `is_angle` of a single linear coordinate


def add_noise(values, sigma, seed=0):
    return values + sigma * np.random.default_rng(seed).normal(size=values.shape)


def build_encoder(inputs, n=1):
    """Return an encoder whose `n` linear coordinates are the first columns of `inputs`."""
    torch.manual_seed(0)
    model = InnerAutoencoder(torch.ones(inputs.shape[1]), torch.zeros(1, n, dtype=torch.bool))
    model.encoder.last.weight.data[0, :n, :n] = torch.eye(n)
    return PoseEncoder(model, np.ones(n, dtype=bool), inputs.astype(np.float32))


def build_measurements(q, timeline, lag, keypoints=None, is_angle=False):
    return Measurements(
        q=q,
        is_angle=np.full(q.shape[1], is_angle),
        timeline=timeline,
        lag=lag,
        is_steady_rotation=False,
        keypoints=keypoints,
        weighted_keypoints=keypoints,
    )


def identify_oscillator(q, timeline, lag, encoder=None, keypoints=None):
    """Fit a second-order model to linear coordinates. Without an `encoder`, the model is linear."""
    torch.manual_seed(0)
    return identify_dynamics(build_measurements(q, timeline, lag, keypoints), 2, encoder)
