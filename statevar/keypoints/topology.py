"""Detection of circular coordinates (angles that make full turns) by persistent cohomology.

The paper treats every latent as a real number. A full turn has no continuous real coordinate, and
gradient descent seldom finds the right winding number from a random initialization, so angles are
proposed here, before training. Holes in sparsely sampled regions are indistinguishable from true
loops, so the angles are only candidates, among which model selection chooses.
"""

import itertools
import logging
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

logger = logging.getLogger(__name__)

_PRIME = 47  # order of the cohomology's coefficient field


@dataclass(frozen=True, kw_only=True)
class TopologyConfig:
    """Tuning values of angle detection. Distances refer to data with a total variance of 1."""

    max_landmark_count: int = 500
    first_landmark: float = 0.0  # its index, as a fraction of the frames
    frames_per_landmark: int = 8
    max_loop_count: int = 16  # only the most persistent loops are used
    min_persistence: float = 0.4
    max_scored_frame_count: int = 4000
    refinement_iteration_count: int = 10
    refinement_ridge: float = 3e-4
    sector_count: int = 12  # bins of the circle
    min_explained_variance: float = 0.01  # by an angle's cosine and sine
    min_harmonic_coherence: float = 0.8  # above this, an angle is twice another
    torus_bin_count: int = 8  # per angle
    min_torus_occupancy: float = 0.9


