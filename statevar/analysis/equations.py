"""Short equations of motion, by sparse regression (PySINDy) on the measured variables."""

import logging
from dataclasses import dataclass

import numpy as np
import scipy
import torch

from statevar.analysis.config import AnalysisConfig
from statevar.models.basis import TermBasis
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import Split, Timeline

logger = logging.getLogger(__name__)

_SPLINE_DEGREE = 5


@dataclass(frozen=True, kw_only=True)
class Equations:
    """One sparse equation of motion per coordinate."""

    terms: dict[str, dict[str, float]]  # left-hand side to term to coefficient
    fvu: float  # the largest among the equations, on test frames

    def format_lines(self) -> list[str]:
        """Return one line per equation, such as `ddq1 = -29.43 sin(q1)`."""
        lines = []
        for derivative, terms in self.terms.items():
            summands = (f"{value:.4g} {name}".removesuffix(" 1") for name, value in terms.items())
            lines.append(f"{derivative} = {' + '.join(summands)}".replace("+ -", "- "))
        return lines


def _build_library(
    q: np.ndarray, dq: np.ndarray | None, is_angle: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the candidate terms (frames,) by name. `dq` is None for a first-order system."""
    degree = {0: 1, 1: 3, 2: 3, 3: 2}.get(int((~is_angle).sum()), 1)
    basis = TermBasis(is_angle.tolist(), degree, max_harmonic=2).double()
    library = dict(zip(map(str, basis.terms), basis(torch.as_tensor(q)).numpy().T, strict=True))
    if dq is not None:
        library |= {f"dq{i + 1}": velocity for i, velocity in enumerate(dq.T)}
    if dq is not None and len(is_angle) == 1:  # drag, dry friction, and van der Pol's term
        library |= {"dq1 |dq1|": (dq * np.abs(dq))[:, 0], "sign(dq1)": np.sign(dq[:, 0])}
        library |= {} if is_angle[0] else {"q1^2 dq1": (q**2 * dq)[:, 0]}
    return library


def _fit_sparse_equation(
    features: list[np.ndarray], targets: list[np.ndarray], config: AnalysisConfig
) -> tuple[np.ndarray, float] | None:
    """Return sparse coefficients (terms,) and their test FVU, or None if that is too high.

    `features` (windows, terms) and `targets` (windows,) are indexed by `Split`.
    """
    from pysindy import SSR

    def find_inliers(residuals: np.ndarray) -> np.ndarray:
        return np.abs(residuals) <= np.quantile(np.abs(residuals), config.inlier_quantile)

    def compute_fvu(split: Split, coefficients: np.ndarray) -> float:
        inliers = find_inliers(residuals := features[split] @ coefficients - targets[split])
        total = np.sum(targets[split][inliers] ** 2) + 1e-300
        return float(np.sum(residuals**2, where=inliers) / total)

    scales = np.linalg.norm(features[Split.TRAIN], axis=0) + 1e-300
    x, y = features[Split.TRAIN] / scales, targets[Split.TRAIN]
    inliers = find_inliers(x @ np.linalg.lstsq(x, y)[0] - y)
    dense = np.linalg.lstsq(x[inliers], y[inliers])[0] / scales
    # The triangular factor poses the same least-squares problems, with far fewer rows.
    r = np.linalg.qr(np.column_stack([x, y])[inliers]).R
    optimizer = SSR(alpha=1e-10, criteria="model_residual", max_iter=len(scales), unbias=False)
    optimizer.fit(r[:, :-1], r[:, -1:])
    candidates = [step[0] / scales for step in optimizer.history_[::-1]]  # the sparsest first
    candidates = [c for c in candidates if 0 < np.count_nonzero(c) <= config.max_term_count]
    fvus = np.array([compute_fvu(Split.VALIDATION, candidate) for candidate in candidates])
    is_adequate = fvus <= config.min_fvu_ratio * fvus.min() + config.min_fvu_decrease
    fvu = compute_fvu(Split.VALIDATION, best := candidates[is_adequate.argmax()])
    noise_limit = config.max_full_library_ratio * compute_fvu(Split.VALIDATION, dense)
    limit = np.clip(noise_limit, config.max_equation_fvu, config.max_noisy_equation_fvu)
    logger.debug("Equation: validation FVU %.3g, limit %.3g", fvu, limit)
    return (best, compute_fvu(Split.TEST, best)) if fvu < limit else None


def find_equations(
    q: np.ndarray,
    is_angle: np.ndarray,
    timeline: Timeline,
    lag: int,
    order: int,
    config: AnalysisConfig = AnalysisConfig(),
) -> Equations | None:
    """Return equations of `order` 1 or 2 for the positions `q` (frames, n); `lag` is in frames.

    Returns None unless every coordinate has a short equation that fits the validation frames. Both
    sides are convolved with one smooth kernel, as in weak SINDy. That removes the noise from the
    derivatives and leaves the coefficients unchanged.
    """
    unwrapped, (dq, ddq) = timeline.unwrap_angles(q, is_angle), np.zeros((2, *q.shape))
    for frames in timeline.list_clips():
        if len(time := timeline.time[frames]) > _SPLINE_DEGREE:
            spline = scipy.interpolate.make_interp_spline(time, unwrapped[frames], _SPLINE_DEGREE)
            dq[frames], ddq[frames] = spline(time, 1), spline(time, 2)
    library = _build_library(np.nan_to_num(q), dq if order == 2 else None, is_angle)
    table = np.column_stack([*library.values(), (dq, ddq)[order - 1]])
    radius = max(3, 2 * lag)
    kernel = np.hanning(2 * radius + 3)[1:-1, None] ** 1.5
    intervals = np.gradient(timeline.time).clip(0, 4 * timeline.compute_interval())[:, None]
    table = scipy.signal.oaconvolve(table * intervals, kernel, mode="same", axes=0)
    # A stationary part may be held by an external force.
    moving = timeline.exclude_frames(timeline.find_stationary_frames(q, is_angle, lag))
    centers = moving.find_windows((-radius - 1, 0, radius + 1))[:, 1]
    tables = [
        table[subsample_evenly(centers[timeline.split[centers] == s], config.equation_window_count)]
        for s in (Split.TRAIN, Split.VALIDATION, Split.TEST)
    ]
    if min(map(len, tables)) < 2 * config.max_term_count:
        return None
    features, terms, max_fvu = [rows[:, : len(library)] for rows in tables], {}, 0.0
    for i in range(q.shape[1]):
        targets = [rows[:, len(library) + i] for rows in tables]
        if (fit := _fit_sparse_equation(features, targets, config)) is None:
            return None
        coefficients, max_fvu = zip(library, fit[0].tolist(), strict=True), max(max_fvu, fit[1])
        terms[f"{'d' * order}q{i + 1}"] = {name: value for name, value in coefficients if value}
    return Equations(terms=terms, fvu=max_fvu)
