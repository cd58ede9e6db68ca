"""Trains the pose decoder, which maps a pose to outer latents so that it can be rendered."""

import numpy as np
import torch
from torch import Tensor

from statevar.models.ensemble import EnsembleNetwork
from statevar.models.losses import compute_clipped_mean
from statevar.numerics.circular import embed_angles
from statevar.numerics.devices import export_weights
from statevar.training.batches import sample_rows
from statevar.training.config import PoseDecoderConfig
from statevar.training.loop import minimize_loss


def fit_pose_decoder(
    poses: np.ndarray,
    is_angle: np.ndarray,
    latents: np.ndarray,
    device: torch.device,
    config: PoseDecoderConfig,
) -> dict[str, np.ndarray]:
    """Regress `latents` (frames, 32) on `poses` (frames, n), and return the network's weights.

    Rows of `poses` with NaN are skipped. Only images use the result, so all splits are fitted.
    """
    is_known = np.isfinite(poses).all(axis=1)
    inputs, targets = (
        torch.as_tensor(array, dtype=torch.float32, device=device)
        for array in (embed_angles(poses[is_known], is_angle), latents[is_known])
    )
    network = EnsembleNetwork(1, inputs.shape[1], targets.shape[1]).to(device)
    rows = torch.arange(len(inputs), device=device)

    def compute_loss() -> Tensor:
        batch = sample_rows(rows, config.batch_size)
        errors = (network(inputs[None, batch])[0] - targets[batch]).square().sum(dim=1)
        return compute_clipped_mean(errors, config.max_error_ratio)

    minimize_loss("Training the pose decoder", network.parameters(), compute_loss, config.schedule)
    return export_weights(network)
