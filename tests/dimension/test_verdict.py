"""The rule that selects a model and decides its verdict, on tables of scores."""

from dataclasses import fields, replace

import numpy as np
import pytest

from statevar.dimension.config import VerdictConfig
from statevar.dimension.results import (
    DynamicsScores,
    ModelScores,
    PredictionScores,
    RecordingScores,
    ScoreTable,
    Verdict,
)
from statevar.dimension.verdict import decide_verdict, estimate_noise_fvu, select_model
from statevar.reasons import REASON_NOTES, Reason

RECORDING = RecordingScores(
    autoregression_fvu=0.02,
    roughness=0.001,
    autocorrelation=0.99,
    period_count=20,
    nonplanar_fraction=0.0,
    pixel_fvu=0.05,
    pixel_std=30.0,
    has_slow_oscillation=False,
    has_recurring_outliers=False,
    appearance_change=0.0,
)
FIRST_ORDER, NOISY = {"position": 0.039}, {"state": 0.5, "history": 0.5}


def build_model(n, fvu, angles=0, has_full_turns=True, **changes):
    """Return the scores of n oscillators that pass every check, apart from `changes`."""
    defaults = {"position": 0.8, "state": 0.01, "history": 0.01, "noise": 0.0}
    position, state, history, noise = (np.full(n, changes.pop(*item)) for item in defaults.items())
    prediction = PredictionScores(
        lag=4,
        sample_count=changes.pop("sample_count", np.inf),
        from_position=position,
        from_state=state,
        from_history=history,
        noise_floor=noise,
        position_spectrum=position,
        history_spectrum=np.minimum(state, history),
        noise_spectrum=noise,
    )
    dynamics = DynamicsScores(
        predictions=[prediction],
        pose_dimension=n,
        orbit_distance=np.inf,
        residual_periodicity=0.0,
        fills_torus=angles == n,
    )
    return ModelScores(
        beta=1.0,
        position_count=n,
        angle_count=angles,
        has_full_turns=has_full_turns,
        motion_fvu=fvu,
        dynamics=replace(dynamics, **changes),
    )


def build_table(models=None, max_position_count=5, **changes):
    """Return a table with its model selected. By default, that has two positions and `changes`."""
    names = [field.name for field in fields(RECORDING) if field.name in changes]
    recording = replace(RECORDING, **{name: changes.pop(name) for name in names})
    models = models or [build_model(2, changes.pop("fvu", 0.001), **changes)]
    table = ScoreTable(recording=recording, models=models, max_position_count=max_position_count)
    return replace(table, selected_index=select_model(table))


@pytest.mark.parametrize(
    ("models", "expected_index"),
    [
        ([build_model(1, 0.5), build_model(2, 0.004), build_model(3, 0.001)], 1),
        ([build_model(1, 0.5), build_model(2, 0.006), build_model(3, 0.001)], 2),
        ([build_model(1, 0.0019), build_model(2, 1e-6)], 0),  # decoder bias
        ([build_model(1, 0.03), build_model(2, 0.001, **NOISY)], 0),  # jitter
        ([build_model(1, 0.03), build_model(2, 0.02, **NOISY), build_model(3, 0.001)], 0),
        ([build_model(1, 0.07), build_model(2, 0.01, **NOISY), build_model(2, 0.02, angles=1)], 0),
        ([build_model(1, 0.07), build_model(2, 0.02, **NOISY), build_model(2, 0.01, angles=1)], 2),
        ([build_model(2, 0.001), build_model(1, 0.002, angles=1)], 1),
        ([build_model(1, 0.001, angles=1), build_model(1, 0.002)], 1),
        ([build_model(1, 0.001, angles=1), build_model(1, 0.004)], 0),
        ([build_model(1, 0.001, angles=1, has_full_turns=False), build_model(2, 0.002)], 1),
        ([build_model(2, 0.002), build_model(2, 0.001)], 1),
        ([build_model(4, 0.3), build_model(5, 0.15)], 1),  # the rest is predictable
        ([replace(build_model(0, 1.0), dynamics=None), build_model(2, 0.5, **NOISY)], 1),
    ],
)
def test_select_model_returns_smallest_sufficient_model(models, expected_index):
    assert build_table(models).selected_index == expected_index


