"""The result of a simulation, and the base classes of ODE systems that are rendered as rods."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from statevar.inputs.frames import Frames, FrameStore
from statevar.numerics.runge_kutta import step_rk4
from statevar.simulation.rendering import Rod, render_rods

logger = logging.getLogger(__name__)

type VectorField = Callable[[np.ndarray], np.ndarray]  # states to their time derivatives


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The rendered frames of a simulated system, and their ground truth."""

    frames: Frames  # all clips, concatenated
    interval: float  # seconds between frames
    truth: dict[str, np.ndarray]  # each (clip_count, frame_count)
    angles: list[str]  # the keys of `truth` that are angles
    overlays: dict[str, np.ndarray]  # the reference curves of the paper's Figures 3 to 5


def integrate_frames(
    field: VectorField, state: np.ndarray, frame_count: int, interval: float, substeps: int = 12
) -> np.ndarray:
    """Integrate the vector `field` from `state` (variable_count, ...) for `frame_count` frames.

    Frames are `interval` seconds and `substeps` RK4 steps apart. Returns
    (variable_count, ..., frame_count), whose first frame is `state`.
    """
    states = [state]
    for _ in range(frame_count - 1):
        states.append(step_rk4(field, states[-1], interval, substeps))
    return np.stack(states, axis=-1)


class OdeSystem(ABC):
    """A system of ODEs that is rendered as rods, in SI units.

    A state is (variable_count, ...). Trajectories are (variable_count, clip_count, frame_count).
    """

    initial_bounds: tuple[float, ...]  # each variable starts uniformly in [-bound, bound]
    half_extent: float  # half the side of the rendered square, in metres
    fps = 60

    @abstractmethod
    def compute_derivative(self, state: np.ndarray) -> np.ndarray:
        """Return the time derivative of `state`, with the same shape."""

    @abstractmethod
    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the rods that show `state`, from back to front."""

    @abstractmethod
    def get_true_variables(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return the variables of `state` by name. Names that start with "theta" are angles."""

    def compute_overlays(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return the reference curves of the paper's figure of this system, if there is one."""
        return {}

    def compute_acceptance_mask(self, trajectories: np.ndarray) -> np.ndarray:
        """Return which `trajectories` rejection sampling accepts, as bool (clip_count,)."""
        return np.ones(trajectories.shape[1], dtype=bool)

    def integrate_trajectories(self, initial_states: np.ndarray, frame_count: int) -> np.ndarray:
        """Integrate `initial_states` for `frame_count` frames, along a new last axis."""
        return integrate_frames(self.compute_derivative, initial_states, frame_count, 1 / self.fps)

    def sample_initial_states(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample (variable_count, count) states uniformly within `initial_bounds`."""
        bounds = np.array(self.initial_bounds)[:, None]
        return bounds * rng.uniform(-1, 1, (len(bounds), count))

    def sample_trajectories(
        self, clip_count: int, frame_count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Sample (variable_count, clip_count, frame_count) trajectories by rejection sampling."""
        accepted = np.empty((len(self.initial_bounds), 0, frame_count))
        while accepted.shape[1] < clip_count:
            initial_states = self.sample_initial_states(max(clip_count, 64), rng)
            candidates = self.integrate_trajectories(initial_states, frame_count)
            mask = self.compute_acceptance_mask(candidates)
            logger.debug("Accepted %d of %d trajectories", mask.sum(), len(mask))
            accepted = np.concatenate([accepted, candidates[:, mask]], axis=1)
        return accepted[:, :clip_count]

    def simulate_clips(
        self, clips: int, frames: int, size: int, rng: np.random.Generator, store: FrameStore
    ) -> Simulation:
        """Sample trajectories and render them. The parameters are those of `simulate_system`."""
        trajectories = self.sample_trajectories(clips, frames, rng)
        truth = self.get_true_variables(trajectories)
        return Simulation(
            frames=store(render_rods(self.build_rods(trajectories), self.half_extent, size)),
            interval=1 / self.fps,
            truth=truth,
            angles=[name for name in truth if name.startswith("theta")],
            overlays=self.compute_overlays(trajectories),
        )


class MechanicalSystem(OdeSystem):
    """A second-order system. A state is the coordinates followed by their velocities."""

    coordinates: tuple[str, ...]

    @abstractmethod
    def compute_accelerations(self, state: np.ndarray) -> list[np.ndarray]:
        """Return the acceleration of each coordinate at `state`."""

    @abstractmethod
    def compute_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the kinetic plus potential energy of `state`, without its first axis."""

    def get_equilibrium(self) -> np.ndarray:
        """Return the stable equilibrium state, (variable_count,)."""
        return np.zeros(2 * len(self.coordinates))

    def compute_derivative(self, state: np.ndarray) -> np.ndarray:
        """Stack the velocities and the accelerations."""
        return np.stack([*state[len(self.coordinates) :], *self.compute_accelerations(state)])

    def get_true_variables(self, state: np.ndarray) -> dict[str, np.ndarray]:
        """Return the coordinates, their velocities (prefixed with "d") and the energy."""
        names = [*self.coordinates, *(f"d{name}" for name in self.coordinates)]
        return {**dict(zip(names, state, strict=True)), "energy": self.compute_energy(state)}
