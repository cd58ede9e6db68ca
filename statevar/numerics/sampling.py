"""Deterministic subsampling."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def subsample_evenly[Rows: (np.ndarray, Tensor)](rows: Rows, max_count: int) -> Rows:
    """Return at most `max_count` evenly spaced `rows`, starting with the first."""
    return rows[np.linspace(0, len(rows) - 1, min(max_count, len(rows))).astype(int)]
