"""Mass-spring systems: chains of coupled oscillators, and a pendulum on a cart."""

import numpy as np

from statevar.simulation.base import MechanicalSystem
from statevar.simulation.pendulums import GRAVITY, compute_direction
from statevar.simulation.rendering import BLUE, GRAY, GREEN, RED, Rod


class Chain(MechanicalSystem):
    """`n` identical masses that slide in a row between two walls, joined by identical springs.

    `friction` is the viscous damping coefficient per unit mass, in 1/s.
    """

    fps = 30
    half_extent = 1.0
    stiffness = 22.0  # per unit mass, in 1/s^2

    def __init__(self, n: int, *, friction: float = 0.0) -> None:
        self.n, self.friction = n, friction
        self.coordinates = tuple(f"x{i + 1}" for i in range(n))
        self.spacing = 2 * self.half_extent / (n + 1)
        self.initial_bounds = (0.25 * self.spacing,) * n + (1.2 * self.spacing,) * n

    def _compute_extensions(self, state: np.ndarray) -> np.ndarray:
        return np.diff(state[: self.n], axis=0, prepend=0, append=0)  # (n + 1 springs, ...)

    def compute_accelerations(self, state: np.ndarray) -> list[np.ndarray]:
        """Return the spring force minus the damping force on each mass."""
        spring_forces = self.stiffness * np.diff(self._compute_extensions(state), axis=0)
        return list(spring_forces - self.friction * state[self.n :])

    def compute_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the energy per unit mass."""
        potential = self.stiffness * np.square(self._compute_extensions(state)).sum(axis=0)
        return (np.square(state[self.n :]).sum(axis=0) + potential) / 2

    def compute_acceptance_mask(self, trajectories: np.ndarray) -> np.ndarray:
        """Reject trajectories in which masses collide."""
        return self._compute_extensions(trajectories).min(axis=(0, 2)) > -0.7 * self.spacing

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the rail and the masses, which all have one color."""
        centers = [(i + 1) * self.spacing - self.half_extent + state[i] for i in range(self.n)]
        width = min(0.25, 0.3 * self.spacing)
        rail = Rod(np.array(-self.half_extent), np.array(self.half_extent), 0.02, GRAY)
        return [rail, *(Rod(x - 0.08j, x + 0.08j, width, BLUE) for x in centers)]


class VerticalChain(Chain):
    """The equations of `Chain`, rendered as bobs that move vertically.

    Only the first `visible_count` masses are rendered (default: all).
    """

    def __init__(self, n: int, *, friction: float = 0.0, visible_count: int | None = None) -> None:
        super().__init__(n, friction=friction)
        self.visible_count = visible_count or n
        self.initial_bounds = (0.4,) * n + (2.0,) * n

    def compute_acceptance_mask(self, trajectories: np.ndarray) -> np.ndarray:
        """Reject trajectories in which a bob leaves the frame."""
        return (np.abs(trajectories[: self.n]) < 0.85).all(axis=(0, 2))

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return a string and a bob for each visible mass."""
        rods = []
        for i, height in enumerate(state[: self.visible_count]):
            anchor = np.array((2 * i + 1) / self.visible_count - 1 + 1j)
            bob = anchor.real + 1j * height
            rods += [Rod(anchor, bob, 0.02, GRAY), Rod(bob, bob, 0.2, (RED, BLUE, GREEN)[i % 3])]
        return rods


class CartPendulum(MechanicalSystem):
    """A cart of 1 kg on a spring, which carries a bob on a massless arm."""

    coordinates = ("x", "theta")
    initial_bounds = (0.15, np.pi, 0.5, 9.0)
    half_extent = 0.7
    stiffness, bob_mass, length = 20.0, 0.3, 0.3

    def compute_accelerations(self, state: np.ndarray) -> list[np.ndarray]:
        """Return the cart's acceleration and the arm's angular acceleration."""
        x, theta, _, w = state
        cos, sin = np.cos(theta), np.sin(theta)
        force = self.bob_mass * sin * (self.length * w**2 + GRAVITY * cos) - self.stiffness * x
        ddx = force / (1 + self.bob_mass * sin**2)
        return [ddx, -(ddx * cos + GRAVITY * sin) / self.length]

    def compute_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the energy in joules."""
        x, q, v, w = state
        bob_speed = np.abs(v + 1j * self.length * w * compute_direction(q))
        potential = self.stiffness * x**2 / 2 - self.bob_mass * GRAVITY * self.length * np.cos(q)
        return (v**2 + self.bob_mass * bob_speed**2) / 2 + potential

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the cart and the arm."""
        x, tip = state[0], state[0] + self.length * compute_direction(state[1])
        return [Rod(x - 0.06, x + 0.06, 0.1, BLUE), Rod(x, tip, 0.05, RED)]
