"""The paper's four mechanical systems.

The paper's double pendulum and swing stick are real recordings, by Chen et al. Here all four
systems are simulated. Angles are absolute, counterclockwise, and zero when hanging down. Initial
angles are uniform on the circle. In the equations, q is an angle and w its angular velocity.
"""

from dataclasses import dataclass

import numpy as np

from statevar.simulation.base import MechanicalSystem
from statevar.simulation.rendering import BLUE, GRAY, RED, Color, Rod

GRAVITY = 9.81
_ORIGIN = np.zeros((), dtype=complex)


def compute_direction(angle: np.ndarray) -> np.ndarray:
    """Return the complex unit vector at `angle` radians, counterclockwise from straight down."""
    return -1j * np.exp(1j * angle)


class SinglePendulum(MechanicalSystem):
    """A uniform rod of 1 kg, pivoted at its end."""

    coordinates = ("theta",)
    initial_bounds = (np.pi, 10.0)
    half_extent = 0.56
    length = 0.5

    def compute_accelerations(self, state: np.ndarray) -> list[np.ndarray]:
        """Return the angular acceleration, -3 g sin(theta) / (2 length)."""
        return [-1.5 * GRAVITY / self.length * np.sin(state[0])]

    def compute_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the energy in joules."""
        return (self.length * state[1]) ** 2 / 6 - GRAVITY * self.length / 2 * np.cos(state[0])

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the rod."""
        return [Rod(_ORIGIN, self.length * compute_direction(state[0]), 0.05, BLUE)]

    def compute_overlays(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return cos(2 theta), as in the paper's Figure 3."""
        return {"cos 2θ": np.cos(2 * state[0])}


@dataclass(frozen=True)
class Link:
    """A thin uniform rod that extends `length` beyond its pivot, and `overhang` the other way."""

    mass: float
    length: float
    overhang: float = 0.0
    width: float = 0.038

    @property
    def first_moment(self) -> float:
        """The mass times the distance from the pivot to the center of mass, in kg m."""
        return self.mass * (self.length - self.overhang) / 2

    @property
    def inertia(self) -> float:
        """The moment of inertia about the pivot, in kg m^2."""
        return self.mass * (self.length**2 - self.length * self.overhang + self.overhang**2) / 3

    def build_rod(self, pivot: np.ndarray, angle: np.ndarray, color: Color) -> Rod:
        """Return this link as a rod at the complex position `pivot` and at `angle` radians."""
        axis = compute_direction(angle)
        return Rod(pivot - self.overhang * axis, pivot + self.length * axis, self.width, color)


class TwoLinkPendulum(MechanicalSystem):
    """A `lower` link pivoted at the tip of an `upper` link.

    `friction` is the viscous damping at the two joints, in N m s. `has_stand` only affects the
    rendering.
    """

    coordinates = ("theta1", "theta2")
    initial_bounds = (np.pi, np.pi, 6.0, 10.0)

    def __init__(
        self, upper: Link, lower: Link, friction: tuple[float, float], *, has_stand: bool = False
    ) -> None:
        self.upper, self.lower, self.friction, self.has_stand = upper, lower, friction, has_stand
        self.half_extent = 1.04 * (upper.length + lower.length + lower.width / 2)
        self.inertias = upper.inertia + lower.mass * upper.length**2, lower.inertia
        self.coupling = upper.length * lower.first_moment
        first_moments = upper.first_moment + lower.mass * upper.length, lower.first_moment
        self.gravity_torques = [GRAVITY * moment for moment in first_moments]  # when horizontal

    def compute_accelerations(self, state: np.ndarray) -> list[np.ndarray]:
        """Solve M ddq = (f1, f2), with the mass matrix M = [[a, c], [c, b]]."""
        q1, q2, w1, w2 = state
        (a, b), (g1, g2) = self.inertias, self.gravity_torques
        c, s = self.coupling * np.cos(q1 - q2), self.coupling * np.sin(q1 - q2)
        joint_torque = self.friction[1] * (w2 - w1)
        f1 = -s * w2**2 - g1 * np.sin(q1) - self.friction[0] * w1 + joint_torque
        f2 = s * w1**2 - g2 * np.sin(q2) - joint_torque
        determinant = a * b - c**2
        return [(b * f1 - c * f2) / determinant, (a * f2 - c * f1) / determinant]

    def compute_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the energy in joules."""
        q1, q2, w1, w2 = state
        (a, b), (g1, g2) = self.inertias, self.gravity_torques
        kinetic = (a * w1**2 + b * w2**2) / 2 + self.coupling * np.cos(q1 - q2) * w1 * w2
        return kinetic - g1 * np.cos(q1) - g2 * np.cos(q2)

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the stand, if any, and the two links."""
        upper = self.upper.build_rod(_ORIGIN, state[0], BLUE)
        links = [upper, self.lower.build_rod(upper.end, state[1], RED)]
        base = np.full(state[0].shape, -2j * self.half_extent)
        return [Rod(_ORIGIN, base, 0.03, GRAY), *links] if self.has_stand else links

    def compute_overlays(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return the horizontal position of each link's tip, as in the paper's Figure 4."""
        upper, lower = self.build_rods(state)[-2:]
        return {"x1": upper.end.real, "x2": lower.end.real}


_LOWER_LINK = Link(mass=0.110, length=0.179)
DOUBLE_PENDULUM = TwoLinkPendulum(Link(mass=0.262, length=0.205), _LOWER_LINK, friction=(0.0, 0.0))
SWING_STICK = TwoLinkPendulum(
    Link(mass=0.20, length=0.20, overhang=0.13, width=0.028),
    Link(mass=0.08, length=0.14, overhang=0.06, width=0.028),
    friction=(1e-4, 1e-5),
    has_stand=True,
)


class ElasticPendulum(MechanicalSystem):
    """A massless spring, with extension z, that carries the double pendulum's lower link."""

    coordinates = ("theta1", "theta2", "stretch")
    initial_bounds = (np.pi, np.pi, 0.04, 6.0, 10.0, 0.0)
    half_extent = 0.55
    rest_length = 0.205
    stiffness = 40.0
    max_compression = 0.08
    link = _LOWER_LINK

    def compute_accelerations(self, state: np.ndarray) -> list[np.ndarray]:
        """Evaluate Newton's equations, which are explicit: only the tension acts at the joint."""
        q1, q2, z, w1, w2, dz = state
        link, length, tension = self.link, self.rest_length + z, self.stiffness * z
        r = link.first_moment / link.mass  # from the joint to the center of mass
        a2 = -tension * r * np.sin(q2 - q1) / (link.inertia - link.mass * r**2)
        u1, u2 = compute_direction(q1), compute_direction(q2)
        # The joint's acceleration: the real part is along the spring, the imaginary across it.
        joint = (-1j * GRAVITY - tension / link.mass * u1 - r * (1j * a2 - w2**2) * u2) / u1
        return [(joint.imag - 2 * dz * w1) / length, a2, joint.real + length * w1**2]

    def compute_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the energy in joules."""
        q1, q2, z, w1, w2, dz = state
        link, length = self.link, self.rest_length + z
        joint_velocity = (dz + 1j * length * w1) * compute_direction(q1)
        axis_velocity = 1j * w2 * compute_direction(q2)
        kinetic = link.mass * np.abs(joint_velocity) ** 2 / 2 + link.inertia * w2**2 / 2
        kinetic = kinetic + link.first_moment * (joint_velocity * axis_velocity.conj()).real
        vertical_moment = link.mass * length * np.cos(q1) + link.first_moment * np.cos(q2)
        return kinetic - GRAVITY * vertical_moment + self.stiffness * z**2 / 2

    def get_equilibrium(self) -> np.ndarray:
        """Return the state in which the spring's tension equals the link's weight."""
        return np.array([0, 0, self.link.mass * GRAVITY / self.stiffness, 0, 0, 0])

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the spring and the link."""
        joint = (self.rest_length + state[2]) * compute_direction(state[0])
        spring = Rod(_ORIGIN, joint, self.link.width, BLUE)
        return [spring, self.link.build_rod(joint, state[1], RED)]

    def compute_acceptance_mask(self, trajectories: np.ndarray) -> np.ndarray:
        """Reject trajectories that leave the frame or exceed `max_compression`."""
        rod = self.build_rods(trajectories)[1]
        extent = np.abs([rod.start.real, rod.start.imag, rod.end.real, rod.end.imag]).max(axis=0)
        is_in_frame = extent + rod.width / 2 < self.half_extent
        return (is_in_frame & (trajectories[2] > -self.max_compression)).all(axis=-1)

    def compute_overlays(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return both tips' horizontal positions and the spring length (the paper's Figure 5)."""
        spring, rod = self.build_rods(state)
        return {"x1": spring.end.real, "x2": rod.end.real, "z": self.rest_length + state[2]}
