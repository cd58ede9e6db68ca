"""The rule that decides the model, the state dimension and the verdict from a table of scores.

The paper reports the number of active latents at a beta that is set for each system. Here the model
is the smallest that explains the motion to within the noise. Its count is then checked, because a
video may hide a variable, and it is not doubled for a first-order system.

Every function here is pure, and `VerdictConfig` holds every threshold.
"""

import math

import numpy as np

from statevar.dimension.config import VerdictConfig
from statevar.dimension.results import (
    DimensionResult,
    DynamicsScores,
    ModelScores,
    RecordingScores,
    ScoreTable,
    Verdict,
)
from statevar.reasons import REASON_NOTES, Reason

_FIRST_ORDER_NOTE = "One frame already predicts the next, so velocities are not state variables."
_CLOSED_ORBIT_NOTE = (
    "Only one closed orbit was seen. The count is 2, the smallest flat space that holds a loop. "
    "Film other starts to see the rest of the state space."
)
_NONPLANAR_NOTE = (
    "The trajectories return in an order that two coordinates cannot hold, as in chaos."
)
_PLANE_DIMENSION = 2


def _count_predictable_coordinates(dynamics: DynamicsScores, config: VerdictConfig) -> int:
    """Count the directions that the past predicts at some horizon, allowing for noise."""
    excesses = (
        p.history_spectrum - p.noise_spectrum.clip(max=config.max_motion_fvu)
        for p in dynamics.predictions
    )
    return max(int((excess <= config.max_prediction_fvu).sum()) for excess in excesses)


def _count_free_velocities(dynamics: DynamicsScores, config: VerdictConfig) -> int:
    """Count the directions in which the position does not predict the displacement.

    It does predict a mode whose half period is the horizon, so every horizon is tried.
    """
    spectra = (scores.position_spectrum for scores in dynamics.predictions)
    return max(int((spectrum > config.max_prediction_fvu).sum()) for spectrum in spectra)


def _is_first_order(dynamics: DynamicsScores, config: VerdictConfig) -> bool:
    """Return whether the position predicts every displacement, and the velocity adds little."""
    scores = dynamics.predictions[0]
    limits = config.min_gain_ratio * scores.from_state + config.min_velocity_gain
    return bool((scores.from_position < limits.clip(max=config.max_prediction_fvu)).all())


def _depends_on_history(dynamics: DynamicsScores, noise_fvu: float, config: VerdictConfig) -> bool:
    """Return whether the history predicts some coordinate much better than the state does.

    Noise has 3 times the variance in a second difference as in a displacement, and a history
    averages it. A short recording must show a larger gain, by a standard error of the log FVU.
    """
    return any(
        (
            p.from_state - np.maximum(p.noise_floor, 3 * noise_fvu)
            > config.compute_fvu_limit(p.from_history * np.exp(np.sqrt(2 / p.sample_count)))
        ).any()
        for p in dynamics.predictions
    )


def _is_closed_orbit(dynamics: DynamicsScores, config: VerdictConfig) -> bool:
    """Return whether the states lie on one loop, as they do for any single first-order angle."""
    is_one_angle = dynamics.fills_torus and len(dynamics.predictions[0].from_state) == 1
    is_rotation = is_one_angle and _is_first_order(dynamics, config)
    return is_rotation or dynamics.orbit_distance < config.max_orbit_distance


def _is_nonplanar(table: ScoreTable, dynamics: DynamicsScores, config: VerdictConfig) -> bool:
    """Return whether the motion is a flow whose returns are impossible in a plane.

    A chaotic flow stays near a surface, which two coordinates nearly cover. A flow on a torus has
    such returns too, and needs no third coordinate.
    """
    return (
        table.recording.nonplanar_fraction > config.max_nonplanar_fraction
        and not _count_free_velocities(dynamics, config)
        and not _is_closed_orbit(dynamics, config)
        and not dynamics.fills_torus
    )


def _count_independent_coordinates(model: ModelScores, config: VerdictConfig) -> int:
    """Count the dimensions that the poses fill, up to the number of coordinates.

    An attractor fills fewer dimensions than it needs, so a flow's poses are not counted.
    """
    dynamics = model.dynamics
    if not dynamics or _is_first_order(dynamics, config) or math.isnan(dynamics.pose_dimension):
        return model.position_count
    count = math.floor(dynamics.pose_dimension / config.min_pose_ratio)
    return min(model.position_count, max(1, count))


