"""The normal equations of one multiple-shooting step, with the initial states eliminated."""

import torch
from torch import Tensor


class NormalEquations:
    """Weighted least squares for: residuals - state_jacobian x - coefficient_jacobian c - W f.

    Each segment has its own initial-state step x (d,), which a Schur complement eliminates. The
    shared parameters are the coefficient step c and the warp step W (n, features), where f are the
    `features`. They are packed as [c, W.flatten()].
    """

    def __init__(
        self,
        *,
        residuals: Tensor,  # (segments, points, n)
        sqrt_weights: Tensor,  # (segments, points, n)
        state_jacobian: Tensor,  # (segments, points, n, d)
        coefficient_jacobian: Tensor,  # (segments, points, n, coefficients)
        features: Tensor,  # (segments, points, features)
        is_training: Tensor,  # (segments,) those that determine the shared parameters
    ) -> None:
        self.sqrt_weights, self.features, self.is_training = sqrt_weights, features, is_training
        self.residuals = residuals * sqrt_weights
        self.jacobian = coefficient_jacobian * sqrt_weights[..., None]
        state_jacobian = state_jacobian * sqrt_weights[..., None]
        gram = torch.einsum("spna,spnb->sab", state_jacobian, state_jacobian)
        gram += (1e-9 * gram.diagonal(dim1=1, dim2=2) + 1e-9).diag_embed()
        # Cholesky QR gives an orthonormal basis of the columns of each segment's state Jacobian.
        self.inverse_r = torch.linalg.inv(torch.linalg.cholesky(gram)).mT
        self.basis = state_jacobian @ self.inverse_r[:, None]
        weighted_basis = (self.basis * sqrt_weights[..., None]).permute(0, 3, 2, 1).flatten(1, 2)
        warp_block = (weighted_basis @ features).unflatten(1, (gram.shape[-1], -1)).flatten(2)
        # The shared columns (segments, d, shared) and the residuals (segments, d) in that basis
        self.coupling = torch.cat([self._project_columns(self.jacobian), warp_block], dim=-1)
        self.projections = self._project_columns(self.residuals[..., None])[..., 0]

    def _project_columns(self, columns: Tensor) -> Tensor:
        return self.basis.flatten(1, 2).mT @ columns.flatten(1, 2)

    def compute_schur_complement(self) -> tuple[Tensor, Tensor]:
        """Return the reduced system's matrix (shared, shared) and right-hand side (shared,)."""

        def select_rows(*tensors: Tensor) -> list[Tensor]:
            return [tensor[self.is_training].flatten(0, 1) for tensor in tensors]

        jacobian, residuals, features = select_rows(self.jacobian, self.residuals, self.features)
        coupling, projections = select_rows(self.coupling, self.projections)
        # Row i of W affects only the residuals of coordinate i.
        blocks = [features * scale[:, None] for scale in select_rows(self.sqrt_weights)[0].T]
        cross = torch.cat([block.T @ jacobian[:, i] for i, block in enumerate(blocks)])
        warp_rhs = [block.T @ residuals[:, i] for i, block in enumerate(blocks)]
        jacobian, size = jacobian.flatten(0, 1), jacobian.shape[-1]
        matrix = torch.block_diag(jacobian.T @ jacobian, *(block.T @ block for block in blocks))
        matrix[size:, :size], matrix[:size, size:] = cross, cross.T
        rhs = torch.cat([jacobian.T @ residuals.flatten(), *warp_rhs])
        return matrix - coupling.T @ coupling, rhs - coupling.T @ projections

    def solve_state_steps(self, shared_step: Tensor) -> Tensor:
        """Return every segment's optimal step x (segments, d), given `shared_step` (shared,)."""
        return (self.inverse_r @ (self.projections - self.coupling @ shared_step)[..., None])[
            ..., 0
        ]

    def compute_score_contributions(self, directions: Tensor) -> Tensor:
        """Return each point's term (segments, points, k) of rhs @ `directions` (shared, k)."""
        size, n = self.jacobian.shape[-1], self.residuals.shape[-1]
        warp_directions = directions[size:].unflatten(0, (n, -1))
        warp_columns = torch.einsum("spf,nfk->spnk", self.features, warp_directions)
        columns = self.jacobian @ directions[:size] + self.sqrt_weights[..., None] * warp_columns
        columns -= self.basis @ (self.coupling @ directions)[:, None]
        return (columns * self.residuals[..., None]).sum(dim=2) * self.is_training[:, None, None]
