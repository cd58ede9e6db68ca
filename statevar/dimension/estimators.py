"""Estimators of intrinsic dimension from nearest-neighbor distances."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import torch

from statevar.dimension.config import EstimatorConfig
from statevar.errors import InsufficientDataError
from statevar.keypoints.preprocessing import compute_whitening_scale
from statevar.numerics.devices import compute_batch_size, to_numpy
from statevar.numerics.timeline import Timeline
from statevar.progress import track_items
from statevar.reasons import Reason


@dataclass(frozen=True, kw_only=True)
class DimensionEstimate:
    """One estimator's result."""

    value: float
    spread: float  # standard deviation over the neighbor counts, or for TwoNN over five subsets


@dataclass(frozen=True, kw_only=True)
class DimensionEstimates:
    """The results of three estimators on the same `point_count` samples."""

    levina_bickel: DimensionEstimate
    two_nn: DimensionEstimate
    moments: DimensionEstimate
    point_count: int

    def get_by_estimator(self) -> dict[str, DimensionEstimate]:
        """Return the estimates, keyed by the estimator's display name."""
        return {
            "Levina-Bickel": self.levina_bickel,
            "TwoNN": self.two_nn,
            "Method of moments": self.moments,
        }


def round_to_even(estimate: float) -> int:
    """Round `estimate` to the nearest even number, as the paper does, and to at least 2."""
    return max(2, 2 * round(estimate / 2))


