"""The stages from latents to forecasts, on systems whose physics is known."""

import numpy as np
import pytest
from helpers import build_timeline, has_note, simulate_states

from statevar.analysis.energy import compute_energy
from statevar.analysis.forecast import Forecaster
from statevar.analysis.scoring import compute_angle_error
from statevar.simulation.pendulums import DOUBLE_PENDULUM
from statevar.variants import Variant


def test_inspect_recovers_angles_energy_modes_and_chaos_of_double_pendulum(analyze_latents):
    states, timeline = simulate_states(DOUBLE_PENDULUM, 150, 100)
    upper, lower = np.exp(1j * states.T[:2])
    keypoints = np.column_stack([upper, upper + lower / 2, upper + lower])
    analysis = analyze_latents(keypoints.view(float), timeline, Variant.HPI_VAE)
    variables, physics = analysis.variables, analysis.physics
    assert (analysis.result.dimension, analysis.result.verdict) == (4, "determined")
    assert analysis.coordinate_kinds == {"q1": "angle", "q2": "angle"}
    hamiltonian = analysis.get_energy_function()
    q = np.column_stack([variables["q1"], variables["q2"]])
    p = hamiltonian.momentum(q, np.column_stack([variables["dq1"], variables["dq2"]]))
    np.testing.assert_allclose(hamiltonian(q, p=p), variables["energy"], atol=1e-6)
    for angle, expected in zip(q.T, states.T, strict=False):
        phasors = np.exp(1j * (angle - np.outer([1, -1], expected)))  # no offset is fitted
        assert np.abs(np.angle(phasors, deg=True)).mean(axis=1).min() < 0.2
    assert np.corrcoef(variables["energy"], DOUBLE_PENDULUM.compute_energy(states.T))[0, 1] > 0.9995
    np.testing.assert_allclose(2 * np.pi * analysis.modes.frequencies, [6.417, 14.161], rtol=1e-3)
    np.testing.assert_allclose(analysis.modes.decay_rates, 0, atol=0.003)
    assert physics.dynamics.is_frictionless
    assert analysis.modes.is_stable.tolist() == [True, False, False, False]
    assert physics.lyapunov.is_chaotic
    assert has_note(analysis, "No short equation")

    forecaster = Forecaster(physics.dynamics, physics.states, timeline)
    starts = forecaster.select_backtest_starts()
    final_states = forecaster.predict_states(starts, np.arange(31)[None] / 60)[:, -1]
    assert compute_angle_error(final_states[:, 1], states[starts + 30, 1]) < 3
    long_forecast = forecaster.predict_states(starts[:1], np.arange(3601)[None] / 60)[0]
    energy = compute_energy(physics.dynamics, long_forecast, analysis.get_transform())
    assert np.ptp(energy) < 5e-3 * variables["energy"].std()


def test_inspect_gives_limit_cycle_a_forecast_but_no_energy(analyze_latents):
    timeline = build_timeline(1, 1500)
    phase = 5 * timeline.time + 0.3 * np.sin(5 * timeline.time)
    keypoints = np.exp(1j * phase)[:, None].view(float)
    analysis = analyze_latents(keypoints, timeline, Variant.HPI_VAE, epochs=15)
    assert np.isnan(analysis.variables["energy"]).all()
    assert has_note(analysis, "No energy")
    forecaster = Forecaster(analysis.physics.dynamics, analysis.physics.states, timeline)
    forecast = forecaster.predict_states(np.array([600]), np.arange(300)[None] / 60)[0]
    assert compute_angle_error(forecast[:, 0], analysis.physics.states[600:900, 0]) < 3
    assert abs(forecast[:, 1].mean()) == pytest.approx(5, rel=0.02)
