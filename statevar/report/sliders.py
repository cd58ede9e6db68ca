"""Builds the report's sliders, each of which sweeps one coordinate and shows the decoded pose."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from statevar.models.inference import render_poses
from statevar.models.outer import OuterAutoencoder
from statevar.report.sprite_sheets import SpriteSheet, build_sprite_sheet
from statevar.storage.artifacts import AnalysisArtifact

MAX_DISPLAYED_COORDINATES = 10  # in sliders and figures; a baseline model may have more
_STEP_COUNT = 25


@dataclass(frozen=True, kw_only=True)
class Slider:
    """The sweep of the coordinate `name`, in reported units, with one image for each step."""

    name: str
    values: np.ndarray  # (steps,)
    positions: np.ndarray  # (steps, n), with the other coordinates held constant
    sheet: SpriteSheet


def build_sliders(analysis: AnalysisArtifact, model: OuterAutoencoder) -> list[Slider]:
    """Return a slider for each displayed coordinate, with images decoded by `model`.

    An angle sweeps the full circle, and a linear coordinate its 1st to 99th percentile. The other
    coordinates are held at the equilibrium, which is zero, or if there is no equilibrium, at the
    observed position nearest to zero. The list is empty if the dimension is undetermined.
    """
    if analysis.physics is None or analysis.pose_decoder_weights is None:
        return []
    transform, names = analysis.get_transform(), list(analysis.coordinate_kinds)
    poses = analysis.physics.states[:, : len(names)]
    observed = transform.to_positions(poses[np.isfinite(poses).all(axis=1)])
    nearest = observed[np.linalg.norm(observed / (observed.std(axis=0) + 1e-12), axis=1).argmin()]
    reference = np.zeros_like(nearest) if len(analysis.modes.equilibria) else nearest
    sweeps = np.tile(reference, (min(len(names), MAX_DISPLAYED_COORDINATES), _STEP_COUNT, 1))
    for i, sweep in enumerate(sweeps):
        limits = np.quantile(observed[:, i], [0.01, 0.99])
        low, high = (-np.pi, np.pi) if transform.is_angle[i] else limits
        sweep[:, i] = np.linspace(low, high, _STEP_COUNT)
    targets = transform.to_poses(np.concatenate(sweeps))
    images = render_poses(targets, transform.is_angle, analysis.pose_decoder_weights, model)
    sheets = [build_sprite_sheet(list(islice(images, _STEP_COUNT))) for _ in sweeps]
    return [
        Slider(name=names[i], values=sweep[:, i], positions=sweep, sheet=sheets[i])
        for i, sweep in enumerate(sweeps)
    ]
