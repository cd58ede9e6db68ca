"""Uncertainty of the fitted ODE coefficients, and the significance test for friction."""

import numpy as np
import torch
from torch import Tensor

from statevar.identification.config import IdentificationConfig
from statevar.identification.shooting import MultipleShootingSolver
from statevar.models.mechanical_model import MechanicalModel
from statevar.numerics.timeline import Timeline


def bootstrap_coefficients(
    solver: MultipleShootingSolver, timeline: Timeline, config: IdentificationConfig
) -> tuple[Tensor, int]:
    """Return block-bootstrap coefficients (resamples, coefficients), and the number of blocks.

    A block is a clip. If one clip is over 1.5 times the length of an equal block of time, equal
    blocks of time are used instead. Each resample is one linearized step from the solver's optimum.
    """
    equations, coefficients = solver.linearize(), solver.estimate.coefficients
    directions = torch.linalg.inv(solver.build_system(equations)[0])[:, : len(coefficients)]
    is_training = solver.segments.is_training_point
    scores = equations.compute_score_contributions(directions)[is_training]
    frames = solver.segments.frames[is_training].numpy()
    block = np.unique(timeline.clip[frames], return_inverse=True)[1]
    if np.bincount(block).max() > 1.5 * len(block) / config.block_count:
        block = frames.argsort().argsort() * config.block_count // len(frames)
    block_count = int(block.max()) + 1
    sums = scores.new_zeros(block_count, len(coefficients))
    sums.index_add_(0, torch.as_tensor(block), scores)
    samples = torch.randint(block_count, (config.resample_count, block_count))
    return coefficients + (sums - sums.mean(dim=0))[samples].sum(dim=1), block_count


def is_frictionless(
    solver: MultipleShootingSolver, resamples: Tensor, config: IdentificationConfig
) -> bool:
    """Return whether the dissipation is insignificant, given `resamples` (rows, coefficients)."""
    if not isinstance(model := solver.estimate.model, MechanicalModel):
        return True
    # The rate is linear in the friction coefficients, so one gradient gives its standard error.
    coefficients = solver.estimate.coefficients.clone().requires_grad_()
    rate = model.compute_dissipation_rate(coefficients, solver.trajectories[solver.is_inlier])
    error = (resamples @ (torch.autograd.grad(rate, coefficients)[0] * model.is_friction)).std()
    limit = config.friction_standard_errors * error + config.min_energy_loss * model.frequency_scale
    return bool(-limit - config.min_energy_gain * model.frequency_scale < rate < limit)
