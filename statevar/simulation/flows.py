"""Non-Hamiltonian systems: first-order attractors and a driven pendulum."""

import numpy as np

from statevar.simulation.base import OdeSystem
from statevar.simulation.pendulums import compute_direction
from statevar.simulation.rendering import BLUE, RED, Rod


class Attractor(OdeSystem):
    """A first-order system whose clips start on its attractor. Each frame shows the full state."""

    fps = 30
    half_extent = 1.0

    def sample_initial_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample `count` states on the attractor, by discarding a transient of 20 seconds."""
        states = super().sample_initial_states(count, rng)
        return self.integrate_trajectories(states, 20 * self.fps)[..., -1]

    def get_true_variables(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return x, y and, in three dimensions, z."""
        return dict(zip("xyz", state, strict=False))


class Lorenz(Attractor):
    """The Lorenz system with sigma = 10, rho = 28 and beta = 8/3."""

    initial_bounds = (15.0, 15.0, 30.0)

    def compute_derivative(self, state: np.ndarray) -> np.ndarray:
        """Evaluate the Lorenz equations at half speed."""
        x, y, z = state
        return np.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]) / 2

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return one disc for (x, y) and one for z."""
        xy, z = state[0] / 38 - 0.3 + 1j * state[1] / 34, 0.7 + 1j * (state[2] - 25) / 29
        return [Rod(xy, xy, 0.2, RED), Rod(z, z, 0.2, BLUE)]


class Rossler(Attractor):
    """The Rössler system with a = b = 0.2 and c = 5.7."""

    initial_bounds = (4.0, 4.0, 0.1)

    def compute_derivative(self, state: np.ndarray) -> np.ndarray:
        """Evaluate the Rössler equations at four times their speed."""
        x, y, z = state
        return 4 * np.stack([-y - z, x + 0.2 * y, 0.2 + z * (x - 5.7)])

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return one vertical bar for each variable."""
        heights = (state[0] - 1) / 13, (state[1] + 1.5) / 12, state[2] / 15 - 0.8
        return [
            Rod(np.array(x - 1j), x + 1j * height, 0.2, BLUE)
            for x, height in zip((-0.6, 0, 0.6), heights, strict=True)
        ]


class VanDerPol(Attractor):
    """The limit cycle of the Van der Pol oscillator with mu = 1.5."""

    initial_bounds = (2.0, 2.0)

    def compute_derivative(self, state: np.ndarray) -> np.ndarray:
        """Evaluate the Van der Pol equations at five times their speed."""
        x, y = state
        return 5 * np.stack([y, 1.5 * (1 - x**2) * y - x])

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return a disc in the phase plane."""
        center = state[0] / 3 + 1j * state[1] / 4
        return [Rod(center, center, 0.22, RED)]


class DrivenPendulum(OdeSystem):
    """A damped rod under a periodic torque. The state is (theta, dtheta, drive phase)."""

    fps = 30
    half_extent = 0.56
    initial_bounds = (1.0, 3.0, np.pi)

    def compute_derivative(self, state: np.ndarray) -> np.ndarray:
        """Evaluate the equation of motion, with a drive frequency of 3.3 rad/s."""
        theta, w, phase = state
        return np.stack([w, 4 * np.cos(phase) - 25 * np.sin(theta) - 0.4 * w, 0 * phase + 3.3])

    def get_true_variables(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return theta, dtheta and the drive phase, theta_drive."""
        return dict(zip(("theta", "dtheta", "theta_drive"), state, strict=True))

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the rod. The drive phase is a hidden variable."""
        return [Rod(np.array(0), 0.5 * compute_direction(state[0]), 0.05, BLUE)]
