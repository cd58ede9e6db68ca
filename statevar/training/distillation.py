"""Distills the coordinates of an identified ODE model into the inner encoder."""

import copy

import numpy as np
import torch
from torch import Tensor

from statevar.models.inner import InnerAutoencoder
from statevar.numerics.circular import wrap_angles
from statevar.numerics.schedule import Schedule
from statevar.training.batches import sample_rows
from statevar.training.loop import minimize_loss


def distill_encoder(
    model: InnerAutoencoder,
    is_active: np.ndarray,
    *,
    inputs: Tensor,
    poses: Tensor,
    weights: Tensor,
    noise: Tensor,
    schedule: Schedule,
    batch_size: int,
    chord_weight: float,
) -> InnerAutoencoder:
    """Return a copy of `model` whose encoder maps `inputs` (rows, 32) to `poses` (rows, n).

    `is_active` marks the n positions to train, `weights` (rows,) are sampling weights, and `noise`
    (n,) scales each coordinate's residual. `chord_weight` weights the squared Cartesian error of
    each angle, which can correct a wrong winding number where the angular residual cannot. The
    decoder is unchanged.
    """
    model, active = copy.deepcopy(model), torch.as_tensor(np.flatnonzero(is_active))
    is_angle = model.is_angle[0, 0, active]
    rows = torch.multinomial(weights, batch_size * schedule.max_steps, replacement=True)

    def compute_loss() -> Tensor:
        batch = sample_rows(rows, batch_size)
        (x, y), targets = model.encode_cartesian(inputs[batch]), poses[batch]
        residuals = wrap_angles(model.convert_to_positions(x, y)[0, :, active] - targets, is_angle)
        chords = (x[0, :, active] - targets.cos()) ** 2 + (y[0, :, active] - targets.sin()) ** 2
        pseudo_huber = ((residuals / noise).square() + 1).sqrt().mean()
        return pseudo_huber + chord_weight * (chords * is_angle).mean()

    minimize_loss("Distilling the encoder", model.encoder.parameters(), compute_loss, schedule)
    return model
