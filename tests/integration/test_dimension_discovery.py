"""The stages after `train-outer`, on synthetic latents whose state dimension is known."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import build_timeline, has_note, simulate_states
from scipy.ndimage import gaussian_filter1d

from statevar.report.summary import describe_estimate
from statevar.simulation.flows import DrivenPendulum, Lorenz, VanDerPol
from statevar.simulation.oscillators import CartPendulum
from statevar.training.config import InnerConfig
from statevar.variants import Variant


def get_outcome(analysis):
    return analysis.result.dimension, analysis.result.verdict


def test_cart_pendulum_has_one_angle_and_one_linear_coordinate(analyze_latents):
    state, timeline = simulate_states(CartPendulum(), 60, 120)
    keypoints = np.column_stack([state[:, 0], state[:, 0] + 0.3 * np.exp(1j * state[:, 1])])
    analysis = analyze_latents(keypoints.view(float), timeline)
    assert get_outcome(analysis) == (4, "determined")
    assert sorted(analysis.coordinate_kinds.values()) == ["angle", "linear"]


def generate_sines(timeline, frequencies):
    """Return (frames, frequencies) sinusoids whose amplitude and phase differ between clips."""
    rng = np.random.default_rng(0)
    cos, sin = rng.normal(size=(2, timeline.clip[-1] + 1, len(frequencies)))[:, timeline.clip]
    phase = np.outer(timeline.time, frequencies)
    return cos * np.cos(phase) + sin * np.sin(phase)


def test_selection_rejects_drift_and_keeps_smaller_oscillation(analyze_latents):
    timeline = build_timeline(80, 100)
    columns = generate_sines(timeline, [5, 13, 0.05]) * [1, 0.12, 0.15]
    assert get_outcome(analyze_latents(columns, timeline)) == (4, "determined")


def generate_damped_sine(timeline, frequency, decay=0.05):
    return np.exp(-decay * timeline.time) * np.cos(frequency * timeline.time)


def test_preprocessing_removes_and_reports_large_drift(analyze_latents):
    timeline = build_timeline(1, 1500)
    drift = np.tanh(timeline.time / 5 - 2)
    columns = np.column_stack([generate_damped_sine(timeline, 7), drift])
    analysis = analyze_latents(columns, timeline)
    assert get_outcome(analysis) == (2, "determined")
    assert has_note(analysis, "drift")
    assert not has_note(analysis, "closed orbit")


@pytest.mark.parametrize(
    ("period_ratio", "expected"), [(7, (4, "determined")), (9, (2, "lower-bound"))]
)
def test_preprocessing_keeps_slow_oscillation_in_single_clip(
    analyze_latents, period_ratio, expected
):
    timeline = build_timeline(1, 2400)
    columns = np.column_stack(
        [
            generate_damped_sine(timeline, 11),
            0.4 * generate_damped_sine(timeline, 10.3 / period_ratio),
        ]
    )
    assert get_outcome(analyze_latents(columns, timeline)) in (expected, (4, "determined"))


def test_oscillation_removed_as_drift_gives_lower_bound(analyze_latents):
    timeline = build_timeline(1, 900)
    columns = np.column_stack([generate_damped_sine(timeline, rate) for rate in (25, 1)])
    analysis = analyze_latents(columns * [1, 0.25], timeline)
    assert get_outcome(analysis) == (2, "lower-bound")
    assert analysis.result.reasons == ["slow-oscillation"]


def test_selection_rejects_slow_modulation_by_lighting(analyze_latents):
    timeline = build_timeline(1, 1500)
    oscillation = generate_damped_sine(timeline, 9)
    columns = np.column_stack([oscillation, 0.15 * oscillation * np.sin(timeline.time / 4)])
    assert get_outcome(analyze_latents(columns, timeline)) == (2, "determined")


def test_selection_rejects_jitter(analyze_latents):
    timeline = build_timeline(1, 1500)
    jitter = 0.1 * np.random.default_rng(1).normal(size=1500)
    filtered_jitter = gaussian_filter1d(jitter, 0.6)
    columns = np.column_stack([generate_damped_sine(timeline, 7), filtered_jitter / 2])
    assert get_outcome(analyze_latents(columns, timeline)) == (2, "determined")


def test_selection_keeps_weak_mode_with_distinct_frequency(analyze_latents):
    timeline = build_timeline(1, 2000)
    columns = np.column_stack(
        [generate_damped_sine(timeline, 5), 0.015 * generate_damped_sine(timeline, 18.3)]
    )
    analysis = analyze_latents(columns, timeline)
    assert get_outcome(analysis) == (4, "determined")
    learned = np.column_stack([analysis.variables["q1"], analysis.variables["q2"]])
    fitted = learned @ np.linalg.lstsq(learned, columns[:, 1])[0]
    assert np.corrcoef(fitted, columns[:, 1])[0, 1] > 0.95


def test_selection_widens_model_when_ten_latents_are_active(analyze_latents):
    timeline = build_timeline(60, 100)
    analysis = analyze_latents(
        generate_sines(timeline, [4, 5, 6.3, 7.4, 9, 11]), timeline, epochs=6
    )
    assert get_outcome(analysis) == (12, "determined")
    assert set(analysis.coordinate_kinds.values()) == {"linear"}


def test_verdict_is_lower_bound_beyond_wide_model_capacity(analyze_latents):
    timeline = build_timeline(100, 80)
    analysis = analyze_latents(generate_sines(timeline, np.linspace(5, 11, 13)), timeline, epochs=2)
    assert get_outcome(analysis) in [(18, "lower-bound"), (20, "lower-bound")]


def test_verdict_is_lower_bound_with_hidden_variable(analyze_latents):
    timeline = build_timeline(60, 100)
    observed = generate_sines(timeline, [5, 13]).sum(axis=1, keepdims=True)
    analysis = analyze_latents(observed, timeline, epochs=5)
    assert get_outcome(analysis) == (2, "lower-bound")
    assert has_note(analysis, "out of view")


def test_verdict_is_lower_bound_with_external_forcing(analyze_latents):
    state, timeline = simulate_states(DrivenPendulum(), 30, 120)
    assert get_outcome(analyze_latents(state[:, :1], timeline, epochs=10)) == (2, "lower-bound")


def test_chaotic_flow_has_dimension_three_and_no_exponent_from_regular_ode_model(
    analyze_latents, monkeypatch
):
    monkeypatch.setattr("statevar.analysis.lyapunov.is_chaotic", lambda *_: False)
    analysis = analyze_latents(*simulate_states(Lorenz(), 30, 150), Variant.HPI_VAE, epochs=10)
    assert get_outcome(analysis) == (3, "determined")
    assert list(analysis.variables) == ["q1", "q2", "q3"]
    assert analysis.score_table.selected.position_count == 3  # that the KL term left active
    assert "below 3" in describe_estimate(analysis)  # the attractor's dimension is 2.06
    assert not has_note(analysis, "estimator")
    assert analysis.physics.dynamics.has_encoder
    assert analysis.physics.lyapunov is None
    assert has_note(analysis, "the filmed paths mix")


def test_slide_is_not_removed_as_drift(analyze_latents):
    timeline = build_timeline(1, 300)
    position = (timeline.time / 5) ** 2
    tracking_errors = 0.002 * np.exp(150j * position)[:, None].view(float)
    analysis = analyze_latents(np.column_stack([position, tracking_errors]), timeline, epochs=5)
    assert analysis.result.reasons == ["too-few-frames"]
    assert not has_note(analysis, "drift")


def test_planar_flow_has_dimension_two(analyze_latents):
    initial_states = np.random.default_rng(0).uniform(-2.5, 2.5, (2, 80))
    state = VanDerPol().integrate_trajectories(initial_states, 40).reshape(2, -1).T
    analysis = analyze_latents(state, build_timeline(80, 40, 30), epochs=15)
    assert get_outcome(analysis) == (2, "determined")
    assert list(analysis.variables) == ["q1", "q2"]
    assert not has_note(analysis, "closed orbit")


@pytest.mark.parametrize(
    "orbit",
    [
        lambda phase: [np.cos(phase), np.sin(phase)],
        lambda phase: [np.cos(phase)],
        lambda phase: [np.sin(phase), np.sin(2 * phase + 0.4)],
    ],
    ids=["rotation", "oscillation", "figure-eight"],
)
def test_closed_orbit_has_dimension_two(analyze_latents, orbit):
    timeline = build_timeline(1, 1500)
    analysis = analyze_latents(np.column_stack(orbit(5 * timeline.time)), timeline, epochs=25)
    assert get_outcome(analysis) == (2, "determined")
    assert has_note(analysis, "one closed orbit")


@pytest.mark.parametrize(
    ("motion", "cause"),
    [
        (lambda frame: np.random.default_rng(0).permutation(np.cos(frame / 9)), "out of order"),
        (lambda frame: np.cos(2.1 * frame), "The motion is too fast"),
        (lambda frame: np.cos(frame / 70), "Too few"),
    ],
)
def test_undetermined_verdict_names_the_cause(analyze_latents, motion, cause):
    analysis = analyze_latents(motion(np.arange(600))[:, None], build_timeline(1, 600), epochs=8)
    assert get_outcome(analysis) == (None, "undetermined")
    assert has_note(analysis, cause)
    assert not analysis.variables


def test_verdict_is_lower_bound_with_dependent_coordinates(analyze_latents):
    config = replace(InnerConfig(), max_angle_count=0)  # as if the angle were missed
    timeline, rng = build_timeline(60, 100), np.random.default_rng(0)
    initial_angle, speed = rng.uniform(-np.pi, np.pi, (2, 60, 1))[:, timeline.clip]
    orbit = np.exp(1j * (initial_angle + 6 * speed * timeline.time[:, None]))
    analysis = analyze_latents(orbit.view(float), timeline, epochs=5, inner_config=config)
    assert len(analysis.coordinate_kinds) == 2
    assert get_outcome(analysis) == (2, "lower-bound")
