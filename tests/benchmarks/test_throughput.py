"""The profiling of training loops."""

import sys

import torch
from throughput import profile_training_loops

from statevar.numerics.schedule import Schedule
from statevar.training import loop, outer


def test_profile_training_loops_counts_steps_and_flops():
    weights, inputs = torch.ones(4, 2, requires_grad=True), torch.ones(8, 4)
    schedule = Schedule(learning_rate=0.1, max_steps=5)
    with profile_training_loops(torch.device("cpu")) as profiles:
        for label in "Fitting size 1", "Fitting size 2":
            loop.minimize_loss(label, iter([weights]), lambda: (inputs @ weights).sum(), schedule)
    (profile,) = profiles.values()
    assert profile.step_count == 10
    assert profile.flop_count == 10 * 2 * (2 * 8 * 4 * 2)  # a forward and a backward product


def test_profile_training_loops_patches_and_restores_importing_modules():
    def list_importers():
        modules = [module for name, module in sys.modules.items() if name.startswith("statevar.")]
        return [module for module in modules if vars(module).get("minimize_loss") is original]

    original = loop.minimize_loss
    with profile_training_loops(torch.device("cpu")):
        assert not list_importers()
    assert outer in list_importers()
