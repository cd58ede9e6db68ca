"""The hyperparameters of one training loop."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The step count, learning-rate schedule and optimizer settings of a `minimize_loss` call."""

    learning_rate: float
    max_steps: int
    warmup_steps: int = 30  # of linear increase of the learning rate
    decay_fraction: float = 0.3  # the final fraction of steps, with linear decay to zero
    adam_beta1: float = 0.9
    adam_beta2: float = 0.98
    muon_momentum: float = 0.85
    max_gradient_norm: float | None = None  # None disables clipping
    is_capturable: bool = True  # whether a step meets the conditions of `replay_step`
    check_interval: int = 100  # steps between validation checks
    min_steps: int | None = None  # before the decay may start early; None disables early stopping
    plateau_check_count: int = 3
    min_relative_improvement: float = 0.05  # of the validation loss, over that many checks

    def with_epochs(self, epochs: int | None, batch_count: float) -> Schedule:
        """Return a schedule of exactly `epochs` passes over `batch_count` batches, if not None."""
        if epochs is None:
            return self
        return replace(self, max_steps=epochs * math.ceil(batch_count), min_steps=None)
