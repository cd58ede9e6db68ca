"""The ground truth that physics.py scores a run against. Nothing here reads the run's results."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import torch
from camera import FRAME_SIZE, Scene
from scipy.differentiate import jacobian

from statevar.identification.continuation import ContinuationSolver
from statevar.numerics.timeline import Split, Timeline
from statevar.simulation import SYSTEMS
from statevar.simulation.base import MechanicalSystem, OdeSystem, VectorField
from statevar.storage.dataset import DatasetMetadata


@dataclass(frozen=True, kw_only=True)
class GroundTruth:
    """What is known of a case's dynamics. The functions take states (variable_count, ...)."""

    vector_field: VectorField | None = None
    energy_function: Callable[[np.ndarray], np.ndarray] | None = None
    states: np.ndarray | None = None  # (variable_count, frame_count)
    coordinates: list[str] = field(default_factory=list)  # "theta..." are scored as angles
    eigenvalues: np.ndarray | None = None  # of the modes at the stable equilibrium, in 1/s
    is_simulated: bool = False  # if so, `vector_field` is exact and can extend a trajectory
    pixel_size: float | None = None  # in the unit of the linear coordinates


# The apple's eigenvalue is from a damped sine fitted to its tracked position. The disc has no mode.
REAL_VIDEO_TRUTH = {
    "apple.mov": GroundTruth(eigenvalues=np.array([-0.009 + 2j * np.pi * 0.4813])),
    "disc.MP4": GroundTruth(eigenvalues=np.empty(0, complex)),
}


def _compute_eigenvalues(vector_field: VectorField, equilibrium: np.ndarray) -> np.ndarray:
    """Return the Jacobian's eigenvalues with positive imaginary part, by increasing frequency."""
    eigenvalues = np.linalg.eigvals(jacobian(vector_field, equilibrium, initial_step=1e-2).df)
    return np.array(sorted(eigenvalues[eigenvalues.imag > 0], key=np.imag))


def _compute_system_truth(system: OdeSystem, states: np.ndarray, pixel_size: float) -> GroundTruth:
    truth = GroundTruth(vector_field=system.compute_derivative, states=states, is_simulated=True)
    if not isinstance(system, MechanicalSystem):
        return replace(truth, coordinates=list(system.get_true_variables(states)))
    return replace(
        truth,
        energy_function=system.compute_energy,
        coordinates=list(system.coordinates),
        eigenvalues=_compute_eigenvalues(system.compute_derivative, system.get_equilibrium()),
        pixel_size=pixel_size,
    )


def _fit_encoder_truth(angles: np.ndarray, fps: float) -> GroundTruth:
    """Fit a linkage's equations of motion to rotary-encoder `angles` (link_count, frame_count).

    A real pendulum has no exact equations, so this one truth comes from statevar's own solver.
    """
    n, count = angles.shape
    split = np.tile([Split.TRAIN] * 98 + [Split.VALIDATION, Split.TEST], count)[:count]
    timeline = Timeline(time=np.arange(count) / fps, clip=np.zeros(count, int), split=split)
    solver = ContinuationSolver(
        angles.T.copy(), np.ones(n, bool), timeline, 4, can_increase_degree=False
    )
    estimate = solver.fit_with_continuation(2, has_warp=False).export_estimate()

    def wrap_for_numpy(function: Callable[[torch.Tensor], torch.Tensor]) -> Callable:
        return lambda states: function(torch.as_tensor(states.T.copy())).numpy().T

    vector_field = wrap_for_numpy(estimate.model.build_vector_field(estimate.coefficients))
    return GroundTruth(
        vector_field=vector_field,
        energy_function=wrap_for_numpy(
            partial(estimate.model.compute_energy, estimate.coefficients)
        ),
        states=np.vstack([angles, estimate.states[:, n:].numpy().T]),
        coordinates=[f"arm{i + 1}" for i in range(n)],
        eigenvalues=_compute_eigenvalues(vector_field, np.zeros(2 * n)),
    )


def compute_scene_truth(scene: Scene) -> GroundTruth:
    """Return the ground truth of a `scene` that has trajectories, simulated or measured."""
    states = scene.trajectories.reshape(len(scene.trajectories), -1)
    if scene.system is None:
        return _fit_encoder_truth(states, scene.fps)
    return _compute_system_truth(scene.system, states, 2 * scene.half_extent / FRAME_SIZE)


def compute_simulation_truth(dataset: DatasetMetadata) -> GroundTruth:
    """Return the ground truth of a `dataset` that `prepare --system` made of an ODE system."""
    system = SYSTEMS[dataset.truth.system]
    states = np.array([v for name, v in dataset.truth.variables.items() if name != "energy"])
    return _compute_system_truth(system, states, 2 * system.half_extent / dataset.crop.frame_size)
