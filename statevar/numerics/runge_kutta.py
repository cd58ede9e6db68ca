"""Fixed-step integration of ordinary differential equations, for arrays and tensors."""

from collections.abc import Callable
from typing import Any


def step_rk4[State: Any](
    vector_field: Callable[[State], State], state: State, interval: Any, substep_count: int
) -> State:
    """Advance `state` by the time `interval`, in `substep_count` classical Runge-Kutta steps.

    `vector_field` maps a state to its time derivative, and `interval` broadcasts against `state`.
    The step is fixed so that many trajectories advance as one batch. An adaptive solver would
    limit all of them to the smallest step that any requires.
    """
    h = interval / substep_count
    half, sixth = h / 2, h / 6
    for _ in range(substep_count):
        k1 = vector_field(state)
        k2 = vector_field(state + half * k1)
        k3 = vector_field(state + half * k2)
        k4 = vector_field(state + h * k3)
        state = state + sixth * (k1 + k4 + 2 * (k2 + k3))
    return state