def test_select_model_takes_third_coordinate_for_nonplanar_flow():
    models = [build_model(n, 0.001, **FIRST_ORDER) for n in (2, 3, 4)]
    assert decide_verdict(build_table(models)).dimension == 2
    result = decide_verdict(build_table(models, nonplanar_fraction=0.1))
    assert (result.dimension, result.verdict, result.is_nonplanar) == (3, "determined", True)


def test_estimate_noise_fvu_is_bounded_by_autoregression_and_ignores_spurious_models():
    models = [build_model(1, 0.03), build_model(2, 0.001, **NOISY)]
    assert estimate_noise_fvu(build_table(models)) == 0.02
    assert estimate_noise_fvu(build_table(models, autoregression_fvu=0.5)) == 0.03


@pytest.mark.parametrize(
    ("changes", "dimension", "is_second_order", "note_fragments"),
    [
        ({}, 4, True, []),
        (FIRST_ORDER, 2, False, ["velocities are not"]),
        (FIRST_ORDER | {"pose_dimension": 1.0}, 2, False, ["velocities are not"]),
        (FIRST_ORDER | {"angles": 2, "nonplanar_fraction": 0.5}, 2, False, ["velocities are not"]),
        ({"position": [0.041, 0.8], "angles": 1}, 4, True, []),  # a nearly steady rotation
        ({"orbit_distance": 0.01, "pose_dimension": 1.0}, 2, False, ["one closed orbit"]),
        ({"models": [build_model(1, 0.001, 1, **FIRST_ORDER)]}, 2, True, ["one closed orbit"]),
    ],
)
def test_decide_verdict_derives_dimension(changes, dimension, is_second_order, note_fragments):
    result = decide_verdict(build_table(**changes))
    assert (result.verdict, result.reasons) == (Verdict.DETERMINED, [])
    assert (result.dimension, result.is_second_order) == (dimension, is_second_order)
    assert all(text in note for text, note in zip(note_fragments, result.notes, strict=True))


@pytest.mark.parametrize(
    "changes",
    [
        {"state": 0.19, "history": 0.19},
        {"state": 0.29, "history": 0.29, "noise": 0.1},
        {"state": 0.034},
        {"state": 0.1, "noise": 0.09},
        {"state": 0.08, "sample_count": 2},  # a short recording
        {"fvu": 0.09, "autoregression_fvu": 0.1},
        {"pose_dimension": 1.77},
        {"pose_dimension": np.nan},
        {"residual_periodicity": 0.29},
        {"appearance_change": 0.0029},
        {"pixel_fvu": 0.9},
        {"roughness": 1.4},
        {"period_count": 2.1},
        {"nonplanar_fraction": 0.5},  # the velocities are free, so the states are not in a plane
        {"models": [build_model(2, 0.012), build_model(3, 0.004, **NOISY)]},
        {"models": [build_model(2, 0.012), build_model(3, 0.004, pose_dimension=2.1)]},
    ],
)
def test_decide_verdict_is_determined_within_limits(changes):
    result = decide_verdict(build_table(**changes))
    assert (result.dimension, result.verdict, result.reasons) == (4, Verdict.DETERMINED, [])


