"""Scores the learned variables against ground truth. Scores never affect training or selection."""

import itertools
from dataclasses import dataclass

import numpy as np

from statevar.analysis.config import AnalysisConfig
from statevar.inputs.tables.ground_truth import GroundTruth


@dataclass(frozen=True, kw_only=True)
class Scores:
    """The agreement of every true variable with every learned one."""

    true_names: list[str]
    learned_names: list[str]
    correlation: np.ndarray  # (true, learned), from 0 to 1
    angle_errors: np.ndarray  # (true, learned) in degrees; NaN unless both are angles

    def list_best_matches(self) -> list[tuple[str, str, float, float | None]]:
        """Return each true name, its best learned match, their correlation and any angle error."""
        matches = []
        for i, j in enumerate(self.correlation.argmax(axis=1)):
            r, error = float(self.correlation[i, j]), float(self.angle_errors[i, j])
            names = self.true_names[i], self.learned_names[j]
            matches.append((*names, r, None if np.isnan(error) else error))
        return matches


def compute_correlation(
    a: np.ndarray, b: np.ndarray, *, a_is_angle: bool, b_is_angle: bool
) -> float:
    """Return the absolute correlation of `a` and `b` (rows,), regardless of an angle's zero.

    Two angles get Fisher and Lee's circular correlation. An angle and a linear variable get the
    multiple correlation of the latter with the angle's cosine and sine. Rows with NaN are ignored.
    """
    is_valid = np.isfinite(a) & np.isfinite(b)
    a, b = a[is_valid], b[is_valid]
    if len(a) < 3 or not (np.ptp(a) and np.ptp(b)):
        return 0.0
    if a_is_angle and b_is_angle:
        u, v = (np.stack([np.cos(angle), np.sin(angle)]) for angle in (a, b))
        det_uv, det_uu, det_vv = np.linalg.det([u @ v.T, u @ u.T, v @ v.T])
        return float(min(1, abs(det_uv) / np.sqrt(max(det_uu * det_vv, 1e-300))))
    if b_is_angle:
        a, b = b, a
    columns = [np.cos(a), np.sin(a)] if a_is_angle or b_is_angle else [a]
    basis = np.column_stack([np.ones(len(a)), *columns])
    return float((basis @ np.linalg.lstsq(basis, b)[0]).std() / b.std())


def compute_angle_error(a: np.ndarray, b: np.ndarray) -> float:
    """Return the mean error in degrees between radians `a` and `b`, at the best sign and offset."""
    if not (is_valid := np.isfinite(a) & np.isfinite(b)).any():
        return np.nan
    phasors = np.exp(1j * (np.outer([1, -1], a[is_valid]) - b[is_valid]))
    phasors *= phasors.sum(axis=1, keepdims=True).conj()
    return float(np.degrees(np.abs(np.angle(phasors)).mean(axis=1).min()))


def score_variables(
    learned: dict[str, np.ndarray],
    learned_angles: list[str],
    truth: dict[str, np.ndarray],
    true_angles: list[str],
    rows: np.ndarray,
) -> Scores:
    """Score the `learned` columns (frames,) against `truth` on `rows`. The lists name angles."""
    r, errors = np.full((2, len(truth), len(learned)), np.nan)
    for (i, true_name), (j, name) in itertools.product(enumerate(truth), enumerate(learned)):
        a, b = truth[true_name][rows], learned[name][rows]
        a_is_angle, b_is_angle = true_name in true_angles, name in learned_angles
        r[i, j] = compute_correlation(a, b, a_is_angle=a_is_angle, b_is_angle=b_is_angle)
        errors[i, j] = compute_angle_error(a, b) if a_is_angle and b_is_angle else np.nan
    return Scores(
        true_names=list(truth), learned_names=list(learned), correlation=r, angle_errors=errors
    )


def score_ground_truth(
    learned: dict[str, np.ndarray],
    angles: list[str],
    ground_truth: GroundTruth,
    config: AnalysisConfig = AnalysisConfig(),
) -> Scores:
    """Score the `learned` columns (frames,), of which `angles` are angles, against `ground_truth`.

    Every frame that the table covers is scored, since the table was not used in training. A column
    is treated as an angle, in radians or in degrees, if it matches best that way.
    """
    truth, targets = {}, [learned[angle] for angle in angles]
    true_angles: list[str] = []
    for name, column in ground_truth.columns.items():
        truth[name] = column.interpolate_values()
        rows = np.isfinite(truth[name])
        best_r = score_variables(learned, angles, {name: truth[name]}, [], rows).correlation.max()
        for radians_per_unit in (1, np.pi / 180) if angles else ():
            a = column.interpolate_angles(radians_per_unit)
            r = max(compute_correlation(a, b, a_is_angle=True, b_is_angle=True) for b in targets)
            error = min(compute_angle_error(a, b) for b in targets)
            if r > best_r and error < config.max_angle_error:
                truth[name], best_r, true_angles = a, r, [*true_angles, name]
    rows = np.isfinite(np.array([*truth.values()])).any(axis=0)
    return score_variables(learned, angles, truth, true_angles, rows)
