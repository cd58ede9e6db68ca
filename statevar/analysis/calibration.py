"""Calibrates the origin, sign and unit of the coordinates from the motion of the keypoints.

An ODE model holds equally well in any linear combination of linear coordinates. Only the keypoints
determine which combination is one part's own position, and how many pixels that part moves.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from statevar.analysis.config import AnalysisConfig
from statevar.models.basis import TermBasis
from statevar.numerics.sampling import subsample_evenly


@dataclass(frozen=True, kw_only=True)
class CoordinateTransform:
    """The affine map from poses, in a model's coordinates, to the reported positions."""

    origin: np.ndarray  # (n,)
    matrix: np.ndarray  # (n, n)
    is_angle: np.ndarray  # (n,)
    length_unit: str  # pixel, metre or arbitrary

    @property
    def has_units(self) -> bool:
        """Whether every position is in radians, pixels or metres."""
        return self.length_unit != "arbitrary" or bool(self.is_angle.all())

    def to_positions(self, q: np.ndarray) -> np.ndarray:
        """Convert the poses `q` (..., n) to positions, with angles in [-pi, pi)."""
        positions = (q - self.origin) @ self.matrix
        return np.where(self.is_angle, (positions + np.pi) % (2 * np.pi) - np.pi, positions)

    def to_poses(self, positions: np.ndarray) -> np.ndarray:
        """Convert `positions` (..., n) to poses: the inverse of `to_positions`."""
        return positions @ np.linalg.inv(self.matrix) + self.origin

    def scale_to_metres(self, metres_per_pixel: float | None) -> CoordinateTransform:
        """Return the transform to metres, or this one if there is no scale or no unit of pixels."""
        if metres_per_pixel is None or self.length_unit != "pixel":
            return self
        matrix = self.matrix * np.where(self.is_angle, 1, metres_per_pixel)
        return replace(self, matrix=matrix, length_unit="metre")


def _find_part_gains(
    gains: np.ndarray, noise: np.ndarray, config: AnalysisConfig
) -> tuple[np.ndarray, list[int]] | None:
    """Return one gain vector per part (m, m), and the row of `gains` (rows, m) that leads each.

    A keypoint is a weighted mean of pixel positions, so one that mixes several parts moves less
    than any of them. So the parts are the vertices of the convex hull of `gains`, which successive
    projection finds. Returns None if fewer than m vertices exceed their `noise` (rows,).
    """
    residuals, thresholds, vertices = gains.copy(), config.min_gain_to_noise * noise, []
    for _ in range(gains.shape[1]):
        norms = np.linalg.norm(residuals, axis=1)
        vertices.append(k := int((norms - thresholds).argmax()))
        if norms[k] <= thresholds[k]:
            return None
        residuals -= np.outer(residuals @ residuals[k], residuals[k]) / norms[k] ** 2
    loadings = gains @ np.linalg.inv(gains[vertices])
    is_pure = np.abs(loadings).sum(axis=1, keepdims=True) - loadings < config.max_cross_loading
    weights = ((loadings > config.min_own_loading) & is_pure) / (noise[:, None] ** 2 + 1e-12)
    return weights.T @ gains / weights.sum(axis=0)[:, None], vertices


