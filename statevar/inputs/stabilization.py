"""Removal of camera shake and drift, by registering the background to a reference frame."""

import logging

import cv2
import numpy as np

from statevar.inputs.config import InputConfig
from statevar.inputs.pixels import downscale_image
from statevar.inputs.source import FilteredSource, FrameIterator, IntensityRange, Size, Source

logger = logging.getLogger(__name__)

_FLOW_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS


def _apply_bandpass(image: np.ndarray) -> np.ndarray:
    """Return `image` as uint8 grayscale, without noise and without shading from the lighting."""
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    filtered = cv2.GaussianBlur(gray, (5, 5), 1) - cv2.blur(gray, (15, 15))
    return (128 + 3 * filtered).clip(0, 255).astype(np.uint8)


class CameraMotionEstimator:
    """A tracker of the background corners of a small `reference_frame` (height, width, 3)."""

    def __init__(self, reference_frame: np.ndarray, config: InputConfig) -> None:
        self.reference_frame, self.config = reference_frame, config
        self.size = reference_frame.shape[1], reference_frame.shape[0]
        self.template = _apply_bandpass(reference_frame)
        min_distance = max(self.size) / config.max_corners_per_side
        self.corners = cv2.goodFeaturesToTrack(
            self.template, config.max_corner_count, config.min_corner_quality, min_distance
        )
        self.frame_count = 0
        self.shifts: list[float] = []  # pixels, for each sampled frame; NaN where tracking failed

    def _compute_shift(self, warp: np.ndarray) -> float:
        """Return the largest displacement of a corner along either axis, in pixels."""
        return float(np.abs(self.corners @ (warp[:, :2] - np.eye(2)).T + warp[:, 2]).max())

    def estimate_warp(self, image: np.ndarray) -> np.ndarray | None:
        """Return the similarity transform (2, 3) from the reference frame to `image`.

        Its translation is in pixels of the reference frame. Return None if tracking fails.
        """
        corners, config = self.corners, self.config
        if corners is None or len(corners) < config.min_inlier_count:
            return None
        tracked = cv2.calcOpticalFlowPyrLK(
            self.template,
            _apply_bandpass(downscale_image(image, self.size)),
            corners,
            corners.copy(),
            winSize=(config.flow_window_size, config.flow_window_size),
            maxLevel=config.flow_max_pyramid_level,
            criteria=(_FLOW_CRITERIA, config.flow_max_iterations, config.flow_tolerance),
        )[0]
        warp, inliers = cv2.estimateAffinePartial2D(
            corners, tracked, ransacReprojThreshold=config.ransac_threshold
        )
        if warp is None or inliers.sum() < config.min_inlier_count:
            return None
        area = cv2.contourArea(cv2.convexHull(corners[inliers.ravel() > 0])) / self.template.size
        is_small = self._compute_shift(warp) < config.max_camera_shift * max(self.size)
        return warp if is_small and area > config.min_inlier_area_fraction else None

    def add_frame(self, image: np.ndarray) -> None:
        """Count `image`, and record its shift if it is one of the sampled frames."""
        if self.frame_count % self.config.camera_sample_stride == 0:
            warp = self.estimate_warp(image)
            self.shifts.append(np.nan if warp is None else self._compute_shift(warp))
        self.frame_count += 1

    def needs_stabilization(self) -> bool:
        """Return whether nearly all the sampled frames were tracked, and many are shifted."""
        shifts, config = np.array(self.shifts or [np.nan]) / max(self.size), self.config
        untracked, shifted = np.isnan(shifts).mean(), (shifts > config.min_camera_shift).mean()
        limits = config.max_untracked_fraction, config.min_shifted_fraction
        logger.debug("Untracked, shifted frames: %.2f, %.2f; limits %s", untracked, shifted, limits)
        return bool(untracked < limits[0] and shifted > limits[1])

    def compute_border_width(self) -> int:
        """Return the width, in reference pixels, of the border that is sometimes out of view."""
        return round(np.nanquantile(self.shifts, self.config.border_shift_quantile)) + 1


class StabilizedSource(FilteredSource):
    """A `source` whose frames are registered to the reference frame of `camera`."""

    def __init__(self, source: Source, camera: CameraMotionEstimator) -> None:
        super().__init__(source)
        self.camera = camera

    def read_frames(self, size: Size, intensity_range: IntensityRange) -> FrameIterator:
        """Yield the registered frames. Where tracking fails, the previous warp is reused."""
        scale, warp = size[0] / self.camera.size[0], np.eye(2, 3)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        for timestamp, image in self.source.read_frames(size, intensity_range):
            if (estimate := self.camera.estimate_warp(image)) is not None:
                warp = estimate * [1, 1, scale]
            yield timestamp, cv2.warpAffine(image, warp, size, None, flags, cv2.BORDER_REFLECT)
