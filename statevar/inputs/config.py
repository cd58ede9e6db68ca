"""Tuning values of the input pipeline."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class IntensityConfig:
    """Thresholds of the intensity range estimate."""

    defect_window_size: int = 5  # pixels; of the spatial median that replaces a defective pixel
    min_defect_contrast: float = 8  # deviation from that median, over the temporal deviation
    min_peak_duration: int = 5  # consecutive frames, for a peak not to be a transient
    min_peak_fraction: float = 0.25  # of all frames; the alternative for a blinking object
    max_outlier_excess: float = 0.25  # fraction of the robust range by which an extremum extends it
    min_8_bit_peak: int = 32  # 8-bit values that stay below this are labels or counts
    max_outlier_fraction: float = 0.02  # of a frame's pixels; more above that peak are the scene
    probe_frame_count: int = 6  # frames in which that peak is searched first
    max_exposure_ratio: float = 8  # between peaks; a larger ratio implies another bit depth


@dataclass(frozen=True, kw_only=True)
class ImageNameConfig:
    """Thresholds of the interpretation of image file names."""

    min_sequence_length: int = 4  # fewer images are thumbnails or plots, not a clip
    min_relative_length: float = 0.2  # of a sequence, over the longest one in its directory
    min_unit_step_fraction: float = 0.7  # for the numbers in the names to count frame intervals
    min_counter_step_fraction: float = 0.25  # of steps that are exactly 1, for a frame counter
    max_step_jitter: float = 0.25  # fraction of the median step
    max_rollover_step: int = 3  # steps from a counter's maximum to its minimum
    restart_gap: int = 10  # frame intervals; must exceed `InputConfig.max_gap_intervals`


@dataclass(frozen=True, kw_only=True)
class InputConfig:
    """Thresholds of cropping, stabilization, duplicate-frame detection and timestamp handling."""

    # Cropping. A pixel's range is its maximum minus its minimum over all frames.
    motion_map_size: int = 192  # longer side, in pixels, at which motion is estimated
    flicker_sample_stride: int = 6  # pixels
    flicker_offset: int = 8  # gray levels added to both terms of a gain, to damp dark pixels
    static_range_quantile: float = 0.1  # the quantile of the ranges that represents no motion
    motion_threshold: float = 0.12  # from 0 (that quantile) to 1 (the maximum range)
    crop_margin: float = 0.04  # fraction of the motion region's longer side
    min_crop_margin: float = 0.01  # the margin that a provisional crop must still have
    max_crop_size_ratio: float = 1.15  # a provisional crop's longer side over the final estimate's

    # Decoding resolution, as decoded pixels per side of a prepared frame.
    full_image_oversampling: int = 8
    min_crop_oversampling: float = 1.5  # below this, resizing in two steps blurs the crop
    crop_oversampling: int = 2  # used for a crop that is below that minimum

    # Stabilization. Shifts are fractions of the image's longer side.
    max_corner_count: int = 64
    min_corner_quality: float = 2e-3  # relative to the strongest corner
    max_corners_per_side: int = 11  # sets the minimum distance between corners
    flow_window_size: int = 16  # pixels
    flow_max_pyramid_level: int = 2
    flow_max_iterations: int = 8
    flow_tolerance: float = 0.02  # pixels
    ransac_threshold: float = 0.5  # pixels
    min_inlier_count: int = 8
    min_inlier_area_fraction: float = 0.25  # inliers in a smaller area may be the moving object
    min_camera_shift: float = 0.005  # compression artifacts shift a static background by less
    max_camera_shift: float = 0.08
    camera_sample_stride: int = 10  # frames
    max_untracked_fraction: float = 0.2  # of the sampled frames
    min_shifted_fraction: float = 0.2  # of the sampled frames
    border_shift_quantile: float = 0.95

    # Duplicate frames. A difference is the largest absolute change between two thumbnails.
    thumbnail_size: int = 16  # pixels
    max_duplicate_run_length: int = 7  # frames
    min_frame_difference: int = 8  # gray levels, for a frame to be distinct
    large_difference_quantile: float = 0.95
    min_relative_difference: float = 0.3  # fraction of that quantile, for a frame to be distinct
    max_duplicate_difference_ratio: float = 0.25  # within a run, over those before and after it
    min_continuation_ratio: float = 0.8  # across a run, over either side; near 0 at a turning point
    min_cadence_duplicate_count: int = 8
    cadence_fft_padding: int = 16  # FFT length over the clip length
    cadence_band_center: float = 1.15  # multiples of the rarer frame class's frequency
    cadence_band_half_width: float = 0.5
    cadence_grid_radius: int = 24  # candidate frequencies on each side of the spectral peak
    cadence_grid_density: int = 64  # candidates per frequency bin of the unpadded FFT
    max_cadence_error_fraction: float = 0.15  # mismatches over the count of the rarer frame class
    # Duplicates without a cadence replace dropped frames. Their limits are stricter: codecs also
    # suppress small motion, and slow motion at a low resolution leaves most frames unchanged.
    irregular_min_frame_difference: int = 24
    irregular_max_difference_ratio: float = 0.1
    min_irregular_fraction: float = 0.01  # of a clip's frames
    max_irregular_fraction: float = 0.15

    # Timestamps.
    max_gap_intervals: float = 3.5  # a longer gap ends a clip; a shorter one is dropped frames
    max_jitter_intervals: float = 0.35  # deviation from a constant rate that counts as rounding
    max_jitter_ticks: float = 0.75  # the same limit, in units of the container's time base

    # Slow motion between a start and an end at normal speed. A step is the change over one frame.
    pose_map_size: int = 6  # pixels per side of the blurred thumbnails that are compared
    speed_ramp_frames: int = 15  # excluded at each end of the span
    min_normal_speed_frames: int = 8  # at each end
    min_step_ratio: float = 1.5  # of each end over the span; noise and saturation keep it low
    max_pose_mismatch: float = 0.5  # of an end's step, for a frame of the span to repeat its pose
    min_slowdown: float = 3  # phones slow down by 4 or more
    slowdown_rtol: float = 0.35
    min_consistent_fraction: float = 0.7  # of an end's steps, which are slowed by the same factor


@dataclass(frozen=True, kw_only=True)
class GroundTruthConfig:
    """Limits within which the times of a ground-truth table can be those of a video."""

    max_duration_ratio: float = 3.0  # the table's last time over the video's
    max_extra_duration: float = 10.0  # seconds, added to that limit
    max_frames_per_sample: float = 8.0  # above the limit, for a video that --end trimmed
    min_duration_ratio: float = 0.025  # for times without a unit; minutes give 1 / 60
    min_sample_count: int = 10  # within the video, if more samples follow its end
    min_frame_count: int = 10  # that a column must cover
    max_repeat_fraction: float = 0.25  # of a video's rows, that repeat the previous time
