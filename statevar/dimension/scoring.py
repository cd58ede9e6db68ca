"""Measurement of the score table's entries. No test frame is read."""

from functools import cached_property

import numpy as np
import torch

from statevar.dimension.config import DimensionConfig
from statevar.dimension.estimators import estimate_pose_dimension
from statevar.dimension.orbits import measure_nonplanar_fraction, measure_orbit_distance
from statevar.dimension.prediction import compute_autoregression_fvu, evaluate_prediction_horizons
from statevar.dimension.residuals import StateResiduals
from statevar.dimension.results import DynamicsScores, ModelScores, RecordingScores
from statevar.keypoints.preprocessing import PreprocessedLatents
from statevar.keypoints.topology import covers_circle, fills_torus
from statevar.models.inference import decode_positions, encode_latents
from statevar.models.inner import InnerAutoencoder
from statevar.models.results import OuterFit
from statevar.numerics.circular import embed_angles
from statevar.numerics.devices import to_numpy
from statevar.numerics.timeline import THREE_PERIOD_PATH_LENGTH, Split


def score_recording(
    latents: PreprocessedLatents, outer: OuterFit, config: DimensionConfig
) -> RecordingScores:
    """Measure the scores of `latents` that need no inner model. `outer` encoded them."""
    pixel_fvu = outer.frame_fvu[latents.timeline.split == Split.VALIDATION].mean()
    latents = latents.remove_test_frames()
    values, timeline, lag = latents.values, latents.timeline, latents.lag
    before, current, after = values[timeline.find_windows((-1, 0, 1)).T]
    start, end = values[timeline.find_windows((0, lag)).T]
    path_length = np.linalg.norm(end - start, axis=1).sum() / lag
    return RecordingScores(
        autoregression_fvu=compute_autoregression_fvu(latents, config.prediction),
        roughness=np.square(before - 2 * current + after).sum(axis=1).mean(),
        autocorrelation=max(abs(np.mean(np.vecdot(before, later))) for later in (current, after)),
        period_count=3 * path_length / THREE_PERIOD_PATH_LENGTH,
        nonplanar_fraction=measure_nonplanar_fraction(values, timeline, lag, config.orbit),
        pixel_fvu=pixel_fvu,
        pixel_std=outer.pixel_std,
        has_slow_oscillation=latents.has_slow_oscillation,
        has_recurring_outliers=latents.has_recurring_outliers,
    )


class ModelScorer:
    """The scores of the positions that `is_active` marks in the one-member `model`.

    `latents` must have no test frames.
    """

    def __init__(
        self,
        model: InnerAutoencoder,
        is_active: np.ndarray,
        latents: PreprocessedLatents,
        config: DimensionConfig,
    ) -> None:
        self.model, self.latents, self.config = model, latents, config
        self.positions = encode_latents(model, model.scale.new_tensor(latents.values))[0]
        self.q = self.positions[:, is_active].astype(np.float64)
        self.is_angle = to_numpy(model.is_angle[0, 0])[is_active]

    @cached_property
    def residuals(self) -> StateResiduals:
        """What the model's state leaves unexplained."""
        values, timeline, lag = self.latents.values, self.latents.timeline, self.latents.lag
        errors = values - decode_positions(self.model, self.positions)
        return StateResiduals(
            values, errors, self.q, self.is_angle, timeline, lag, self.config.residuals
        )

    def score_model(self, beta: float) -> ModelScores:
        """Measure the scores that every model gets. It was trained at `beta`."""
        steps, angles = self.latents.timeline.find_windows((0, 1)), self.q.T[self.is_angle]
        return ModelScores(
            beta=beta,
            position_count=len(self.is_angle),
            angle_count=len(angles),
            has_full_turns=all(covers_circle(a, steps, self.config.topology) for a in angles),
            motion_fvu=self.residuals.compute_motion_fvu() if len(self.is_angle) else 1.0,
        )

    def score_dynamics(self, device: torch.device) -> DynamicsScores:
        """Measure the scores that need trained predictors or a neighbor search."""
        q, is_angle, latents, config = self.q, self.is_angle, self.latents, self.config
        poses, timeline, lag = embed_angles(q, is_angle), latents.timeline, latents.lag
        return DynamicsScores(
            predictions=evaluate_prediction_horizons(
                q, is_angle, latents, device, config.prediction
            ),
            pose_dimension=estimate_pose_dimension(
                poses, timeline, lag, device, config.pose_estimator
            )
            if len(is_angle) > 1
            else np.nan,
            orbit_distance=measure_orbit_distance(poses, timeline, lag, config.orbit),
            residual_periodicity=self.residuals.find_oscillation()[0],
            fills_torus=bool(is_angle.all() and fills_torus(q, config.topology)),
        )
