"""The stored results of training."""

from dataclasses import dataclass

import numpy as np

from statevar.models.outer import CELL_SIZE, KEYPOINT_COUNT


@dataclass(frozen=True, kw_only=True)
class TrainingHistory:
    """The losses at each check of one training loop. Every array is (checks,)."""

    step: np.ndarray
    training: np.ndarray  # the mean since the previous check
    validation: np.ndarray  # NaN if the loop has no validation


@dataclass(frozen=True, kw_only=True)
class LearnedHamiltonian:
    """The `Hamiltonian` that was trained together with an inner autoencoder."""

    degree: int
    frequency_scale: float  # radians per unit of time
    coefficients: np.ndarray


@dataclass(frozen=True, kw_only=True)
class OuterFit:
    """A trained outer autoencoder, with its encoding of every frame and its test errors."""

    weights: dict[str, np.ndarray]
    latents: np.ndarray  # (frames, 32); two consecutive rows form the paper's latent of 64
    importance: np.ndarray  # (32,) the decoder's sensitivity to each latent; the largest is 1
    frame_fvu: np.ndarray  # (frames,) of each frame's reconstruction
    pixel_std: float  # over frames, in gray levels, with lighting changes projected out
    reconstruction_fvu: float  # on test frames
    prediction_fvu: float  # of the next two frames, on test frames
    history: TrainingHistory

    def compute_keypoints(self) -> np.ndarray:
        """Convert keypoint latents to (frames, 16, 2), in pixels from the center with y up."""
        half_side = CELL_SIZE * max(self.weights["background"].shape[2:]) / 2
        return self.latents.reshape(-1, KEYPOINT_COUNT, 2) * np.array([half_side, -half_side])