REASON_CASES = [
    ("unpredictable-coordinates", {"state": [0.01, 0.21], "history": [0.01, 0.21]}, 2),
    ("unpredictable-coordinates", {"state": [0, 0.31], "history": [0, 0.31], "noise": 0.5}, 2),
    ("dependent-coordinates", {"pose_dimension": 1.75}, 2),
    # A twist that is encoded by its cosine and sine, beside a swing
    ("dependent-coordinates", {"models": [build_model(3, 0.003, pose_dimension=2.47)]}, 4),
    ("weak-mode", {"residual_periodicity": 0.31}, 4),
    ("weak-mode", {"models": [build_model(2, 0.012), build_model(3, 0.004)]}, 4),
    ("slow-oscillation", {"has_slow_oscillation": True}, 4),
    ("history-dependence", {"state": 0.036}, 4),
    ("history-dependence", {"state": 0.09, "sample_count": 2}, 4),
    ("all-latents-active", {"max_position_count": 2}, 4),
    ("unexplained-motion", {"fvu": 0.07}, 4),
    ("unexplained-motion", {"fvu": 0.11, "autoregression_fvu": 0.5}, 4),
    ("recurring-outliers", {"has_recurring_outliers": True}, 4),
    ("appearance-change", {"appearance_change": 0.0031}, 4),
    ("appearance-change", {"appearance_change": 1, "orbit_distance": 0.01}, 2),
    ("nearly-first-order", {"position": 0.041}, 2),
    ("nearly-first-order", {"position": [0.041, 0.8]}, 3),
    ("nonplanar-recurrence", FIRST_ORDER | {"nonplanar_fraction": 0.031}, 3),
    ("no-motion", NOISY | {"pixel_fvu": 0.41, "pixel_std": 3.9}, None),
    ("noise-only", NOISY | {"pixel_fvu": 0.41, "pixel_std": 4.1}, None),
    ("uncorrelated-frames", {"roughness": 1.6, "autocorrelation": 0.29}, None),
    ("undersampled-motion", {"roughness": 1.6, "autocorrelation": 0.31}, None),
    ("too-few-frames", {"period_count": 1.9}, None),
    ("unpredictable-motion", NOISY, None),
    ("unpredictable-motion", {"models": [replace(build_model(0, 1.0), dynamics=None)]}, None),
]


@pytest.mark.parametrize(("code", "changes", "dimension"), REASON_CASES)
def test_decide_verdict_reports_reason(code, changes, dimension):
    result = decide_verdict(build_table(**changes))
    assert (result.dimension, result.reasons) == (dimension, [code])
    assert result.verdict == (Verdict.LOWER_BOUND if dimension else Verdict.UNDETERMINED)
    assert result.notes[0].split()[0] == REASON_NOTES[code].split()[0]


def test_reason_cases_cover_every_code_of_rule():
    outside_rule = {Reason.NO_MODEL_SELECTION, Reason.BETA_SENSITIVITY}
    assert {code for code, *_ in REASON_CASES} == set(Reason) - outside_rule


def test_decide_verdict_lists_one_note_per_reason_in_order():
    result = decide_verdict(build_table(pose_dimension=1.0, residual_periodicity=0.5))
    assert result.reasons == [Reason.DEPENDENT_COORDINATES, Reason.WEAK_MODE]
    assert "only 1.0 dimensions, so the 2" in result.notes[0]
    assert "faint coordinate" in result.notes[1]


def test_lower_bound_omits_coordinates_that_may_be_tracking_errors():
    models = [build_model(1, 0.05), build_model(2, 0.001)]
    assert decide_verdict(build_table(models)).dimension == 4
    assert decide_verdict(build_table(models, has_recurring_outliers=True)).dimension == 2


def test_decide_verdict_uses_configured_limit():
    config = VerdictConfig(max_appearance_change=0.1)
    assert decide_verdict(build_table(appearance_change=0.05), config).verdict == "determined"


@pytest.mark.parametrize("seed", range(20))
def test_result_does_not_depend_on_order_of_models(seed):
    rng = np.random.default_rng(seed)
    models = [
        build_model(int(n), 10 ** rng.uniform(-4, 0), state=10 ** rng.uniform(-3, 0, n), history=1)
        for n in rng.integers(1, 6, 8)
    ]
    assert decide_verdict(build_table(models)) == decide_verdict(build_table(models[::-1]))
