"""The training loop: linear warm-up, a constant learning rate until a plateau, and linear decay."""

import logging
import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from statevar.errors import StatevarError
from statevar.models.results import TrainingHistory
from statevar.numerics.schedule import Schedule
from statevar.progress import track_progress
from statevar.training.checkpointing import CheckpointEntries, active_manager
from statevar.training.step import TrainingStep

logger = logging.getLogger(__name__)


def _has_plateaued(losses: list[float], schedule: Schedule) -> bool:
    """Return whether the latest validation `losses` fail to improve on the earlier minimum."""
    count = schedule.plateau_check_count
    earlier, recent = losses[:-count], losses[-count:]
    return bool(earlier) and min(recent) > (1 - schedule.min_relative_improvement) * min(earlier)


def minimize_loss(
    description: str,
    parameters: Iterable[Any],
    compute_loss: Callable[[], Tensor],
    schedule: Schedule,
    validate: Callable[[], Tensor] | None = None,
    muon_groups: list[dict[str, Any]] | None = None,
    prepare_step: Callable[[int], Hashable] = lambda _: None,
) -> TrainingHistory:
    """Minimize `compute_loss()` according to `schedule`, and return the losses at each check.

    `description` labels the progress bar, and identifies the call to an active CheckpointManager.
    Adam updates `parameters`: tensors, or groups with "params" and optionally "lr". Muon updates
    `muon_groups`. `validate()` returns the validation loss. `prepare_step(step)` may fill tensors
    that the loss reads; when it changes the loss in any other way it must return a new value, so
    that the CUDA graph is captured again.

    The host synchronizes with the device only at checks. Raises StatevarError on divergence.
    """
    training_step = TrainingStep(parameters, muon_groups or [], compute_loss, schedule)
    step, end = 0, schedule.max_steps
    min_steps = end if schedule.min_steps is None else schedule.min_steps
    decay_steps = max(1.0, schedule.decay_fraction * end)
    history: list[list[float]] = []  # the step, training loss and validation loss of each check
    losses: list[Tensor] = []  # since the last check
    if (manager := active_manager.get()) and (checkpoint := manager.begin_call(description)):
        saved_step, saved_end, saved_decay_steps = checkpoint["progress"].tolist()
        if training_step.restore_state(checkpoint, is_final=saved_step == saved_end):
            step, end, decay_steps = int(saved_step), int(saved_end), saved_decay_steps
            history, manager.resumed = checkpoint["history"].tolist(), True
            prepare_step(step - 1)
        logger.debug("%s: checkpoint of step %d, starting at %d", description, saved_step, step)

    def create_checkpoint() -> CheckpointEntries:
        entries = {"history": np.array(history), "progress": np.array([step, end, decay_steps])}
        return entries | training_step.export_state(is_final=step == end)

    with track_progress(description, end, step) as report_progress:
        while step < end:
            multiplier = min(1.0, (step + 1) / schedule.warmup_steps, (end - step) / decay_steps)
            losses.append(training_step(multiplier, prepare_step(step)))
            step += 1

            if step % schedule.check_interval == 0 or step == end:
                with torch.no_grad():
                    loss = float(torch.stack(losses).mean())
                    norm = float(get_total_norm(training_step.parameters))
                    if not math.isfinite(loss + norm):
                        raise StatevarError(
                            f"{description}: training diverged by step {step}, with loss "
                            f"{loss:.3g} and parameter norm {norm:.3g}. Try another --seed."
                        )
                    history.append([step, loss, float(validate()) if validate else math.nan])
                losses.clear()
                may_stop = min_steps <= step < end - decay_steps
                if may_stop and _has_plateaued([row[2] for row in history], schedule):
                    end = math.ceil(step / (1 - schedule.decay_fraction))
                    decay_steps = end - step
                    logger.debug("%s: plateau at step %d, ending at %d", description, step, end)
                if manager:
                    manager.record_checkpoint(create_checkpoint, is_final=step == end)
            report_progress(step, end)
    steps, training, validation = np.array(history).T
    return TrainingHistory(step=steps.astype(int), training=training, validation=validation)
