"""The conditions for capturing a training step as a CUDA graph, checked on the CPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import build_timeline, mix_into_latents, simulate_states
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from statevar.dimension.inner_fitting import fit_inner_model
from statevar.dimension.prediction import evaluate_prediction
from statevar.keypoints.preprocessing import fit_preprocessing
from statevar.simulation import simulate_system
from statevar.simulation.pendulums import SinglePendulum
from statevar.training import cuda_graphs
from statevar.training.config import OuterConfig
from statevar.training.outer import fit_outer_model
from statevar.variants import Variant

CPU = torch.device("cpu")
# Name prefixes of the operators that synchronize with the host or copy data from it.
SYNCHRONIZING_OPERATORS = (
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "unique",
    "_linalg",
    "lift_fresh",
)


class OperatorRecorder(TorchDispatchMode):
    """A record of the name and arguments of each ATen call, with tensors replaced by shapes."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "aten":
            shapes = tree_map_only(torch.Tensor, lambda tensor: tensor.shape, (args, kwargs))
            self.calls.append((function.__name__, shapes))
        return function(*args, **(kwargs or {}))


@pytest.fixture
def replay_counts(monkeypatch):
    """Replace graph capture with a check of its conditions. Return each graph's replay count."""
    counts = []

    def replay_step(step):
        counts.append(0)
        yield step()  # warm-up
        first_calls = None
        while True:
            if counts[-1] < 10:
                with OperatorRecorder() as recorder:
                    loss = step()
                first_calls = first_calls or recorder.calls
                assert recorder.calls == first_calls
                names = [name for name, _ in first_calls]
                assert not [name for name in names if name.startswith(SYNCHRONIZING_OPERATORS)]
            else:
                loss = step()
            counts[-1] += 1
            yield loss

    monkeypatch.setattr(cuda_graphs, "supports_cuda_graphs", lambda _: True)
    monkeypatch.setattr(cuda_graphs, "replay_step", replay_step)
    return counts


@pytest.mark.parametrize("has_keypoints", [True, False])
def test_outer_training_steps_are_capturable(replay_counts, has_keypoints):
    frames = simulate_system("single-pendulum", clips=12, frames=12, size=16, seed=0).frames
    timeline, config = build_timeline(12, 12), OuterConfig(ramp_steps=2)
    torch.manual_seed(0)
    fit_outer_model(
        frames, timeline, has_keypoints=has_keypoints, epochs=2, device=CPU, config=config
    )
    assert len(replay_counts) == 1 + has_keypoints  # with and without guidance
    assert min(replay_counts) > 2


@pytest.mark.parametrize("variant", [Variant.BASELINE, Variant.HPI_VAE])
def test_inner_training_steps_are_capturable(replay_counts, variant):
    states, timeline = simulate_states(SinglePendulum(), 20, 60)
    latents = mix_into_latents(np.column_stack([np.cos(states[:, 0]), np.sin(states[:, 0])]))
    preprocessed = fit_preprocessing(
        latents, np.ones(32), np.zeros(len(latents)), timeline
    ).transform_latents(latents)
    outer = SimpleNamespace(latents=latents, frame_fvu=np.zeros(len(latents)), pixel_std=30.0)
    fit_inner_model(outer, preprocessed, variant, beta=100.0, dimension=2, epochs=1, device=CPU)
    evaluate_prediction(states[:, :1], np.array([True]), timeline, preprocessed.lag, CPU)
    assert len(replay_counts) == 3  # two phases of the autoencoder, and the predictors
    assert min(replay_counts) > 3