class _KeypointModel:
    """A regression of `keypoints` (frames, keypoints, 2) on basis functions of `q` (frames, n)."""

    def __init__(self, q: np.ndarray, is_angle: np.ndarray, keypoints: np.ndarray) -> None:
        self.q, self.linear = q, np.flatnonzero(~is_angle)
        self.basis = TermBasis(is_angle.tolist(), 3 if len(self.linear) <= 2 else 1).double()
        terms = self.basis(torch.as_tensor(q)).numpy()
        weights = np.linalg.lstsq(terms, keypoints.reshape(len(q), -1))[0]
        self.weights = weights.reshape(len(weights), -1, 2)
        self.noise = np.hypot(*(keypoints - self._sum_terms(q, self.weights)).std(axis=0).T)

    def _sum_terms(self, q: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.tensordot(self.basis(torch.as_tensor(q)).numpy(), weights, 1)

    def compute_orientation(self, index: int) -> int:
        """Return 1 if the angle at `index` increases counterclockwise, and otherwise -1."""
        is_harmonic = [term.angles == {index} and not term.factors for term in self.basis.terms]
        cos, sin = self.weights[is_harmonic]
        return 1 if np.sum(cos[:, 0] * sin[:, 1] - cos[:, 1] * sin[:, 0]) >= 0 else -1

    def _compute_gains(
        self, origin: np.ndarray, whitening: np.ndarray, config: AnalysisConfig
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return gains (rows, m), in pixels per whitened linear coordinate, and their keypoints.

        A keypoint that follows one curve gives one row, along that curve, and any other keypoint
        gives one per image axis. Positive is rightward or upward at `origin`.
        """
        derivatives = self.basis.derivatives[self.linear].numpy()
        weights = np.einsum("itu,tka,ij->ukaj", derivatives, self.weights, whitening)
        jacobians = self._sum_terms(subsample_evenly(self.q, config.gain_frame_count), weights)
        origin_jacobians = self._sum_terms(origin, weights)  # (keypoints, 2, m)
        metrics = np.einsum("fkai,fkaj->kij", jacobians, jacobians) / len(jacobians)
        gains, keypoint_indices = [], []
        for k, (eigenvalues, axes) in enumerate(zip(*np.linalg.eigh(metrics), strict=True)):
            variances, tangent = eigenvalues.clip(min=0), origin_jacobians[k] @ axes[:, -1]
            major, minor = np.sqrt(variances[-1]), np.sqrt(variances[:-1].sum())
            rows = [np.sign(tangent[np.abs(tangent).argmax()]) * major * axes[:, -1]]
            if minor > max(config.min_second_axis_ratio * major, 2 * self.noise[k]):
                rows = list(jacobians[:, k].mean(axis=0))
            gains += rows
            keypoint_indices += [k] * len(rows)
        return np.array(gains), np.array(keypoint_indices)

    def fit_unmixing(self, origin: np.ndarray, config: AnalysisConfig) -> np.ndarray | None:
        """Return the matrix (m, m) from the m linear coordinates to each part's own, in pixels.

        The parts are ordered from the left or from the top. Returns None if they are not resolved.
        """
        covariance = np.atleast_2d(np.cov(self.q[:, self.linear].T))
        whitening = np.linalg.cholesky(covariance + 1e-12 * np.eye(len(covariance)))
        gains, keypoint_indices = self._compute_gains(origin, whitening, config)
        if (parts := _find_part_gains(gains, self.noise[keypoint_indices], config)) is None:
            return None
        part_gains, vertices = parts
        anchors = self._sum_terms(origin, self.weights)[keypoint_indices[vertices]] * [1, -1]
        order = np.lexsort([vertices, anchors[:, np.ptp(anchors, axis=0).argmax()]])
        return np.linalg.solve(whitening.T, part_gains[order].T)


def fit_coordinate_transform(
    q: np.ndarray,
    is_angle: np.ndarray,
    origin: np.ndarray | None,
    keypoints: np.ndarray | None,
    config: AnalysisConfig,
) -> CoordinateTransform:
    """Calibrate `q` (frames, n) against `keypoints` (frames, keypoints, 2), in source pixels, y up.

    Without an `origin` (n,), an angle keeps its zero and a linear coordinate is centered on its
    mean. Without `keypoints`, signs and lengths are arbitrary.
    """
    frames = np.flatnonzero(np.isfinite(q).all(axis=1))
    frames = subsample_evenly(frames, config.calibration_frame_count)
    q, matrix, unit = q[frames], np.eye(len(is_angle)), "arbitrary"
    origin = np.where(is_angle, 0, q.mean(axis=0)) if origin is None else origin
    if keypoints is not None:
        model = _KeypointModel(q, is_angle, keypoints[frames])
        for i in np.flatnonzero(is_angle):
            matrix[i, i] = model.compute_orientation(int(i))
        if len(model.linear) and (unmixing := model.fit_unmixing(origin, config)) is not None:
            matrix[np.ix_(model.linear, model.linear)], unit = unmixing, "pixel"
    return CoordinateTransform(origin=origin, matrix=matrix, is_angle=is_angle, length_unit=unit)
