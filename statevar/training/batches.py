"""Selection of training windows."""

import torch
from torch import Tensor


def sample_rows(rows: Tensor, count: int) -> Tensor:
    """Sample `count` of `rows` with replacement, using the generator of their device."""
    return rows[torch.randint(len(rows), (count,), device=rows.device)]


def subsample_by_motion(windows: Tensor, displacements: Tensor, gain: float = 3.0) -> Tensor:
    """Subsample `windows` (window_count, length) by their `displacements` (window_count,).

    The retained fraction is min(1, gain * displacement / reference), where the reference is the
    displacement-weighted mean displacement. This keeps stationary intervals from dominating
    training.
    """
    displacements = displacements.double() + 1e-12
    reference = displacements.square().sum() / displacements.sum()
    retained_counts = (gain * displacements / reference).clamp(max=1).cumsum(dim=0).ceil()
    return windows[retained_counts.diff(prepend=retained_counts.new_zeros(1)) > 0]
