"""Tuning values for estimating, selecting and checking the state dimension.

FVU is the fraction of variance unexplained. A lag is about a ninth of the motion's period.
Distances and variances refer to data with a total variance of 1.
"""

from dataclasses import dataclass

import numpy as np

from statevar.keypoints.topology import TopologyConfig
from statevar.numerics.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class EstimatorConfig:
    """Tuning values of the intrinsic-dimension estimators."""

    sample_count_range: tuple[int, int] = (300, 10_000)
    min_sample_count: int = 30  # distinct ones; fewer raise InsufficientDataError
    neighbor_counts: tuple[int, ...] = (6, 7, 8, 9, 10)
    neighbor_fraction_range: tuple[float, float] = (0.008, 0.016)  # as in Chen et al.
    duplicate_tolerance: float = 1e-5  # one duplicate would reduce an estimate to 0
    theiler_window_lags: int = 8  # frames closer in time are not neighbors
    min_theiler_window_count: int = 10  # shortens the window on a short dataset
    min_spacing: float = 0.1  # median nearest-neighbor distance; 0 disables subsampling
    subsampling_fraction: float = 0.6  # retained in each iteration toward `min_spacing`


@dataclass(frozen=True, kw_only=True)
class PredictionConfig:
    """Tuning values of the displacement predictors."""

    schedule: Schedule = Schedule(learning_rate=1e-2, max_steps=800)
    batch_size: int = 256
    loss_smoothing: float = 1e-3  # of the Charbonnier loss
    max_scored_window_count: int = 4096
    max_regression_window_count: int = 16_384
    retained_fraction: float = 0.95  # of windows; the largest errors are occlusions
    min_displacement: float = 0.1  # over two lags, relative to the RMS displacement over one
    duration_quantiles: tuple[float, float] = (0.02, 0.98)
    max_duration_spread: float = 0.08  # between those, relative to the median


@dataclass(frozen=True, kw_only=True)
class OrbitConfig:
    """Tuning values of the tests for a closed orbit and for nonplanar recurrence."""

    # Closed orbit
    min_period_lags: int = 3
    max_period_lags: int = 54
    max_return_error: float = 0.15  # mean squared distance after a period of whole frames
    max_state_count: int = 4000
    orbit_sample_count: int = 2000
    distance_quantile: float = 0.9  # of the states, from one period's curve

    # Nonplanar recurrence
    continuation_candidate_count: int = 12  # frames tried as the continuation of a clip
    min_continuation_lags: int = 3
    max_continuation_distance: float = 0.03
    section_count: int = 500
    section_radius: float = 1.0
    min_crossing_cosine: float = 0.7  # between a crossing and the section's normal
    period_count: int = 25  # for which each trajectory is followed
    return_distance_ratio: float = 1.5  # of the first return to a later one, beyond the margin
    return_distance_margin: float = 0.05


@dataclass(frozen=True, kw_only=True)
class ResidualConfig:
    """Tuning values of the residuals that a model's state leaves."""

    # Regression of the latents on the known state
    max_frame_count: int = 12_000  # at a lag of 3 frames, and in proportion to the lag
    feature_count: int = 300
    frequency_scales: tuple[float, ...] = (0.5, 1.0, 2.0, 4.0)
    time_half_range: float = 1.5  # of the normalized time input
    linear_feature_scale: float = 10.0
    ridge: float = 0.3
    fold_count: int = 5
    retained_fraction: float = 0.9  # of displacements; the largest errors are occlusions
    clipping_quantile: float = 0.99  # of the residual norms, so that outliers are not periodic

    # Periodicity of the residuals
    min_half_period_frames: int = 3
    min_half_period_lags: float = 0.7
    half_period_grid_size: int = 40
    min_period_count: int = 20
    variance_floor: float = 2e-5  # much weaker oscillations are ignored
    known_mode_autocorrelation: float = 0.5  # in magnitude, of a coordinate at half the period
    amplified_variance: float = 0.1


@dataclass(frozen=True, kw_only=True)
class AppearanceConfig:
    """Tuning values of the measurement of appearance change."""

    pair_count: int = 300
    neighbor_count: int = 40
    min_separation_lags: int = 3  # between the frames of a pair
    min_keypoint_importance: float = 0.3  # for a keypoint to be on a moving part
    frame_to_patch_ratio: int = 4
    clipping_quantile: float = 0.75  # of the difference norms, so that occlusions form no component
    noise_component_range: tuple[int, int] = (8, 16)  # principal components that estimate noise


@dataclass(frozen=True, kw_only=True)
class VerdictConfig:
    """Every threshold of the rule that decides the model, the dimension and the verdict."""

    # The minimum effect size of further positions, of the velocity and of the history
    min_gain_ratio: float = 3.0  # of the FVU without them to the FVU with them
    min_fvu_gain: float = 0.002  # on clean simulations the residual is bias, and not noise
    min_velocity_gain: float = 0.01  # replaces the previous limit for the velocity
    max_motion_fvu: float = 0.1  # that is attributed to noise
    max_prediction_fvu: float = 0.2  # of a predictable displacement; white noise scores about 0.5
    min_autocorrelation: float = 0.3  # of a periodic residual, and of frames that are in order
    min_pose_ratio: float = 0.88  # of the estimate to the position count; its bias is proportional
    max_orbit_distance: float = 0.08
    max_nonplanar_fraction: float = 0.03
    max_appearance_change: float = 0.003  # of the pixel variance
    max_roughness: float = 1.5  # that of a sine of 5.3 frames per period
    min_period_count: float = 2.0
    # These only name the cause of a refusal.
    max_pixel_fvu: float = 0.4  # codec blocks change slowly, and are partly reconstructed
    min_pixel_std: float = 4.0

    def compute_fvu_limit[Fvu: (float, np.ndarray)](self, fvu: Fvu) -> Fvu:
        """Return the largest FVU that is not significantly above `fvu`."""
        return self.min_gain_ratio * fvu + self.min_fvu_gain


@dataclass(frozen=True, kw_only=True)
class DimensionConfig:
    """Tuning values of model selection (`train-inner`) and of the verdict (`inspect`)."""

    # A linear position becomes active at about beta = 0.05 / (the variance that it explains).
    betas: tuple[float, ...] = (0.25, 1.0, 4.0, 16.0, 64.0, 256.0)
    topology: TopologyConfig = TopologyConfig()
    prediction: PredictionConfig = PredictionConfig()
    orbit: OrbitConfig = OrbitConfig()
    residuals: ResidualConfig = ResidualConfig()
    appearance: AppearanceConfig = AppearanceConfig()
    pose_estimator: EstimatorConfig = EstimatorConfig(min_spacing=0.0)
    verdict: VerdictConfig = VerdictConfig()
