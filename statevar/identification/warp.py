"""The basis functions of the warp, a smooth change of coordinates."""

import numpy as np
import torch
from torch import Tensor

from statevar.identification.config import SolverConfig
from statevar.models.basis import TermBasis


class WarpBasis:
    """Low-degree terms, which can separate the motions of two parts, and random Fourier features.

    The spread of the reference poses `q` (rows, n) sets the frequencies. With `is_empty`, there are
    no features, so the warp is the identity.
    """

    def __init__(
        self, q: Tensor, is_angle: np.ndarray, config: SolverConfig, *, is_empty: bool
    ) -> None:
        self.is_angle, self.is_empty = torch.as_tensor(is_angle), is_empty
        self.basis = TermBasis(is_angle.tolist(), 2).double()
        self.affine_count = 1 + int((~is_angle).sum())  # the ODE model absorbs those terms
        embedded, count = self._embed_angles(q), config.fourier_feature_count
        spread = embedded.var(dim=0).sum().sqrt()
        scales = config.max_fourier_frequency * torch.linspace(0.2, 1, count) / spread
        self.frequencies = scales * torch.randn(embedded.shape[1], count, dtype=q.dtype)
        self.phases = 2 * torch.pi * torch.rand(count, dtype=q.dtype)
        self.feature_count = self(q[:1]).shape[1]

    def _embed_angles(self, q: Tensor) -> Tensor:
        return torch.cat([torch.where(self.is_angle, q.cos(), q), q[..., self.is_angle].sin()], -1)

    def create_zero_weights(self) -> Tensor:
        """Return the weights (n, feature_count) of the identity warp."""
        return self.phases.new_zeros(len(self.is_angle), self.feature_count)

    def __call__(self, q: Tensor) -> Tensor:
        """Evaluate the features (..., feature_count) at `q` (..., n)."""
        if self.is_empty:
            return q[..., :0]
        fourier_features = (self._embed_angles(q) @ self.frequencies).add_(self.phases).cos_()
        return torch.cat([self.basis(q)[..., self.affine_count :], fourier_features], dim=-1)
