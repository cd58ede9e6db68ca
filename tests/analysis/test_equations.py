"""Sparse regression, on systems whose equations are known."""

import numpy as np
import pytest
from helpers import simulate_states
from identification.synthetic_data import ONE_LINEAR, add_noise

from statevar.analysis.equations import find_equations
from statevar.simulation.oscillators import Chain
from statevar.simulation.pendulums import SinglePendulum


def test_find_equations_recovers_pendulum():
    states, timeline = simulate_states(SinglePendulum(), 40, 100)
    equations = find_equations(add_noise(states[:, :1], 0.003), np.array([True]), timeline, 4, 2)
    assert equations.terms == {"ddq1": {"sin(q1)": pytest.approx(-29.43, rel=0.002)}}


@pytest.mark.parametrize(("fps", "lag"), [(15, 2), (30, 3), (480, 50)])
def test_find_equations_recovers_damped_spring_at_any_frame_rate(fps, lag):
    spring = Chain(1, friction=0.5)
    spring.fps = fps
    states, timeline = simulate_states(spring, 10, 4 * fps)
    equations = find_equations(add_noise(100 * states[:, :1], 0.1), ONE_LINEAR, timeline, lag, 2)
    expected = {"q1": pytest.approx(-44, rel=0.005), "dq1": pytest.approx(-0.5, rel=0.05)}
    assert equations.terms == {"ddq1": expected}
    assert equations.format_lines()[0].startswith("ddq1 = -4")
