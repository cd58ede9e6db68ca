"""The inner autoencoder, shared by all the variants of the paper's Table 1.

The paper encodes both frames at once, and penalizes the difference between every second latent and
the time derivative of the one before. That leaves every latent active, because redundant latents
compensate cheaply for a small decoder. Here the constraint is structural: the encoder maps one
frame to positions, velocities are their finite differences, and one decoder reconstructs each
frame.

Each position is either an angle (the paper has none) or a linear coordinate.
"""

import torch
from torch import Tensor, nn

from statevar.models.ensemble import EnsembleNetwork
from statevar.models.losses import compute_kl_divergence
from statevar.numerics.circular import wrap_angles
from statevar.variants import LATENT_COUNT

_ACCELERATION_WEIGHT = 10.0
_LOG_SIGMA_SCALE = 10.0  # multiplies its learning rate: log sigma has a wider range than a weight


class InnerAutoencoder(nn.Module):
    """An ensemble of autoencoders between `x` (n, features) and `q` (members, n, positions)."""

    scale: Tensor  # (members, 1, features) divides the input
    is_angle: Tensor  # (members, 1, positions)
    is_enabled: Tensor  # (members, 1, positions) whether the decoder reads the position
    beta: Tensor  # (members,) the weight of the reconstruction loss

    def __init__(self, scale: Tensor, is_angle: Tensor) -> None:
        """Take `scale` (features,) and `is_angle` (members, positions). Enable only the angles."""
        super().__init__()
        member_count, position_count = is_angle.shape
        self.register_buffer("scale", scale.repeat(member_count, 1, 1))
        self.register_buffer("is_angle", is_angle[:, None].clone())
        self.register_buffer("is_enabled", is_angle[:, None].clone())
        self.register_buffer("beta", torch.ones(member_count))
        self.encoder = EnsembleNetwork(member_count, len(scale), 2 * position_count)
        self.decoder = EnsembleNetwork(member_count, 2 * position_count, len(scale))
        initial_value = torch.full(self.is_angle.shape, -2.5 / _LOG_SIGMA_SCALE)
        self.scaled_log_sigma = nn.Parameter(initial_value)
        self.to(scale.device)

    @property
    def log_sigma(self) -> Tensor:
        """The log standard deviation of the posterior, (members, 1, positions).

        It is the same for all frames. A per-frame value would let the encoder ignore rare poses.
        """
        return _LOG_SIGMA_SCALE * self.scaled_log_sigma

    def encode_cartesian(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Encode `x` to a vector (u, v) per position. u and v are each (members, n, positions)."""
        u, v = self.encoder(x / self.scale).chunk(2, dim=-1)
        return u, v

    def convert_to_positions(self, u: Tensor, v: Tensor) -> Tensor:
        """Return `q`: atan2(`v`, `u`) for an angle, and `u` for a linear coordinate."""
        safe_u = torch.where(self.is_angle, u, 1.0) + 1e-6  # atan2 has no gradient at the origin
        return torch.where(self.is_angle, torch.atan2(v, safe_u), u)

    def encode(self, x: Tensor) -> Tensor:
        """Encode `x` to the posterior means `q`."""
        return self.convert_to_positions(*self.encode_cartesian(x))

    def embed_positions(self, q: Tensor) -> Tensor:
        """Return the decoder's input for `q`, (members, n, 2 positions).

        An angle gives (cos q, sin q), a linear coordinate (q, 0), and a disabled position (0, 0).
        """
        u = torch.where(self.is_angle, q.cos(), q) * self.is_enabled
        return torch.cat([u, q.sin() * (self.is_angle & self.is_enabled)], dim=-1)

    def decode(self, q: Tensor) -> Tensor:
        """Reconstruct the input (members, n, features) from the enabled positions in `q`."""
        return self.decoder(self.embed_positions(q)) * self.scale

    def compute_errors(self, q: Tensor, x: Tensor) -> Tensor:
        """Return the squared errors (members, n) of reconstructing `x` from `q`.

        Their mean is the FVU, because `x` has a total variance of 1.
        """
        return (self.decode(q) - x).square().sum(dim=-1)

    def sample_posterior(self, q: Tensor) -> Tensor:
        """Sample the posterior with means `q`. All members share the same standard normal noise."""
        return q + self.log_sigma.exp() * torch.randn_like(q[:1])

    def compute_regularization(self, q: Tensor, second: Tensor, third: Tensor) -> Tensor:
        """Return the paper's learning bias (members,): KL divergence plus a continuity penalty.

        The paper does not say whether these are summed or averaged over its ten latents. They are
        averaged, because its betas then give its dimensions. A velocity has no posterior of its
        own and adds no term. A wider model has the same divisor, so that beta keeps its meaning.

        `q` is (members, n, positions). `second` and `third` (members, k, positions) follow its
        first k frames. The paper penalizes first differences. Those are also large for a fast
        coordinate, so second differences have the larger weight here.
        """
        windows = torch.stack([q[:, : second.shape[1]], second, third], dim=1)
        steps = wrap_angles(windows.diff(dim=1), self.is_angle[:, None])
        penalty = steps[:, 0].square() + _ACCELERATION_WEIGHT * (steps[:, 1] - steps[:, 0]).square()
        kl = compute_kl_divergence(q, self.log_sigma, self.is_angle)
        return (kl.mean(dim=1) + penalty.mean(dim=1)).sum(dim=-1) / LATENT_COUNT

    @torch.no_grad()
    def compute_variances(self, x: Tensor, later_x: Tensor) -> Tensor:
        """Return the variances of the posterior means, (members, 2, positions).

        Row 0 is that of the positions of `x` (n, features). Row 1 is that of their velocities: the
        displacements to `later_x`, whose time offset is therefore the unit of time.

        A uniform prior does not shrink an inactive angle's mean to zero. The posterior means of
        its cosine and sine do shrink, so their total variance is used.
        """
        shrinkage = (-(2 * self.log_sigma).exp() / 2).exp()
        q = torch.stack([self.encode(x), self.encode(later_x)])
        u = torch.where(self.is_angle, shrinkage * q.cos(), q)
        start, end = torch.stack([u, shrinkage * q.sin() * self.is_angle], dim=-1)
        return torch.stack([start, end - start], dim=1).var(dim=2).sum(dim=-1)

    @torch.no_grad()
    def set_log_sigma(self, mask: Tensor, log_sigma: Tensor | float) -> None:
        """Assign `log_sigma` to the positions in `mask` (members, 1, positions)."""
        scaled = torch.where(mask, log_sigma / _LOG_SIGMA_SCALE, self.scaled_log_sigma)
        self.scaled_log_sigma.copy_(scaled)

    @torch.no_grad()
    def enable_remaining_positions(self, gain: float, log_sigma: float) -> None:
        """Enable the disabled positions, with random output weights of `gain` and `log_sigma`."""
        weight, is_disabled = self.encoder.last.weight, ~self.is_enabled
        shape = weight.shape[1], is_disabled.shape[-1]
        initial = gain * torch.randn(shape).to(weight.device) / shape[0] ** 0.5
        weight[..., : shape[1]] += is_disabled * initial
        self.set_log_sigma(is_disabled, log_sigma)
        self.is_enabled.fill_(True)