def _compute_landmark_distances(values: np.ndarray, config: TopologyConfig) -> np.ndarray:
    """Return squared distances (frames, landmarks) to landmarks from farthest-point sampling."""
    squared_norms = np.einsum("ij,ij->i", values, values)
    min_distances = np.full(len(values), np.inf)
    columns, index = [], int(config.first_landmark * len(values))
    for _ in range(
        min(config.max_landmark_count, max(4, len(values) // config.frames_per_landmark))
    ):
        columns.append(squared_norms + squared_norms[index] - 2 * (values @ values[index]))
        min_distances = np.minimum(min_distances, columns[-1])
        index = int(min_distances.argmax())
    return np.stack(columns, axis=1).clip(min=0)


class _LandmarkGraph(NamedTuple):
    nearest: np.ndarray  # (frames, 2) each frame's nearest two landmarks
    edges: np.ndarray  # (2, edges)
    lengths: np.ndarray  # (edges,)
    geodesics: np.ndarray  # (landmarks, landmarks) shortest-path distances


def _build_graph(values: np.ndarray, steps: np.ndarray, config: TopologyConfig) -> _LandmarkGraph:
    squared_distances = _compute_landmark_distances(values, config)
    n = squared_distances.shape[1]
    landmark_rows = squared_distances[squared_distances.argmin(axis=0)]
    # An edge joins two landmarks that are some frame's nearest two, or between which a step passes.
    # Graph distances follow the manifold, so a thin loop is as persistent as a round one, and a
    # pose that is only passed at high speed still closes its loop.
    nearest = np.argpartition(squared_distances, 1, axis=1)[:, :2]
    edges = np.sort(np.concatenate([nearest, nearest[steps, 0]]), axis=1)
    a, b = np.unique(edges[edges[:, 0] < edges[:, 1]], axis=0).T
    lengths = np.sqrt(landmark_rows[a, b]).astype(np.float64) + 1e-9
    graph = scipy.sparse.coo_array((lengths, (a, b)), shape=(n, n))
    geodesics = scipy.sparse.csgraph.dijkstra(graph, directed=False)
    geodesics[np.isinf(geodesics)] = 2 * geodesics[np.isfinite(geodesics)].max()
    return _LandmarkGraph(nearest, np.stack([a, b]), lengths, geodesics)


def compute_geodesic_coordinate(
    values: np.ndarray, steps: np.ndarray, config: TopologyConfig = TopologyConfig()
) -> np.ndarray:
    """Return the first Isomap coordinate (frames,) of `values` (frames, width), standardized.

    Along an arc, it is the arc length. `steps` (steps, 2) holds the indices of consecutive frames.
    """
    graph = _build_graph(values, steps, config)
    squares = graph.geodesics**2
    centered = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    coordinate = np.linalg.eigh(centered).eigenvectors[:, 0][graph.nearest].mean(axis=1)
    return (coordinate - coordinate.mean()) / (coordinate.std() + 1e-12)


def _compute_loops(values: np.ndarray, steps: np.ndarray, config: TopologyConfig) -> np.ndarray:
    """Return a circular coordinate for each persistent 1-cocycle, (frames, loops), in radians."""
    from ripser import ripser

    nearest, (a, b), lengths, geodesics = _build_graph(values, steps, config)
    n = len(geodesics)
    persistence = ripser(geodesics, distance_matrix=True, coeff=_PRIME, do_cocycles=True)
    births, deaths = persistence["dgms"][1].T

    loop_count = min(config.max_loop_count, (deaths - births > config.min_persistence).sum())
    loops = np.empty((len(values), loop_count))
    for loop, bar in zip(loops.T, np.argsort(births - deaths), strict=False):
        i, j, value = persistence["cocycles"][1][bar].T
        cocycle = np.zeros((n, n))
        cocycle[i, j] = (value + _PRIME // 2) % _PRIME - _PRIME // 2
        cocycle -= cocycle.T
        # Harmonic smoothing of the integer cocycle, over the edges that precede its death.
        weights = np.zeros((n, n))
        weights[a, b] = weights[b, a] = (lengths < 0.999 * deaths[bar]) / lengths
        laplacian = scipy.sparse.csgraph.laplacian(weights) + 1e-9 * weights.max() * np.eye(n)
        phase = np.linalg.solve(laplacian, (weights * cocycle).sum(axis=1))
        loop[:] = np.angle(np.exp(2j * np.pi * phase)[nearest].sum(axis=1))
    return loops


def covers_circle(angle: np.ndarray, steps: np.ndarray, config: TopologyConfig) -> bool:
    """Return whether `angle` (frames,), in radians, crosses every sector boundary of the circle.

    `steps` (steps, 2) holds the indices of consecutive frames.
    """
    start = angle[steps[:, 0], None]
    change = np.angle(np.exp(1j * (angle[steps[:, 1], None] - start)))
    boundaries = np.arange(config.sector_count) * 2 * np.pi / config.sector_count
    offsets = np.angle(np.exp(1j * (boundaries - start)))
    is_crossed = (offsets * change > 0) & (np.abs(offsets) <= np.abs(change))
    return bool(is_crossed.any(axis=0).all())


def fills_torus(angles: np.ndarray, config: TopologyConfig) -> bool:
    """Return whether each pair of `angles` (frames, angles) occupies nearly all of its torus."""
    histograms = (
        np.histogram2d(a, b, config.torus_bin_count, [(-np.pi, np.pi)] * 2)[0]
        for a, b in itertools.combinations(angles.T, 2)
    )
    return all((counts > 0).mean() > config.min_torus_occupancy for counts in histograms)


def _compute_explained_variance(angles: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return the variance of `residuals` that each of `angles` (frames, angles) explains."""
    basis = np.stack([np.cos(angles.T), np.sin(angles.T)], axis=1)
    basis -= basis.mean(axis=-1, keepdims=True)
    moments = basis @ residuals
    weights = np.linalg.pinv(basis @ basis.mT) @ moments
    return (moments * weights).sum(axis=(1, 2)) / len(residuals)


def _optimize_winding(winding: np.ndarray, loops: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Maximize the explained variance over integer coefficients `winding` (loops,), greedily."""
    identity = np.eye(len(winding), dtype=np.float32)
    increments = np.concatenate([0 * identity[:1], identity, -identity])
    while True:
        neighbors = winding + increments
        variances = _compute_explained_variance(loops @ neighbors.T, residuals)
        variances[np.abs(neighbors).max(axis=1) > 1] = 0  # see _find_second_harmonics
        if variances.max() <= variances[0] + 1e-6:
            return winding
        winding = neighbors[variances.argmax()]


def _refine_angles(angles: np.ndarray, values: np.ndarray, config: TopologyConfig) -> np.ndarray:
    """Project each of `angles` onto the polar angles of 2-D affine maps of `values`."""
    basis = np.column_stack([values, np.ones(len(values), dtype=np.float32)])
    gram = basis.T @ basis / len(basis) + config.refinement_ridge * np.eye(basis.shape[1])
    inverse, angles = np.linalg.solve(gram, basis.T).astype(np.float32), angles.astype(np.float32)
    for _ in range(config.refinement_iteration_count):
        angles = np.arctan2(basis @ (inverse @ np.sin(angles)), basis @ (inverse @ np.cos(angles)))
    return angles


def _find_second_harmonics(angles: np.ndarray, config: TopologyConfig) -> np.ndarray:
    """Return the mask of the `angles` (frames, angles) that are twice another.

    A rod is nearly symmetric under half a turn, so twice its angle can explain more variance than
    the angle does, although it is not a coordinate.
    """
    phasors, k = np.exp(1j * angles), config.sector_count
    is_harmonic = np.zeros(angles.shape[1], dtype=bool)
    for angle in [*angles.T, *-angles.T]:
        # Weight the sectors equally, so that agreement near an equilibrium is not sufficient.
        in_sector = (angle / (2 * np.pi) % 1 * k).astype(int) == np.arange(k)[:, None]
        frame_counts = in_sector.sum(axis=1)[:, None].clip(min=1)
        coherence = (in_sector * np.exp(-2j * angle)) @ phasors / frame_counts
        is_harmonic |= np.abs(coherence.mean(axis=0)) > config.min_harmonic_coherence
    return is_harmonic


def find_candidate_angles(
    values: np.ndarray, steps: np.ndarray, max_count: int, config: TopologyConfig = TopologyConfig()
) -> np.ndarray:
    """Return up to `max_count` angles (frames, angles), in radians, the most likely first.

    `values` is (frames, width), and `steps` (steps, 2) holds the indices of consecutive frames.
    Any integer combination of loops is a loop. Keypoints are linear in the cosine and sine of a
    physical angle, so each combination is selected by the variance that those explain.
    """
    values = (values - values.mean(axis=0)) / np.sqrt(values.var(axis=0).sum() + 1e-12)
    loops = _compute_loops(values, steps, config).astype(np.float32)
    sample = slice(None, None, 1 + len(values) // config.max_scored_frame_count)
    residuals, identity = values[sample], np.eye(loops.shape[1], dtype=np.float32)
    selected, angles = identity[:0], loops[:, :0]
    while len(selected) < min(max_count, len(identity)):
        optima = [_optimize_winding(winding, loops[sample], residuals) for winding in identity]
        windings = np.unique([*identity, *optima], axis=0)
        candidates = _refine_angles(loops @ windings.T, values, config)
        variances = _compute_explained_variance(candidates[sample], residuals)
        variances[_find_second_harmonics(candidates[sample], config)] = 0
        for index in np.argsort(-variances):
            extended = np.vstack([selected, windings[index]])
            if (
                variances[index] > config.min_explained_variance
                and np.linalg.matrix_rank(extended) == len(extended)
                and covers_circle(candidates[:, index], steps, config)
            ):
                selected, angles = extended, np.column_stack([angles, candidates[:, index]])
                break
        else:
            break
        # Second harmonics absorb a nonuniform parameterization of an angle.
        phases = np.hstack([angles[sample], 2 * angles[sample]])
        basis = np.column_stack([np.ones_like(phases[:, 0]), np.cos(phases), np.sin(phases)])
        residuals = values[sample] - basis @ np.linalg.lstsq(basis, values[sample])[0]
    logger.debug("%d candidate angles from %d persistent loops", len(selected), len(identity))
    return angles
