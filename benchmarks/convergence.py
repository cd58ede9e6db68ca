"""Times statevar's and Chen et al.'s outer autoencoders to the same prediction error.

The timers are paused while the error is evaluated.
"""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter
from typing import override

import chen
import numpy as np
import torch
from torch import Tensor

from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import Split, Timeline, assign_splits
from statevar.simulation import simulate_system
from statevar.training.frame_cache import FrameCache
from statevar.training.outer import OuterTrainer

_STEPS_PER_EVALUATION = 25  # of statevar's model


def read_clock(device: torch.device) -> float:
    """Wait for the work queued on `device`, and return `perf_counter()`."""
    if device.type == "cuda":
        torch.cuda.synchronize()
    return perf_counter()


def downsample_frames(frames: Tensor) -> Tensor:
    """Average `frames` (..., height, width, 3) over blocks of 2 x 2 pixels, as floats."""
    return sum(frames[..., i::2, j::2, :].float() for i in range(2) for j in range(2)) / 4


class PredictionTask:
    """A simulated double pendulum, at 128 pixels for the baseline and 64 for statevar.

    Both are scored at 64 pixels, on at most `test_count` windows of the test split. A window is
    four consecutive frames: two inputs and two targets.
    """

    def __init__(
        self, clips: int, frames: int, seed: int, device: torch.device, test_count: int = 192
    ) -> None:
        simulation = simulate_system(
            "double-pendulum", clips=clips, frames=frames, size=chen.FRAME_SIZE, seed=seed
        )
        clip, frame_index = np.divmod(np.arange(clips * frames), frames)
        time = frame_index * simulation.interval
        self.timeline = Timeline(time=time, clip=clip, split=assign_splits(clip, seed))
        self.device, self.large_frames = device, FrameCache(simulation.frames, device)
        batches = torch.from_numpy(simulation.frames).split(64)
        self.small_frames = np.concatenate([downsample_frames(b).round().byte() for b in batches])
        windows = self.timeline.find_windows(range(4), Split.TEST)
        self.test_windows = subsample_evenly(windows, test_count)
        pixels = torch.as_tensor(self.small_frames[self.test_windows], device=device)
        self.small_inputs, self.targets = pixels[:, :2].contiguous(), pixels[:, 2:].float()

    def get_large_frames(self, indices: np.ndarray | Tensor) -> Tensor:
        """Return the frames at `indices` (n, k), as uint8 (n, k, 128, 128, 3)."""
        indices = torch.as_tensor(indices, device=self.device)
        return self.large_frames[indices.flatten()].unflatten(0, indices.shape)

    def compute_fvu(self, predicted: Tensor) -> float:
        """Return the fraction of variance unexplained by `predicted`, shaped as `targets`."""
        variance = (self.targets - self.targets.mean(dim=(0, 1))).square().mean()
        return float((predicted - self.targets).square().mean() / variance)


@dataclass(frozen=True)
class Evaluation:
    """The prediction error after a given training time."""

    fvu: float
    seconds: float


def train_baseline(
    task: PredictionTask, seconds: float, evaluation_count: int = 40
) -> tuple[Evaluation, float]:
    """Train Chen et al.'s network for `seconds`. Return its best evaluation and its samples/s."""
    trainer = chen.Trainer(task.device)
    windows = torch.as_tensor(task.timeline.find_windows(range(4), Split.TRAIN))
    epochs = (windows[torch.randperm(len(windows))] for _ in itertools.count())
    batches = (batch for epoch in epochs for batch in epoch.split(chen.BATCH_SIZE))
    trainer.train_batch(task.get_large_frames(next(batches)))  # warm-up: selects the kernels
    evaluations, elapsed, sample_count = [], 0.0, 0
    while elapsed < seconds:
        start = read_clock(task.device)
        while read_clock(task.device) - start < seconds / evaluation_count:
            trainer.train_batch(task.get_large_frames(batch := next(batches)))
            sample_count += len(batch)
        elapsed += read_clock(task.device) - start
        inputs = task.get_large_frames(task.test_windows[:, :2]).split(chen.BATCH_SIZE)
        predicted = torch.cat([downsample_frames(trainer.predict_frames(x)) for x in inputs])
        evaluations.append(Evaluation(task.compute_fvu(predicted), elapsed))
    return min(evaluations, key=lambda evaluation: evaluation.fvu), sample_count / elapsed


def train_statevar(task: PredictionTask, target_fvu: float) -> Evaluation:
    """Train with default settings until `target_fvu` is reached, and return the last evaluation.

    The timer starts with the frames in memory, so it includes the trainer's setup.
    """
    evaluations, start = [], read_clock(task.device)

    class EvaluatingTrainer(OuterTrainer):
        @override
        def prepare_step(self, step: int) -> bool:
            nonlocal start
            if step and step % _STEPS_PER_EVALUATION == 0:
                paused_at = read_clock(task.device)
                with torch.no_grad():
                    fvu = task.compute_fvu(self.model(task.small_inputs))
                evaluations.append(Evaluation(fvu, paused_at - start))
                start += read_clock(task.device) - paused_at
                if fvu <= target_fvu:
                    raise StopIteration
            return super().prepare_step(step)

    frames, timeline = task.small_frames, task.timeline
    with suppress(StopIteration):
        EvaluatingTrainer(frames, timeline, has_keypoints=True, device=task.device).train(None)
    return evaluations[-1]
