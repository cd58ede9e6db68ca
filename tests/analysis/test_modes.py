"""Frequencies, decay rates and their intervals, against closed forms."""

import numpy as np
from helpers import build_timeline, simulate_states
from identification.synthetic_data import add_noise, identify_oscillator

from statevar.analysis.config import AnalysisConfig
from statevar.analysis.modes import find_modes
from statevar.numerics.timeline import Timeline
from statevar.simulation.oscillators import Chain


def fit_modes(q, timeline, lag):
    return find_modes(identify_oscillator(q, timeline, lag), timeline, AnalysisConfig())


def test_find_modes_matches_damped_chain_at_irregular_times():
    states, regular = simulate_states(Chain(3, friction=0.4), 20, 150)
    is_retained = np.random.default_rng(0).random(len(states)) > 0.2
    timeline = Timeline(**{name: values[is_retained] for name, values in vars(regular).items()})
    q = states[is_retained, :3] @ np.random.default_rng(1).normal(size=(3, 3))
    modes = fit_modes(add_noise(q / q.std(axis=0), 0.01), timeline, 3)
    omega_squared = 4 * Chain.stiffness * np.sin(np.arange(1, 4) * np.pi / 8) ** 2
    expected = np.sqrt(omega_squared - 0.2**2)
    np.testing.assert_allclose(2 * np.pi * modes.frequencies, expected, rtol=1e-3)
    np.testing.assert_allclose(modes.decay_rates, 0.2, rtol=0.02)


def test_find_modes_intervals_are_calibrated():
    timeline, errors = build_timeline(1, 300, 30), []  # in half-widths of the intervals
    q = 2 * np.exp(-0.1 * timeline.time) * np.cos(5 * timeline.time)
    for seed in range(20):
        modes = fit_modes(add_noise(q[:, None], 0.15, seed), timeline, 4)
        intervals = modes.frequency_intervals[0], modes.decay_intervals[0]
        for (low, high), expected in zip(intervals, (2.5 / np.pi, 0.1), strict=True):
            errors.append(abs(low + high - 2 * expected) / (high - low))
    assert np.mean(np.less(errors, 1)) >= 0.85
    assert np.median(errors) > 0.15  # 0.34 for normally distributed errors


def test_find_modes_gives_observed_frequency_at_single_amplitude():
    timeline = build_timeline(1, 1500)
    q = (np.exp(-0.01 * timeline.time) * np.cos(3 * timeline.time))[:, None]
    dynamics = identify_oscillator(add_noise(q, 0.002), timeline, 12)
    modes = find_modes(dynamics, timeline, AnalysisConfig())
    actual = [*modes.frequencies, *modes.decay_rates]
    np.testing.assert_allclose(actual, [1.5 / np.pi, 0.01], atol=1e-4)
    assert dynamics.has_single_amplitude
    assert not dynamics.is_frictionless


def test_find_modes_gives_no_frequency_for_monotonic_motion():
    timeline = build_timeline(1, 1500)
    q = add_noise(-3 * np.exp(-0.1 * timeline.time[:, None]), 0.002)
    assert not len(fit_modes(q, timeline, 12).frequencies)


def test_find_modes_recovers_decay_rate_despite_tracking_errors():
    timeline = build_timeline(1, 900, 30)
    q = 3 * np.exp(-0.06 * timeline.time) * np.cos(4.6 * timeline.time)
    q -= 0.7 * ((q < -0.7) & (timeline.time < 13))  # a temporary error on one side
    modes = fit_modes(add_noise(q[:, None], 0.01), timeline, 4)
    np.testing.assert_allclose(modes.decay_rates, [0.06], atol=0.02)
