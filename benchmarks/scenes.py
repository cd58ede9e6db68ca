"""The synthetic video benchmarks: a scene and an expected result for each case name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from camera import Scene
from scipy.io import loadmat

from statevar.simulation.base import MechanicalSystem, OdeSystem, integrate_frames
from statevar.simulation.flows import DrivenPendulum, Lorenz, Rossler, VanDerPol
from statevar.simulation.oscillators import CartPendulum, Chain, VerticalChain
from statevar.simulation.pendulums import (
    DOUBLE_PENDULUM,
    ElasticPendulum,
    SinglePendulum,
    compute_direction,
)
from statevar.simulation.rendering import BLUE, GRAY, GREEN, RED, Rod

type Rng = np.random.Generator
type SceneBuilder = Callable[[Rng], Scene]


@dataclass(frozen=True)
class Expected:
    """The correct result of a benchmark case."""

    dimension: int | None  # None if the correct verdict is "undetermined"
    angle_count: int | None = None  # None accepts any
    allows_lower_bound: bool = False  # whether the verdict "lower-bound" is also correct
    is_exact: bool = True  # if not, `dimension` is only a lower bound on the true dimension
    note: str = ""  # a substring of one of the result's notes


class StringPendulum(MechanicalSystem):
    """A bob on a string, which never makes a full turn. Its coordinate is the arc length.

    `period` is in frames, and `decay` is the amplitude's decay rate per frame.
    """

    coordinates = ("arc",)
    half_extent, fps, length = 1, 30, 1.2

    def __init__(self, period: float = 40, decay: float = 0.002) -> None:
        self.stiffness, self.friction = (2 * np.pi * self.fps / period) ** 2, 2 * self.fps * decay

    def compute_accelerations(self, state: np.ndarray) -> list[np.ndarray]:
        """Return the tangential acceleration."""
        restoring_force = self.stiffness * self.length * np.sin(state[0] / self.length)
        return [-restoring_force - self.friction * state[1]]

    def compute_energy(self, state: np.ndarray) -> np.ndarray:
        """Return the energy per unit mass."""
        return state[1] ** 2 / 2 - self.stiffness * self.length**2 * np.cos(state[0] / self.length)

    def build_rods(self, state: np.ndarray) -> list[Rod]:
        """Return the string and the bob."""
        bob = 0.7j + self.length * compute_direction(state[0] / self.length)
        return [Rod(np.array(0.7j), bob, 0.015, GRAY), Rod(bob, bob, 0.22, RED)]


def build_scene(system: OdeSystem, trajectories: np.ndarray) -> Scene:
    """Build the scene of `system` along `trajectories` (variable_count, clips, frames)."""
    return Scene(
        rods=system.build_rods(trajectories),
        half_extent=system.half_extent,
        fps=system.fps,
        system=system,
        trajectories=trajectories,
    )


def sample_scene(system: OdeSystem, clip_count: int, frame_count: int, rng: Rng) -> Scene:
    """Build a scene of `system` in which each clip has a random initial state."""
    return build_scene(system, system.sample_trajectories(clip_count, frame_count, rng))


def _simulate_release(
    frame_count: int, rng: Rng, period: float = 40, decay: float = 0.002, subframe_count: int = 1
) -> tuple[StringPendulum, np.ndarray]:
    """Return a randomized pendulum and its trajectory, (2, 1, frame_count * subframe_count)."""
    pendulum = StringPendulum(period / rng.uniform(0.97, 1.03), decay)
    state = np.array([[pendulum.length * rng.uniform(0.5, 0.8)], [0]])
    count, interval = frame_count * subframe_count, 1 / pendulum.fps / subframe_count
    return pendulum, integrate_frames(pendulum.compute_derivative, state, count, interval, 16)


def build_release_scene(frame_count: int, rng: Rng, **parameters: float) -> Scene:
    """Build one clip of a `StringPendulum(**parameters)` that is released from rest."""
    return build_scene(*_simulate_release(frame_count, rng, **parameters))


def _build_motion_blur_scene(rng: Rng) -> Scene:
    """Expose for three quarters of each frame interval, at 14 frames per period."""
    pendulum, states = _simulate_release(600, rng, period=14, decay=0.0016, subframe_count=4)
    states = states.reshape(2, 1, 600, 4)
    return replace(build_scene(pendulum, states[..., :3]), trajectories=states[..., 1])


def _build_hand_scene(rng: Rng) -> Scene:
    """Add a hand that holds the bob for 60 frames. The last fifth of the clip is nearly at rest."""
    pendulum, states = _simulate_release(840, rng, decay=0.006)
    scene = build_scene(pendulum, np.pad(states, [(0, 0), (0, 0), (60, 0)], mode="edge"))
    frame = np.arange(900)
    fingertip = scene.rods[1].end[0, 0] + 0.15 + 0.06 * (frame - 58).clip(min=0)
    fingertip = fingertip + 0.01j * np.sin(frame / 5)
    hand = Rod(fingertip, fingertip + 1 - 0.3j, 0.3, (200, 140, 110))
    return replace(scene, rods=[*scene.rods, hand])


def build_twisting_star_scene(frame_count: int, rng: Rng) -> Scene:
    """Build a star with sixfold symmetry that swings, and also twists on its string."""
    string, bob = build_release_scene(frame_count, rng).rods
    twist = 5 * np.sin(np.arange(frame_count) / rng.uniform(25, 30))
    rays = [0.2 * np.exp(1j * (twist + np.pi * i / 3)) for i in range(3)]
    star = [Rod(bob.end - ray, bob.end + ray, 0.04, RED) for ray in rays]
    return Scene(rods=[string, *star], half_extent=1, fps=30)


def _build_lissajous_scene(rng: Rng) -> Scene:
    """Lock two bobs at 2:1. The orbit is closed, and self-intersects in configuration space."""
    phase = np.arange(600)[None] * rng.uniform(0.1, 0.12)
    heights = 0.6 * np.stack([np.sin(phase), np.sin(2 * phase + 0.4)])
    return Scene(rods=VerticalChain(2).build_rods(heights), half_extent=1, fps=30)


def _build_shuffled_scene(rng: Rng) -> Scene:
    pendulum, states = _simulate_release(600, rng)
    return build_scene(pendulum, rng.permuted(states[0], axis=1)[None])


def build_still_scene(rng: Rng) -> Scene:
    """Build a pendulum at rest. `rng` is unused."""
    return build_scene(StringPendulum(), np.zeros((2, 1, 300)))


def load_encoder_scene(path: Path, rng: Rng) -> Scene:
    """Build a scene at 50 fps from the rotary-encoder angles, at 1 kHz, in the MAT file `path`.

    The file's segments are consecutive parts of one trajectory.
    """
    table = loadmat(path)
    states = np.hstack([*table["Y_id"].ravel(), *table["Y_vad"].ravel()])
    angles = np.split(states, 2)[0][:, None, rng.integers(20) :: 20] - np.pi
    rods, joint = [], np.array(0.4j)
    for angle, color in zip(angles, (BLUE, RED, GREEN), strict=False):
        rods.append(Rod(joint, joint + compute_direction(angle) / len(angles), 0.07, color))
        joint = rods[-1].end
    return Scene(rods=rods, half_extent=1.08, fps=50, trajectories=angles)


def _build_distorted_scene(builder: SceneBuilder, rng: Rng, **distortions: float) -> Scene:
    return replace(builder(rng), distortions=distortions)


# Builders are partials and not closures, because worker processes receive them pickled.
def _add_distortions(builder: SceneBuilder, **distortions: float) -> SceneBuilder:
    return partial(_build_distorted_scene, builder, **distortions)


_CLOSED_ORBIT = Expected(2, note="one closed orbit")

# A case's name is part of its random seed, so renaming a case changes its video.
SCENES: dict[str, tuple[SceneBuilder, Expected]] = {
    **{
        f"chain-{n}": (partial(sample_scene, Chain(n), 40, 120), Expected(2 * n, 0))
        for n in (1, 2, 3, 4)
    },
    **{
        f"damped-bobs-{n}": (
            partial(sample_scene, VerticalChain(n, friction=0.5), 40, 120),
            Expected(2 * n, 0),
        )
        for n in (1, 2, 3, 4)
    },
    "six-bobs": (partial(sample_scene, VerticalChain(6), 40, 120), Expected(12)),
    "cart-pendulum": (partial(sample_scene, CartPendulum(), 60, 120), Expected(4, 1)),
    "lorenz": (partial(sample_scene, Lorenz(), 30, 150), Expected(3, 0)),
    "rossler": (partial(sample_scene, Rossler(), 1, 3000), Expected(3, 0)),
    "van-der-pol": (partial(sample_scene, VanDerPol(), 1, 600), _CLOSED_ORBIT),
    "no-friction": (partial(build_release_scene, 500, decay=0), _CLOSED_ORBIT),
    "locked-bobs": (_build_lissajous_scene, _CLOSED_ORBIT),
    "hidden-mass": (
        partial(sample_scene, VerticalChain(2, visible_count=1), 30, 120),
        Expected(4, allows_lower_bound=True),
    ),
    "hidden-third-mass": (
        partial(sample_scene, VerticalChain(3, visible_count=2), 30, 120),
        Expected(6, allows_lower_bound=True),
    ),
    **{
        f"twirling-{n}": (
            partial(build_twisting_star_scene, n),
            Expected(4, allows_lower_bound=True),
        )
        for n in (300, 2000)
    },
    "driven-pendulum": (
        partial(sample_scene, DrivenPendulum(), 30, 120),
        Expected(3, allows_lower_bound=True),
    ),
    "still": (build_still_scene, Expected(None, note="Nothing moves")),
    "noise": (_add_distortions(build_still_scene, extra_noise=80), Expected(None, note="noise")),
    "shuffled": (_build_shuffled_scene, Expected(None, note="out of order")),
    "one-period": (partial(build_release_scene, 90, period=80), Expected(None, note="Too few")),
    "too-fast": (partial(build_release_scene, 600, period=2.7), Expected(None, note="too fast")),
    "shaky-camera": (
        _add_distortions(partial(build_release_scene, 600), shake=0.006),
        Expected(2, 0),
    ),
    "drift-and-shadows": (
        _add_distortions(partial(build_release_scene, 900), drift=0.03, shadow=0.1, shading=0.2),
        Expected(2, 0),
    ),
    "motion-blur": (_build_motion_blur_scene, Expected(2, 0)),
    "hand-and-rest": (_build_hand_scene, Expected(2, 0)),
    "230-frames": (partial(build_release_scene, 230, period=30), Expected(2, 0)),
    "four-periods": (partial(build_release_scene, 260, period=62), Expected(2, 0)),
    "shaky-double-pendulum": (
        _add_distortions(partial(sample_scene, DOUBLE_PENDULUM, 80, 100), shake=0.004, shadow=0.05),
        Expected(4, 2),
    ),
    "side-single-pendulum": (
        _add_distortions(partial(sample_scene, SinglePendulum(), 60, 100), view_angle=30),
        Expected(2, 1),
    ),
    "side-double-pendulum": (
        _add_distortions(partial(sample_scene, DOUBLE_PENDULUM, 200, 100), view_angle=30),
        Expected(4, 2),
    ),
    "filmed-elastic-pendulum": (partial(sample_scene, ElasticPendulum(), 120, 100), Expected(6, 2)),
}
