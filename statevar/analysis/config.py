"""Tuning values of the physical analysis.

A lag is about a ninth of a period. Pose distances are in radians for an angle, and in standard
deviations for a linear coordinate.
"""

from dataclasses import dataclass

from statevar.identification.config import IdentificationConfig, LinearityConfig, SolverConfig


@dataclass(frozen=True, kw_only=True)
class AnalysisConfig:
    """Settings of everything that is computed from the coordinates and the ODE model."""

    # States
    min_slip: float = 0.5  # unexplained second difference that marks a tracking error
    min_slip_ratio: float = 12.0  # the same, relative to its median; both must be exceeded
    max_curvature_fvu: float = 0.05  # of second differences, for a motion that satisfies the model
    max_curvature_noise: float = 8.0  # or that residual, relative to the model's test residual
    # Calibration
    linearity: LinearityConfig = LinearityConfig()
    calibration_frame_count: int = 4000
    gain_frame_count: int = 500
    min_second_axis_ratio: float = 0.1  # of a keypoint's motion, for it to move in two directions
    min_gain_to_noise: float = 1.5  # for a keypoint to measure a coordinate
    min_own_loading: float = 0.85  # of a part's keypoints on that part
    max_cross_loading: float = 0.1  # and on the other parts
    # Modes
    min_reversal_fraction: float = 0.1  # of a coordinate's path length, for it to oscillate
    support_pose_count: int = 4000  # measured poses, near one of which an equilibrium must lie
    max_support_distance: float = 0.5
    newton_start_count: int = 200
    newton_iterations: int = 20
    min_equilibrium_separation: float = 0.1
    stiffness_tolerance: float = 1e-3  # relative; a smaller stiffness may have either sign
    max_frequency_margin: float = 0.05  # relative half-width of a reported mode's interval
    # Errors common to all clips, as when compression blurs small motions, escape the bootstrap.
    systematic_frequency_error: float = 3e-4  # relative
    systematic_decay_error: float = 0.015  # relative
    min_amplitude_growth: float = 2 * IdentificationConfig.min_energy_gain  # per radian
    # Lyapunov exponent
    lyapunov_periods: int = 30  # of the slowest coordinate
    lyapunov_start_count: int = 64
    lyapunov_step_phase: float = 0.45  # radians; statistics need less accuracy than a trajectory
    renormalization_count: int = 300
    transient_fraction: float = 0.2  # of the horizon, in which a perturbation aligns itself
    min_chaotic_growth: float = 100.0  # regular motion diverges linearly, so at most fivefold
    min_chaotic_fraction: float = 0.2  # of the initial states
    min_finite_fraction: float = 0.5  # of the trajectories
    # Equations
    max_term_count: int = 5
    equation_window_count: int = 3000  # per split
    inlier_quantile: float = 0.9  # the worst windows hold external forcing and tracking errors
    min_fvu_ratio: float = 1.3  # by which more terms must divide the validation FVU
    min_fvu_decrease: float = 3e-5  # and by which they must lower it
    max_equation_fvu: float = 3e-4  # on test frames
    max_noisy_equation_fvu: float = 0.01  # applies instead if the residual is noise, that is:
    max_full_library_ratio: float = 2.0  # at most this multiple of the FVU with all terms
    # Forecasts
    solver: SolverConfig = SolverConfig(initial_state_iterations=5)
    min_history_lags: int = 2
    forecast_step_phase: float = 0.1  # radians; a long forecast must conserve energy
    max_excursion_ratio: float = 10.0  # to the largest measured pose; a forecast stops beyond it
    backtest_step_factor: int = 3  # by which a backtest's steps are longer
    max_substep_count: int = 32  # also for the Lyapunov exponent
    min_backtest_count: int = 5
    max_backtest_count: int = 48
    max_backtest_periods: int = 30
    backtest_length_quantile: float = 0.7  # of the remaining clip length, that a start must reach
    # Scoring
    max_angle_error: float = 20.0  # degrees, for a ground-truth column to count as an angle