def find_nearest_neighbors(
    samples: np.ndarray, times: np.ndarray, k: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending distances and the indices, both (n, k), of each sample's neighbors.

    `samples` is (n, width). `times` (n,) is in Theiler windows: samples whose times differ by 1 or
    less are not neighbors. Where that leaves fewer than `k`, the distance is infinite.
    """
    x = torch.as_tensor(samples, dtype=torch.float64, device=device)
    x, t = x - x.mean(dim=0), torch.as_tensor(times, device=device)
    squared_norms = x.square().sum(dim=1)  # float32 would round the smallest distances away
    nearest, indices = x.new_empty(len(x), k), t.new_empty(len(x), k).long()
    batches = torch.arange(len(x), device=device).split(compute_batch_size(24 * len(x), device))
    for rows in track_items(batches, "Finding neighbors"):
        distances = torch.addmm(squared_norms, x[rows], x.T, alpha=-2)
        row_times = t[rows, None]
        columns = torch.nonzero((t >= row_times.min() - 2) & (t <= row_times.max() + 2))[:, 0]
        is_excluded = (row_times - t[columns]).abs() <= 1
        distances[:, columns] = distances[:, columns].masked_fill_(is_excluded, torch.inf)
        nearest[rows], indices[rows] = distances.topk(k, largest=False)
    return to_numpy((nearest + squared_norms[:, None]).clamp(min=0).sqrt()), to_numpy(indices)


def _import_estimators() -> ModuleType:
    with warnings.catch_warnings():  # the import silences every warning in the process
        return import_module("skdim.id")


def _check_sample_count(count: int, config: EstimatorConfig) -> None:
    if count < config.min_sample_count:
        raise InsufficientDataError(
            Reason.TOO_FEW_FRAMES,
            f"The estimators need {config.min_sample_count} distinct samples, and have {count}.",
        )


class _NeighborSample:
    """Distinct, well-spaced samples with their nearest neighbors. See `estimate_dimension`."""

    def __init__(
        self, samples: np.ndarray, times: np.ndarray, device: torch.device, config: EstimatorConfig
    ) -> None:
        # Keep one of each set of duplicates, such as the frames of a system at rest.
        resolution = config.duplicate_tolerance * np.sqrt(samples.var(axis=0).sum()) + 1e-30
        distinct = np.sort(np.unique(np.round(samples / resolution), axis=0, return_index=True)[1])
        samples, times = samples[distinct], times[distinct]
        _check_sample_count(len(samples), config)
        min_spacing = config.min_spacing * np.sqrt(samples.var(axis=0).sum())
        fractions = np.linspace(*config.neighbor_fraction_range, len(config.neighbor_counts))
        while True:
            scaled_counts = np.maximum(
                config.neighbor_counts, (fractions * len(samples)).astype(int)
            )
            distances, indices = find_nearest_neighbors(samples, times, scaled_counts[-1], device)
            if (
                np.median(distances[:, 0]) >= min_spacing
                or len(samples) < 3 * config.min_sample_count
            ):
                break
            is_retained = (
                np.random.default_rng(0).random(len(samples)) < config.subsampling_fraction
            )
            samples, times = samples[is_retained], times[is_retained]
        is_complete = np.isfinite(distances[:, -1])
        self.samples, self.scaled_counts = samples[is_complete], scaled_counts
        self.distances, self.indices = distances[is_complete], indices[is_complete]
        _check_sample_count(len(self.samples), config)

    def average_estimates(
        self, estimator: Any, neighbor_counts: Iterable[int]
    ) -> DimensionEstimate:
        """Fit the scikit-dimension `estimator` with each of `neighbor_counts`."""
        values = []
        for k in map(int, neighbor_counts):
            neighbors = self.distances[:, :k], self.indices[:, :k]
            estimator.fit(
                self.samples, precomputed_knn_arrays=neighbors, n_neighbors=k, comb="mean"
            )
            values.append(estimator.dimension_)
        return DimensionEstimate(value=float(np.mean(values)), spread=float(np.std(values)))


def estimate_dimension(
    samples: np.ndarray,
    times: np.ndarray,
    device: torch.device,
    config: EstimatorConfig = EstimatorConfig(),
) -> DimensionEstimates:
    """Estimate the intrinsic dimension of `samples` (n, width), with `times` (n,) as for neighbors.

    Chen et al. use every frame, and a k of 0.8% to 1.6% of them. At small distances noise fills
    every dimension, so here samples are dropped until they are `config.min_spacing` apart.
    Levina-Bickel then uses `config.neighbor_counts`, since more neighbors would be biased by the
    manifold's curvature and boundary. Raise InsufficientDataError if too few samples are distinct.
    """
    skdim, sample = _import_estimators(), _NeighborSample(samples, times, device, config)
    subsets = [sample.distances[:, :2], *(sample.distances[i::5, :2] for i in range(5))]
    two_nn, *subset_values = (
        float(skdim.TwoNN(dist=True).fit(subset).dimension_) for subset in subsets
    )
    mle_counts = config.neighbor_counts if config.min_spacing else sample.scaled_counts
    return DimensionEstimates(
        levina_bickel=sample.average_estimates(skdim.MLE(unbiased=True), mle_counts),
        two_nn=DimensionEstimate(value=two_nn, spread=float(np.std(subset_values))),
        moments=sample.average_estimates(
            skdim.MOM(), sample.scaled_counts
        ),  # biased with few neighbors
        point_count=len(sample.samples),
    )


def _sample_frame_pairs(
    values: np.ndarray, timeline: Timeline, lag: int, config: EstimatorConfig
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return partly whitened `values` at sampled frames and a lag later, and the frames' times.

    Times are in Theiler windows: neighbors in time would only show that a trajectory is a curve.
    Samples are a lag apart if there are enough, or one trajectory would supply every neighbor.
    """
    windows = timeline.find_windows((0, lag))
    values = values / compute_whitening_scale(values[windows[:, 0]])
    # Sample uniformly in arc length, so that a stationary interval gives one sample.
    arc_length = np.linalg.norm(np.diff(values[windows], axis=1)[:, 0], axis=1).cumsum(dtype=float)
    sample_count = int(np.clip(len(windows) / lag, *config.sample_count_range))
    grid = np.linspace(0, arc_length[-1], sample_count)
    first, second = windows[np.unique(np.searchsorted(arc_length, grid))].T
    window = min(config.theiler_window_lags * lag, len(timeline) / config.min_theiler_window_count)
    return values[first], values[second], first / window + 2 * timeline.clip[first]


def estimate_state_dimension(
    values: np.ndarray,
    timeline: Timeline,
    lag: int,
    device: torch.device,
    config: EstimatorConfig = EstimatorConfig(),
) -> tuple[DimensionEstimates, DimensionEstimates]:
    """Return estimates for pairs of frames `lag` apart (the state), and for single frames.

    `values` is (frames, width). Chen et al. use the latent of two frames unchanged. Its halves
    barely differ, which hides the velocities, so here a pair is represented by its sum and its
    difference, each scaled to a total variance of 1.
    """
    first, second, times = _sample_frame_pairs(values, timeline, lag, config)
    parts = second + first, second - first
    pairs = np.hstack([part / (np.sqrt(part.var(axis=0).sum()) + 1e-12) for part in parts])
    pair_estimates = estimate_dimension(pairs, times, device, config)
    return pair_estimates, estimate_dimension(first, times, device, config)


def estimate_pose_dimension(
    poses: np.ndarray, timeline: Timeline, lag: int, device: torch.device, config: EstimatorConfig
) -> float:
    """Return the Levina-Bickel estimate for `poses` (frames, width), or NaN for too few."""
    samples, _, times = _sample_frame_pairs(poses, timeline, lag, config)
    try:
        sample = _NeighborSample(samples, times, device, config)
    except InsufficientDataError:
        return np.nan
    return sample.average_estimates(
        _import_estimators().MLE(unbiased=True), sample.scaled_counts
    ).value
