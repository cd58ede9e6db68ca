"""Operations on coordinates of which some are angles, in radians."""

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def embed_angles(q: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
    """Embed `q` (frames, coordinates) in Euclidean space, as (frames, coordinates + angles).

    Each column that `is_angle` marks is replaced by its cosine, and the sines are appended.
    """
    return np.hstack([np.where(is_angle, np.cos(q), q), np.sin(q[:, is_angle])])


def compute_coordinate_scales(q: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
    """Return the scale of each column of `q`: 1 radian for an angle, or its standard deviation."""
    return np.where(is_angle, 1, np.nanstd(q, axis=0))


def wrap_angles(difference: Tensor, is_angle: Tensor) -> Tensor:
    """Wrap the entries of `difference` that `is_angle` marks to [-pi, pi]. The two broadcast."""
    return difference - is_angle * (2 * math.pi) * (difference / (2 * math.pi)).round()
