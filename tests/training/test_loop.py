"""The learning-rate schedule, early stopping and divergence check of the training loop."""

import pytest
import torch

from statevar.errors import StatevarError
from statevar.numerics.schedule import Schedule
from statevar.training.loop import minimize_loss


@pytest.mark.parametrize(("loss_floor", "stops_early"), [(1.0, True), (0.0, False)])
def test_minimize_loss_stops_early_only_on_validation_plateau(loss_floor, stops_early):
    weight, check_indices = torch.ones(1, requires_grad=True), iter(range(100))
    schedule = Schedule(learning_rate=0.01, max_steps=400, min_steps=50, check_interval=10)
    history = minimize_loss(
        "",
        [weight],
        lambda: weight.square().sum(),
        schedule,
        validate=lambda: torch.tensor(loss_floor + 0.5 ** next(check_indices)),
    )
    assert (history.step[-1] < 400) == stops_early


def test_minimize_loss_follows_warmup_and_decay():
    # With a constant gradient, each Adam update equals the learning rate.
    weight = torch.zeros(1, requires_grad=True)
    schedule = Schedule(
        learning_rate=1.0, max_steps=8, warmup_steps=2, decay_fraction=0.5, check_interval=1
    )
    history = minimize_loss("", [weight], weight.sum, schedule, validate=weight.sum)
    expected = [0.5, 1, 1, 1, 1, 0.75, 0.5, 0.25]
    assert history.training - history.validation == pytest.approx(expected, rel=1e-4)


def test_minimize_loss_reports_divergence():
    weight = torch.zeros(1, requires_grad=True)
    schedule = Schedule(learning_rate=0.1, max_steps=5)
    with pytest.raises(StatevarError, match="Fitting: training diverged by step 5, with loss nan"):
        minimize_loss("Fitting", [weight], lambda: (weight - 1).sqrt().sum(), schedule)
