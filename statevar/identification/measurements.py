"""The input of system identification and of the physical analysis."""

from dataclasses import dataclass

import numpy as np

from statevar.dimension.results import InnerFit
from statevar.models.results import OuterFit
from statevar.numerics.timeline import Timeline


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The measured coordinates, their timing, and the keypoints from which they were encoded."""

    q: np.ndarray  # (frames, n) the inner model's coordinates; NaN for an excluded frame
    is_angle: np.ndarray  # (n,)
    timeline: Timeline
    lag: int  # frames
    is_steady_rotation: bool  # one closed orbit along an angle, so the pose determines the velocity
    keypoints: np.ndarray | None  # (frames, keypoints, 2) in source pixels, y up; None if dense
    weighted_keypoints: np.ndarray | None  # the same, multiplied by each one's importance


def collect_measurements(
    fit: InnerFit,
    outer: OuterFit,
    timeline: Timeline,
    lag: int,
    *,
    is_closed_orbit: bool,
    pixel_size: float | None,
) -> Measurements:
    """Combine the outputs of both autoencoders.

    `pixel_size` is the side of a prepared pixel in source pixels, or None for a dense bottleneck.
    """
    keypoints = None if pixel_size is None else pixel_size * outer.compute_keypoints()
    weighted = None if keypoints is None else keypoints * outer.importance.reshape(-1, 2)
    q, is_angle = fit.get_coordinates()
    q[fit.outliers] = np.nan
    return Measurements(
        q=q,
        is_angle=is_angle,
        timeline=timeline.exclude_frames(fit.outliers),
        lag=lag,
        is_steady_rotation=is_closed_orbit and bool(is_angle.any()),
        keypoints=keypoints,
        weighted_keypoints=weighted,
    )
