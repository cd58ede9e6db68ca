"""Tuning values for the preprocessing of outer latents."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DriftConfig:
    """Thresholds of drift removal, on the fast variance: what smoothing over a period removes."""

    # A component is drift if its fast fraction of variance is below these.
    max_fast_fraction: float = 0.035  # 10 times slower than the motion
    max_oscillating_fast_fraction: float = 0.0025  # 20 times slower
    # A latent that does not oscillate slowly is removed whole if it is below both of these.
    max_latent_fast_fraction: float = 0.25
    max_latent_fast_ratio: float = 0.1  # to the largest fast variance of any latent


@dataclass(frozen=True, kw_only=True)
class SlowOscillationConfig:
    """Thresholds for a removed component to count as an oscillation, on a damped sinusoid's fit."""

    min_variance_fraction: float = 0.001  # of the oscillation to the retained motion
    max_bin_count: int = 512  # a clip is averaged into bins
    min_bin_count: int = 32
    fitted_fraction: float = 0.65  # of the clip; the rest is predicted
    min_cycle_count: float = 1.5  # in the clip; a passing shadow or a settling camera has up to 1
    min_period_ratio: float = 4.0  # to the period of the retained motion
    max_decay: float = 3.0  # of the log amplitude, over the clip
    max_prediction_fvu: float = 0.1  # of the predicted oscillation


@dataclass(frozen=True, kw_only=True)
class TimeShiftConfig:
    """Thresholds of the search for time shifts. A cost is a squared error, in noise variances."""

    max_span: int = 3
    # The autoregressive model. A low order separates nearby drops, and a high one averages noise.
    orders: tuple[int, ...] = (4, 8, 16)  # frames; empty disables the search
    min_windows_per_coefficient: int = 8
    max_window_count: int = 8192
    reweighting_count: int = 5
    robust_scale: float = 2.5  # the error, in standard deviations, whose weight is 0.5
    min_noise: float = 1e-3  # where the total variance is 1
    noise_window: int = 65  # frames, of the running median of the error
    # The search.
    max_iterations: int = 8  # at each order
    drop_penalty: float = 16.0  # the cost of each inserted frame
    min_search_gain_ratio: float = 0.1  # of the cost that a drop removes to the excess that remains
    # A step's score is margin / (drop_penalty + misfit_weight * misfit). Above 1 it is measurable.
    misfit_weight: float = 2.0
    # A measurable drop is confirmed by its step.
    min_length_ratio: float = 1.35  # to both adjacent steps, and to the median speed nearby
    max_speed_ratio: float = 2.5  # of the length over the span, to that median
    # The drops are accepted or rejected together.
    min_certain_score: float = 5.0  # of the best confirmed drop
    min_confirmed_fraction: float = 0.35  # of the drops that the search found
    min_anomaly_misfit: float = 32.0  # a step whose misfit is above both of these is unexplained
    anomaly_ratio: float = 0.3  # to the median margin of the confirmed drops
    max_unexplained_ratio: float = 0.3  # of unexplained intervals to confirmed drops
    # The second search, for the drops near turning points.
    refinement_orders: tuple[int, ...] = (16, 32, 48)
    max_count_deviation: float = 2.0  # from the expected number of drops, in standard deviations


@dataclass(frozen=True, kw_only=True)
class DroppedFrameConfig:
    """Thresholds of dropped-frame detection. A step's span is its length in frame intervals."""

    component_count: int = 4  # leading principal components that are used
    max_span: int = 3
    max_iterations: int = 5
    # Measurable steps. Near a turning point, the speed changes too fast to measure a span.
    min_speed_ratio: float = 0.35  # to the upper quartile of speeds
    min_snr: float = 12.0  # speed over the median error of a step's length
    min_measurable_fraction: float = 0.25  # of the fast steps, to extrapolate to the rest
    # Evidence of a drop.
    min_span_deviation: float = 0.3  # from 1; compression spreads a drop over adjacent steps
    max_direction_error: float = 0.4  # relative to the velocity of adjacent steps
    min_median_span: float = 1.65  # of long steps; conversion from 60 to 25 fps gives 1.5
    max_short_to_long_ratio: float = 0.3  # jitter gives as many short steps as long ones
    min_drop_count: int = 3
    # The search for time shifts, which is more sensitive, needs a constant frame interval.
    max_interval_deviation: float = 0.1  # relative to the median interval
    time_shifts: TimeShiftConfig = TimeShiftConfig()
    # Periodic drops are a frame-rate conversion, as from 30 to 25 fps.
    max_period: int = 5  # frames; long steps at a longer period are taken as lost frames
    min_periodic_count: int = 8  # gaps between drops that equal the period
    min_gap_coherence: float = 0.3  # the mean of cos(2 pi gap / period); about 0 for random gaps
    gap_coherence_margin: float = 1.8  # added to that, over the square root of the gap count


@dataclass(frozen=True, kw_only=True)
class PreprocessingConfig:
    """Thresholds of outlier exclusion, jump detection, lag estimation and the nested steps."""

    # An outlier, such as an occlusion or a flash, has a reconstruction FVU above both of these.
    outlier_fvu_ratio: float = 8.0  # to the upper quartile
    min_outlier_fvu: float = 0.15  # keeps rare poses
    # Outliers that recur more often than an occlusion would are part of the motion.
    max_outlier_runs_per_clip: float = 1.5
    max_extra_outlier_runs: int = 4
    max_recurring_outlier_fvu: float = 1.0  # a higher median sets `has_recurring_outliers`
    min_jump_ratio: float = 3.0  # of a step's length to that of adjacent steps
    # The lag is the longest whose second differences stay below the limit.
    max_second_difference: float = 0.25  # mean square, where the total variance is 1
    max_lag: int = 200  # time steps; the search ends at the first lag that reaches it
    lag_window_count: int = 4096
    # `apply` rejects frames whose median FVU is above both limits, or that are mostly outliers.
    new_input_fvu_limit: float = 0.25
    new_input_fvu_ratio: float = 3.0  # to the median in training
    new_input_max_outlier_fraction: float = 0.5
    drift: DriftConfig = DriftConfig()
    slow_oscillation: SlowOscillationConfig = SlowOscillationConfig()
    dropped_frames: DroppedFrameConfig = DroppedFrameConfig()
