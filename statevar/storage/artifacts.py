"""The contents of the files after data.h5. Each part is defined where it is computed."""

from dataclasses import dataclass, field

import numpy as np

from statevar.analysis.calibration import CoordinateTransform
from statevar.analysis.energy import EnergyFunction
from statevar.analysis.equations import Equations
from statevar.analysis.forecast import Backtest
from statevar.analysis.modes import Modes, create_empty_modes
from statevar.analysis.physics import Physics
from statevar.analysis.scoring import Scores
from statevar.dimension.estimators import DimensionEstimates, round_to_even
from statevar.dimension.results import BetaSweep, DimensionResult, InnerFit, ScoreTable
from statevar.errors import StatevarError
from statevar.keypoints.preprocessing import Preprocessing
from statevar.models.inference import load_outer_model
from statevar.models.outer import OuterAutoencoder
from statevar.models.results import OuterFit
from statevar.numerics.timeline import Timeline
from statevar.storage.dataset import DatasetArtifact
from statevar.storage.filenames import DATA_FILE, OUTER_FILE, format_inner_filename
from statevar.storage.header import Artifact
from statevar.storage.run_directory import RunDirectory
from statevar.variants import Bottleneck


@dataclass(frozen=True, kw_only=True)
class OuterArtifact(Artifact):
    """outer.h5."""

    fit: OuterFit
    preprocessing: Preprocessing
    process_count: int = 1  # that trained together
    resumed: bool = False  # from a checkpoint

    @property
    def has_keypoints(self) -> bool:
        """Whether the latents are keypoints, rather than a dense vector."""
        return self.settings["bottleneck"] == Bottleneck.POINTS

    def load_model(self) -> OuterAutoencoder:
        """Return the trained autoencoder, on the CPU."""
        return load_outer_model(self.fit.weights, has_keypoints=self.has_keypoints)


@dataclass(frozen=True, kw_only=True)
class DimensionArtifact(Artifact):
    """dimension.h5."""

    pairs: DimensionEstimates
    single_frames: DimensionEstimates

    @property
    def estimate(self) -> float:
        """The Levina-Bickel estimate on pairs of frames, which the paper reports."""
        return self.pairs.levina_bickel.value

    @property
    def dimension(self) -> int:
        """The even number nearest to `estimate`."""
        return round_to_even(self.estimate)


@dataclass(frozen=True, kw_only=True)
class InnerArtifact(Artifact):
    """inner-V.h5."""

    variant: str
    fit: InnerFit
    timeline: Timeline  # with corrected times, and cut at jumps and at `outer_outliers`
    outer_outliers: np.ndarray  # (frames,) those that the outer autoencoder cannot reconstruct
    lag: int  # frames
    resumed: bool  # from a checkpoint

    @property
    def outliers(self) -> np.ndarray:
        """The mask (frames,) of those that either autoencoder cannot reconstruct."""
        return self.outer_outliers | self.fit.outliers

    def find_cuts(self, clip: np.ndarray) -> np.ndarray:
        """Return the indices of the frames that follow a jump. `clip` (frames,) is data.h5's."""
        is_cut = np.diff(self.timeline.clip) > np.diff(clip)
        return np.flatnonzero(is_cut & ~self.outliers[1:] & ~self.outliers[:-1]) + 1


@dataclass(frozen=True, kw_only=True)
class AnalysisArtifact(Artifact):
    """analysis-V.h5."""

    model: str  # the variant, and its tag if it has one
    result: DimensionResult
    time: np.ndarray  # (frames,) corrected for dropped frames
    time_unit: str
    physics: Physics | None  # None if the dimension is undetermined
    latent_names: list[str]
    latent_variances: np.ndarray
    velocity_interval: float | None  # the unit of time of the velocities' variances, in `time_unit`
    beta: float | None
    score_table: ScoreTable | None
    sweep: BetaSweep | None
    reconstruction_fvu: float
    coordinate_kinds: dict[str, str] = field(default_factory=dict)  # name to `angle` or `linear`
    variables: dict[str, np.ndarray] = field(default_factory=dict)  # CSV columns, each (frames,)
    notes: list[str] = field(default_factory=list)
    equations: Equations | None = None
    estimate: float | None = None  # of the intrinsic dimension
    scores: Scores | None = None
    backtest: Backtest | None = None
    pose_decoder_weights: dict[str, np.ndarray] | None = None  # needs `physics`; not in format 1

    @property
    def modes(self) -> Modes:
        """The modes of oscillation, which may be empty."""
        return self.physics.modes if self.physics else create_empty_modes()

    def require_physics(self) -> Physics:
        """Return `physics`, or raise StatevarError with the reason why there is none."""
        if self.physics is None:
            raise StatevarError(
                " ".join([f"{self.model} has no state variables.", *self.result.notes])
            )
        return self.physics

    def get_transform(self, metres_per_pixel: float | None = None) -> CoordinateTransform:
        """Return the transform to reported coordinates, by default in the unit of `variables`."""
        scale = metres_per_pixel or self.settings["metres_per_pixel"]
        return self.require_physics().transform.scale_to_metres(scale)

    def get_unit(self, variable: str) -> str:
        """Return the unit of a key of `variables`, such as `radian/second`."""
        if variable == "energy":
            return "arbitrary"
        if (kind := self.coordinate_kinds.get(variable)) is None:
            return f"{self.get_unit(variable.removeprefix('d'))}/{self.time_unit}"
        return "radian" if kind == "angle" else self.get_transform().length_unit

    def get_energy_function(self) -> EnergyFunction | None:
        """Return the Hamiltonian in the units of `variables`, or None if none fits."""
        dynamics = self.physics.dynamics if self.physics else None
        has_energy = np.isfinite(self.variables.get("energy", np.nan)).any()
        return EnergyFunction(dynamics, self.get_transform()) if dynamics and has_energy else None


@dataclass(frozen=True, kw_only=True)
class ReportArtifact(Artifact):
    """report.h5."""

    models: list[str]
    verdicts: list[str]
    table: dict[str, np.ndarray]  # columns with a row for each model; NaN for no value
    estimate: float | None
    true_dimension: int | None


@dataclass(frozen=True)
class TrainedModel:
    """An inner model, with the artifacts that it was computed from."""

    name: str
    dataset: DatasetArtifact
    outer: OuterArtifact
    inner: InnerArtifact


def load_trained_model(directory: RunDirectory, name: str | None) -> TrainedModel:
    """Read the model `name` (default: the newest), and raise StatevarError unless it is current."""
    name = name or directory.find_latest_model()
    inner = directory.read(format_inner_filename(name), InnerArtifact)
    outer = directory.read(OUTER_FILE, OuterArtifact, dependent=inner)
    return TrainedModel(
        name, directory.read(DATA_FILE, DatasetArtifact, dependent=outer), outer, inner
    )
