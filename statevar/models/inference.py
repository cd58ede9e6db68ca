"""Loading of trained autoencoders, and inference with them."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from statevar.models.ensemble import EnsembleNetwork
from statevar.models.inner import InnerAutoencoder
from statevar.models.outer import FRAME_LATENT_SIZE, OuterAutoencoder
from statevar.numerics.circular import embed_angles
from statevar.numerics.devices import to_numpy

_RENDER_BATCH_SIZE, _ENCODE_BATCH_SIZE = 256, 16384  # frames; these only bound the memory


def load_outer_model(weights: Mapping[str, np.ndarray], *, has_keypoints: bool) -> OuterAutoencoder:
    """Build an outer model on the CPU from `weights`, with a keypoint or a dense bottleneck."""
    state = {name: torch.as_tensor(values) for name, values in weights.items()}
    background, contrast = state["background"], state["contrast"]
    with torch.random.fork_rng(devices=[]):  # the initialization must not advance the generator
        model = OuterAutoencoder(background, contrast, has_keypoints=has_keypoints)
    model.load_state_dict(state)
    return model


def load_inner_model(weights: Mapping[str, np.ndarray]) -> InnerAutoencoder:
    """Build an inner model on the CPU from `weights`."""
    state = {name: torch.as_tensor(values) for name, values in weights.items()}
    model = InnerAutoencoder(state["scale"][0, 0], state["is_angle"][:, 0])
    model.load_state_dict(state)
    return model


@torch.no_grad()
def render_latents(latents: np.ndarray | Tensor, model: OuterAutoencoder) -> Iterator[np.ndarray]:
    """Decode `latents` (n, 32) with `model`, and yield n uint8 frames (height, width, colors)."""
    for batch in torch.as_tensor(latents, device=model.background.device).split(_RENDER_BATCH_SIZE):
        yield from to_numpy(model.decode_frames(batch).round().clamp(0, 255).to(torch.uint8))


def render_poses(
    poses: np.ndarray,
    is_angle: np.ndarray,
    weights: Mapping[str, np.ndarray],
    model: OuterAutoencoder,
) -> Iterator[np.ndarray]:
    """Yield a uint8 frame for each of `poses` (count, n), through the pose decoder's `weights`."""
    inputs = torch.as_tensor(embed_angles(poses, is_angle), dtype=torch.float32)
    decoder = EnsembleNetwork(1, inputs.shape[1], FRAME_LATENT_SIZE).requires_grad_(False)
    decoder.load_state_dict({name: torch.as_tensor(values) for name, values in weights.items()})
    return render_latents(decoder(inputs[None])[0], model)


@torch.no_grad()
def encode_latents(
    model: InnerAutoencoder, x: np.ndarray | Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Encode `x` (frames, features) with the one-member `model`.

    Returns the positions (frames, positions), and the FVU of their reconstruction (frames,).
    """
    batches = [(model.encode(b), b) for b in torch.as_tensor(x).split(_ENCODE_BATCH_SIZE)]
    errors = torch.cat([model.compute_errors(q, batch)[0] for q, batch in batches])
    return to_numpy(torch.cat([q[0] for q, _ in batches])), to_numpy(errors)


@torch.no_grad()
def decode_positions(model: InnerAutoencoder, positions: np.ndarray) -> np.ndarray:
    """Decode `positions` (frames, positions) with the one-member `model`, to (frames, features)."""
    batches = model.scale.new_tensor(positions).split(_ENCODE_BATCH_SIZE)
    return to_numpy(torch.cat([model.decode(batch)[0] for batch in batches]))


def compute_outlier_limit(errors: np.ndarray, min_fvu: float, ratio: float) -> float:
    """Return the inner model's outlier FVU: `ratio` * median(`errors`), and at least `min_fvu`."""
    return max(min_fvu, ratio * float(np.median(errors)))
