"""Muon (Jordan et al., 2024): momentum whose singular values are normalized to about 1.

The inputs of a convolution are strongly correlated between neighboring cells, so Adam's updates
are nearly of rank one. Muon's have full rank. torch's implementation takes only 2-D parameters,
one at a time, and computes in bfloat16, which many CPUs lack.
"""

from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ_ITERATIONS = 5
_QUINTIC_COEFFICIENTS = 3.4445, -4.775, 2.0315  # steep at 0, but converge only to near 1
_UPDATE_RMS = 0.2  # per unit of learning rate; about that of Adam


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of `matrices` (n, rows, columns) near 1, by Newton-Schulz.

    Rows and columns of zeros remain zero.
    """
    a, b, c = _QUINTIC_COEFFICIENTS
    x = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)
    # Each iteration multiplies x by a polynomial of its Gram matrix. That matrix is smaller than
    # x, so the factors are accumulated and applied to x once.
    gram = x @ x.mT
    product = identity = torch.eye(x.shape[1], device=x.device)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ x


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """Return a 2-D view of a channels-last `kernel`, with no more rows than columns."""
    matrix = kernel.permute(0, 2, 3, 1).view(len(kernel), -1)
    return matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T


class Muon:
    """An optimizer of convolution kernels, which are zero-padded to one shape and batched.

    Each of `groups` has channels-last "params", and a scalar tensor "lr".
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float) -> None:
        self.momentum = momentum
        self.kernels = [(kernel, group["lr"]) for group in groups for kernel in group["params"]]
        shapes = [_view_as_matrix(kernel).shape for kernel, _ in self.kernels]
        rows, columns = map(max, zip(*shapes, strict=True))
        self.gradients, self.momenta = self.kernels[0][0].new_zeros(2, len(shapes), rows, columns)
        self.slices = [(i, slice(m), slice(n)) for i, (m, n) in enumerate(shapes)]

    @torch.no_grad()
    def step(self) -> None:
        """Update every kernel from its gradient, with Nesterov momentum."""
        for (kernel, _), index in zip(self.kernels, self.slices, strict=True):
            self.gradients[index] = _view_as_matrix(kernel.grad)
        self.momenta.lerp_(self.gradients, 1 - self.momentum)
        updates = orthogonalize_matrices(self.gradients.lerp(self.momenta, self.momentum))
        for (kernel, learning_rate), index in zip(self.kernels, self.slices, strict=True):
            scale = -_UPDATE_RMS * updates[index].shape[1] ** 0.5
            _view_as_matrix(kernel).addcmul_(updates[index], learning_rate, value=scale)
