"""Tuning values of system identification.

A lag is about a ninth of a period. Pose errors are in radians for an angle, and in standard
deviations for a linear coordinate.
"""

from dataclasses import dataclass

from statevar.numerics.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class SolverConfig:
    """Settings of the multiple-shooting solver, which forecasts use too."""

    # Integration
    points_per_lag: int = 4  # at higher frame rates, segments skip frames
    max_step_phase: float = 0.2  # radians of the fastest motion per Runge-Kutta step
    max_substep_count: int = 8  # per frame interval
    # Robust loss
    outlier_scale: float = 4.0  # of the Cauchy loss, in multiples of the noise
    min_inlier_weight: float = 0.2
    # Levenberg-Marquardt
    max_iterations: int = 20
    initial_state_iterations: int = 3
    max_attempts: int = 5  # per iteration, with increasing damping
    initial_damping: float = 1e-5
    damping_decrease: float = 8.0  # divisor after an accepted step
    damping_increase: float = 10.0  # factor after a rejected step
    min_improvement: float = 0.004  # in chi-squared per training point; less counts as converged
    max_converged_damping: float = 1e-4
    # Warp
    warp_ridge_weight: float = 30.0
    fourier_feature_count: int = 64
    max_fourier_frequency: float = 3.0  # radians per standard deviation of the poses

    def compute_stride(self, lag: int) -> int:
        """Return the number of frames from one point of a segment to the next, at `lag` frames."""
        return max(1, lag // self.points_per_lag)


@dataclass(frozen=True, kw_only=True)
class LinearityConfig:
    """Settings of the test that a single linear coordinate is proportional to a distance."""

    polynomial_degree: int = 7  # of each keypoint's position as a function of the coordinate
    min_relative_spread: float = 0.4  # of a keypoint's motion, relative to the largest
    max_nonlinearity: float = 0.06  # a sine wave deviates from a triangle wave by 0.12


@dataclass(frozen=True, kw_only=True)
class IdentificationConfig:
    """Settings of the search for an ODE model."""

    solver: SolverConfig = SolverConfig()
    linearity: LinearityConfig = LinearityConfig()
    network_schedule: Schedule = Schedule(learning_rate=2e-2, max_steps=1000, max_gradient_norm=0.5)
    # A network has many coefficients, and gives no frequencies that long segments would refine.
    network_segment_lags: tuple[int, ...] = (4, 12)
    network_iterations: int = 5
    network_frame_counts: tuple[int, int, int] = (3000, 1000, 1000)
    # Continuation
    max_frame_counts: tuple[int, int, int] = (10_000, 1500, 2000)  # training, validation, test
    min_moving_periods: int = 4  # of training frames, for stationary ones to be excluded
    warm_start_frame_count: int = 4000
    warm_start_damping: float = 0.1
    force_iterations: int = 2
    segment_lags: tuple[int, ...] = (4, 12, 36, 108)  # the length of the segments at each stage
    evaluation_lags: int = 12  # the length on which a model is tested; longer stages are optional
    max_noise: float = 0.1  # a stage above it is too long: the motion is chaotic or the model wrong
    max_outlier_increase: float = 0.05  # likewise, for the fraction of outliers
    max_linear_noise: float = 0.3  # a linear approximation needs long segments to show its decay
    max_noise_growth: float = 1.25  # from one stage to the next; more indicates too low a degree
    max_validation_ratio: float = 0.9  # of the noise at a higher degree to that at the lower one
    max_coefficient_count: int = 110  # bounds the time; a network has more above two coordinates
    # Acceptance. A single coordinate cannot be mixed with another, so its frequency survives a
    # larger error, and a linear model of it need only meet the second limit.
    max_validation_error: float = 0.075
    max_coarse_error: float = 0.25
    single_amplitude_ratio: float = 0.7  # of the smallest amplitude to the largest
    # Distillation
    distillation_schedule: Schedule = Schedule(learning_rate=5e-3, max_steps=1200)
    distillation_batch_size: int = 256
    distillation_chord_weight: float = 3.0
    min_refit_warp: float = 0.2  # standard deviation of the warp's displacement
    refit_iterations: int = 8
    # Bootstrap and friction test. Energy changes are fractions per radian of the motion.
    resample_count: int = 200
    block_count: int = 12  # of time, used where there are too few clips
    friction_standard_errors: float = 3.0
    min_energy_loss: float = 2e-4  # video compression can cause an apparent loss up to this
    min_energy_gain: float = 5e-3  # less is an error, since a self-excited system grows faster