def _is_spurious(table: ScoreTable, model: ModelScores, config: VerdictConfig) -> bool:
    """Return whether `model`, or one that it extends, has a coordinate that encodes noise.

    A model that is no smaller and fits no better is taken to extend it. It holds no more of the
    motion, and can only pass the test by mixing the same noise into predictable coordinates.
    """
    return not model.has_full_turns or any(
        _count_predictable_coordinates(other.dynamics, config) < other.position_count
        for other in table.models
        if other.dynamics
        and (other.angle_count == model.angle_count or other.motion_fvu <= model.motion_fvu)
        and other.position_count <= model.position_count
    )


def _is_too_small(table: ScoreTable, model: ModelScores, config: VerdictConfig) -> bool:
    """Return whether `model` has no coordinates, or too few to hold a nonplanar flow."""
    return not model.position_count or any(
        _is_nonplanar(table, other.dynamics, config)
        for other in table.models
        if other.dynamics and model.position_count <= other.position_count == _PLANE_DIMENSION
    )


def estimate_noise_fvu(table: ScoreTable, config: VerdictConfig = VerdictConfig()) -> float:
    """Return the fraction of the motion that is noise.

    It is the least that any model leaves, unless its coordinates encode noise. Motion that an
    autoregression predicts is not noise, even if no model has the positions to hold it.
    """
    fvus = [model.motion_fvu for model in table.models if not _is_spurious(table, model, config)]
    return float(np.nanmin([1.0, table.recording.autoregression_fvu, *fvus]))


def select_model(table: ScoreTable, config: VerdictConfig = VerdictConfig()) -> int:
    """Return the index of the smallest model that explains the motion to within the noise.

    Ties go to the lower FVU, where each angle must gain the minimum effect. If no model is
    sufficient, the best is returned. If all are spurious, the smallest is.
    """
    limit = config.compute_fvu_limit(estimate_noise_fvu(table, config))

    def compute_rank(index: int) -> tuple[float, ...]:
        model = table.models[index]
        is_spurious = _is_spurious(table, model, config)
        return (
            not (model.position_count and model.has_full_turns),
            is_spurious,
            _is_too_small(table, model, config),
            0 if is_spurious else max(model.motion_fvu, limit),
            model.position_count,
            model.motion_fvu + config.min_fvu_gain * (model.angle_count or 0),
        )

    return min(range(len(table.models)), key=compute_rank)


def find_rival_model(table: ScoreTable, config: VerdictConfig = VerdictConfig()) -> int | None:
    """Return a model with one more independent position, which gains more than the noise."""
    max_fvu = table.selected.motion_fvu - estimate_noise_fvu(table, config) - config.min_fvu_gain
    rivals = [
        index
        for index, model in enumerate(table.models)
        if model.position_count == table.selected.position_count + 1
        and model.motion_fvu < max_fvu
        and not _is_spurious(table, model, config)
        and _count_independent_coordinates(model, config) == model.position_count
    ]
    return min(rivals, key=lambda index: table.models[index].motion_fvu, default=None)


def check_sampling(recording: RecordingScores, config: VerdictConfig) -> Reason | None:
    """Return a reason if the frames are too sparse in time, out of order, or too few."""
    if recording.roughness > config.max_roughness:
        is_ordered = recording.autocorrelation > config.min_autocorrelation
        return Reason.UNDERSAMPLED_MOTION if is_ordered else Reason.UNCORRELATED_FRAMES
    return Reason.TOO_FEW_FRAMES if recording.period_count < config.min_period_count else None


def create_undetermined_result(reason: Reason) -> DimensionResult:
    """Return the `undetermined` result for `reason`, with its note."""
    return DimensionResult(
        dimension=None,
        verdict=Verdict.UNDETERMINED,
        is_second_order=False,
        reasons=[reason],
        notes=[REASON_NOTES[reason]],
    )


