"""Measurement of how much a part's appearance differs between visits to the same state.

Keypoints track a part's position. A rotation or deformation that they do not track leaves no trace
in the latents, and can be detected only in the pixels.
"""

import numpy as np
import scipy
import torch
from torch import Tensor
from torch.nn import functional as F

from statevar.dimension.config import AppearanceConfig
from statevar.inputs.frames import Frames
from statevar.keypoints.preprocessing import PreprocessedLatents
from statevar.models.inference import load_outer_model
from statevar.models.outer import KEYPOINT_COUNT
from statevar.models.results import OuterFit
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import Split

_BATCH_SIZE = 30  # pairs; bounds the memory


def _find_recurrent_pairs(
    poses: np.ndarray, latents: PreprocessedLatents, config: AppearanceConfig
) -> np.ndarray:
    """Return indices (pairs, 2) of frames with nearly equal pose and velocity, apart in time."""
    steps = latents.timeline.find_windows((0, 1))
    steps = steps[(latents.timeline.split[steps] != Split.TEST).all(axis=1)]
    start, end = poses[steps.T]
    states = np.hstack([start + end, latents.lag * (end - start)])
    queries = subsample_evenly(states, config.pair_count)
    k = min(config.neighbor_count, len(states))
    neighbors = steps[scipy.spatial.KDTree(states).query(queries, k)[1], 0]
    is_separate = abs(neighbors - neighbors[:, :1]) > config.min_separation_lags * latents.lag
    partners = neighbors[np.arange(len(neighbors)), is_separate.argmax(axis=1)]
    return np.column_stack([neighbors[:, 0], partners])


def _extract_patches(images: Tensor, keypoints: Tensor, config: AppearanceConfig) -> Tensor:
    """Return patches (n, c, k, pixels) of `images` (n, h, w, c) around `keypoints` (n, k, 2)."""
    size = torch.tensor([images.shape[2], images.shape[1]])
    side = int(size.max())
    patch_side = side // config.frame_to_patch_ratio
    offsets = torch.arange(patch_side) - (patch_side - 1) / 2
    grid = (keypoints[:, :, None] * side + 2 * torch.cartesian_prod(offsets, offsets)) / size
    return F.grid_sample(images.permute(0, 3, 1, 2), grid, align_corners=False)


def _project_out(values: Tensor, direction: Tensor) -> Tensor:
    unit = F.normalize(direction, dim=-1)
    return values - unit * (values * unit).sum(dim=-1, keepdim=True)


@torch.no_grad()
def measure_appearance_change(
    frames: Frames,
    outer: OuterFit,
    poses: np.ndarray,
    latents: PreprocessedLatents,
    config: AppearanceConfig,
) -> float:
    """Return the fraction of the pixel variance in unmodeled components that move with a keypoint.

    `poses` (frames, width) are the coordinates after `embed_angles`. Two principal components are
    counted, since a rotation needs a sine and a cosine. The decoder's systematic error at a pose
    cancels between the frames of a pair, and noise is spread over many components.
    """
    model = load_outer_model(outer.weights, has_keypoints=True)
    is_on_part = torch.as_tensor(outer.importance[::2] > config.min_keypoint_importance)

    def compute_residuals(indices: np.ndarray) -> Tensor:
        """Return the residual patches of the frames at `indices`, (keypoints, frames, pixels)."""
        outer_latents = torch.as_tensor(outer.latents[indices])
        keypoints = outer_latents.view(-1, KEYPOINT_COUNT, 2)[:, is_on_part]
        observed = torch.as_tensor(np.stack([frames[int(index)] for index in indices])).float()
        decoded = model.decode_frames(outer_latents)
        # Project out changes of brightness and contrast, and small translations, by Gram-Schmidt.
        nuisances = [torch.ones_like(decoded), decoded, *torch.gradient(decoded, dim=(1, 2))]
        patches = [_extract_patches(images, keypoints, config) for images in (*nuisances, observed)]
        for _ in nuisances:
            patches = [_project_out(patch, patches[0]) for patch in patches[1:]]
        return patches[0].movedim(2, 0).flatten(2)

    pairs = _find_recurrent_pairs(poses, latents, config)
    batches = np.array_split(pairs.T, 1 + len(pairs) // _BATCH_SIZE, axis=1)
    differences = torch.cat([compute_residuals(a) - compute_residuals(b) for a, b in batches], 1)
    norms = differences.norm(dim=-1, keepdim=True).clamp(min=1e-6)
    max_norms = norms.quantile(config.clipping_quantile, dim=1, keepdim=True)
    differences *= (max_norms / norms).clamp(max=1)
    gram = (differences @ differences.mT).double()
    variances = torch.linalg.eigvalsh(gram).flip(1) / (2 * len(pairs))
    # Subtract twice the variance that two noise components have.
    start, stop = config.noise_component_range
    excess = variances[:, :2].sum(dim=1) - variances[:, start:stop].sum(dim=1) * 4 / (stop - start)
    return float(excess.max().clamp(min=0) / (outer.pixel_std**2 * frames[0].size))
