"""Batches of frame sequences along which an ODE model is integrated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from statevar.numerics.timeline import Split, Timeline

MIN_POINT_COUNT = 4  # of a segment


@dataclass(frozen=True, kw_only=True)
class Segments:
    """A batch of segments. Short ones repeat their last frame, with zero interval and weight."""

    frames: Tensor  # (segments, points)
    intervals: Tensor  # (segments, points - 1, 1)
    split: Tensor  # (segments, points), GAP for padding
    is_training: Tensor  # (segments,) those that determine the coefficients and the warp
    is_fitted: Tensor  # (segments, points) training frames in a training segment, else all frames

    @classmethod
    def from_frames(
        cls, timeline: Timeline, sequences: Sequence[np.ndarray], *, is_trainable: bool
    ) -> Segments:
        """Pad and stack `sequences` of frame indices.

        If `is_trainable`, a segment trains when at least a third of its frames, and at least
        `MIN_POINT_COUNT`, are training frames.
        """
        lengths = np.array([len(sequence) for sequence in sequences])[:, None]
        indices = np.arange(lengths.max())
        frames = np.stack([sequence[indices.clip(max=len(sequence) - 1)] for sequence in sequences])
        split = np.where(indices < lengths, timeline.split[frames], Split.GAP)
        training_counts = np.sum(split == Split.TRAIN, axis=1, keepdims=True)
        is_training = is_trainable & (training_counts >= (lengths / 3).clip(MIN_POINT_COUNT))
        is_fitted = np.where(is_training, split == Split.TRAIN, indices < lengths)
        return cls(
            frames=torch.as_tensor(frames),
            intervals=torch.as_tensor(np.diff(timeline.time[frames]))[..., None],
            split=torch.as_tensor(split),
            is_training=torch.as_tensor(is_training[:, 0]),
            is_fitted=torch.as_tensor(is_fitted),
        )

    @property
    def is_distillable(self) -> Tensor:
        """The mask (segments, points) of all points but padding and held-out frames."""
        is_new_frame = self.frames.diff(prepend=self.frames[:, :1] - 1) > 0
        return is_new_frame & (self.split != Split.VALIDATION) & (self.split != Split.TEST)

    @property
    def is_training_point(self) -> Tensor:
        """The mask (segments, points) of those that determine the coefficients and the warp."""
        return self.is_fitted & self.is_training[:, None]


def split_frame_ranges(ranges: Sequence[np.ndarray], span: int, stride: int) -> list[np.ndarray]:
    """Split `ranges` into sequences that cover up to `span` frames, and interleave at `stride`."""
    max_point_count = max(2 * MIN_POINT_COUNT - 1, math.ceil(span / stride))
    return [
        sequence
        for frames in (indices[offset::stride] for indices in ranges for offset in range(stride))
        if len(frames) >= MIN_POINT_COUNT
        for sequence in np.array_split(frames, math.ceil(len(frames) / max_point_count))
    ]