def _check_missing_variables(
    table: ScoreTable, dynamics: DynamicsScores, config: VerdictConfig
) -> dict[Reason, bool]:
    """Return whether each reason to suspect variables beyond the selected model's applies."""
    model, recording, noise_fvu = table.selected, table.recording, estimate_noise_fvu(table, config)
    limit = min(config.compute_fvu_limit(noise_fvu), config.max_motion_fvu)
    return {
        Reason.WEAK_MODE: dynamics.residual_periodicity > config.min_autocorrelation
        or find_rival_model(table, config) is not None,
        Reason.SLOW_OSCILLATION: recording.has_slow_oscillation,
        Reason.HISTORY_DEPENDENCE: _depends_on_history(dynamics, noise_fvu, config),
        Reason.ALL_LATENTS_ACTIVE: model.position_count == table.max_position_count,
        Reason.UNEXPLAINED_MOTION: model.motion_fvu > limit,
        Reason.RECURRING_OUTLIERS: recording.has_recurring_outliers,
        Reason.APPEARANCE_CHANGE: recording.appearance_change > config.max_appearance_change,
    }


def decide_verdict(table: ScoreTable, config: VerdictConfig = VerdictConfig()) -> DimensionResult:
    """Return the dimension, the verdict and the reasons for the selected model of `table`."""
    model, recording = table.selected, table.recording
    n, dynamics, reason = model.position_count, model.dynamics, check_sampling(recording, config)
    predictable_count = _count_predictable_coordinates(dynamics, config) if dynamics else 0
    if reason or not (dynamics and predictable_count):
        if recording.pixel_fvu > config.max_pixel_fvu:
            is_still = recording.pixel_std < config.min_pixel_std
            reason = Reason.NO_MOTION if is_still else Reason.NOISE_ONLY
        return create_undetermined_result(reason or Reason.UNPREDICTABLE_MOTION)

    checks = _check_missing_variables(table, dynamics, config)
    is_closed_orbit = _is_closed_orbit(dynamics, config)
    is_nonplanar = _is_nonplanar(table, dynamics, config)
    if is_closed_orbit:
        dimension, is_second_order, remarks = _PLANE_DIMENSION, n == 1, [_CLOSED_ORBIT_NOTE]
    else:
        is_first_order = _is_first_order(dynamics, config)
        independent_count = _count_independent_coordinates(model, config)
        position_count = min(predictable_count, independent_count)
        # A rotation may have a nearly constant speed. An oscillation needs a free velocity.
        free_count = _count_free_velocities(dynamics, config) + (model.angle_count or 0)
        velocity_count = 0 if is_first_order else min(position_count, free_count)
        dimension = position_count + velocity_count
        is_second_order = velocity_count == position_count
        remarks = [_FIRST_ORDER_NOTE] * is_first_order
        remarks += [_NONPLANAR_NOTE] * (is_nonplanar and n > _PLANE_DIMENSION)
        checks = {
            Reason.UNPREDICTABLE_COORDINATES: predictable_count < n,
            Reason.DEPENDENT_COORDINATES: independent_count < n,
            **checks,
            Reason.NEARLY_FIRST_ORDER: not (is_first_order or is_second_order),
            Reason.NONPLANAR_RECURRENCE: is_nonplanar and n == dimension == _PLANE_DIMENSION,
        }
        dimension += checks[Reason.NONPLANAR_RECURRENCE]
    reasons = [reason for reason, applies in checks.items() if applies]
    if reasons:
        # The last coordinates of a model that failed a check may be tracking errors, so the bound
        # counts only as many as are needed for the part of the motion that cannot be noise.
        sizes = [m.position_count for m in table.models if m.motion_fvu < config.max_motion_fvu]
        dimension = min(dimension, 2 * min(sizes, default=n))
    values = {"position_count": n, "predictable_count": predictable_count}
    notes = [
        REASON_NOTES[reason].format(**values, pose_dimension=dynamics.pose_dimension)
        for reason in reasons
    ]
    return DimensionResult(
        dimension=dimension,
        verdict=Verdict.LOWER_BOUND if reasons else Verdict.DETERMINED,
        is_second_order=is_second_order,
        reasons=reasons,
        notes=notes + remarks,
        is_closed_orbit=is_closed_orbit,
        is_nonplanar=is_nonplanar,
    )
