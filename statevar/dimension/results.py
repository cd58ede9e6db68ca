"""The stored records of model selection and of the verdict.

FVU is the fraction of variance unexplained. No score reads a test frame. In a format-1 file, a
score that was not recorded is NaN or None.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from statevar.keypoints.preprocessing import Projection
from statevar.models.results import LearnedHamiltonian, TrainingHistory
from statevar.reasons import Reason
from statevar.variants import ACTIVE_VARIANCE_THRESHOLD, Variant


@dataclass(frozen=True, kw_only=True)
class PredictionScores:
    """The validation FVU (coordinates,) of the displacement over `lag` frames, by input."""

    lag: int
    sample_count: float  # the validation windows whose displacements do not overlap
    from_position: np.ndarray
    from_state: np.ndarray  # the position and the last displacement
    from_history: np.ndarray  # the position and the last three displacements
    noise_floor: np.ndarray  # the part of `from_state` that measurement noise alone would cause
    # The same along the canonical directions of the errors, in ascending order of FVU
    position_spectrum: np.ndarray
    history_spectrum: np.ndarray  # from the state or the history, whichever is better
    noise_spectrum: np.ndarray  # along the directions of `history_spectrum`

    def get_fvu_by_input(self) -> dict[str, np.ndarray]:
        """Return the FVU of each predictor, keyed by the name of its input."""
        return {
            "position": self.from_position,
            "state": self.from_state,
            "history": self.from_history,
        }


@dataclass(frozen=True, kw_only=True)
class DynamicsScores:
    """The measurements on the motion of one model's coordinates."""

    predictions: list[PredictionScores]  # one lag ahead, and two if the clips are long enough
    pose_dimension: float  # see `estimate_pose_dimension`; NaN for too few samples
    orbit_distance: float  # see `measure_orbit_distance`
    residual_periodicity: float  # see `StateResiduals.find_oscillation`
    fills_torus: bool  # whether every coordinate is an angle, and all their combinations occur


@dataclass(frozen=True, kw_only=True)
class ModelScores:
    """One trained model: a row of the score table."""

    beta: float | None
    position_count: int  # active ones
    angle_count: int | None  # among those
    has_full_turns: bool  # whether each of those angles covers the circle
    motion_fvu: float  # see `StateResiduals.compute_motion_fvu`
    dynamics: DynamicsScores | None = None  # measured only if the rule needs it


@dataclass(frozen=True, kw_only=True)
class RecordingScores:
    """The measurements that all models of a recording share."""

    autoregression_fvu: float  # of the outer latents' displacement; bounds the noise from above
    roughness: float  # mean square second difference; white noise gives 6
    autocorrelation: float  # the larger magnitude, at one frame and at two
    period_count: float  # the path length, in periods of a sine of the same variance
    nonplanar_fraction: float  # see `measure_nonplanar_fraction`
    pixel_fvu: float  # of the outer autoencoder, on validation frames
    pixel_std: float  # gray levels
    has_slow_oscillation: bool  # whether part of the removed drift is predictable
    has_recurring_outliers: bool
    appearance_change: float = np.nan  # needs the frames, so `inspect` measures it


@dataclass(frozen=True, kw_only=True)
class ScoreTable:
    """The scores from which the model, the dimension and the verdict are decided."""

    recording: RecordingScores
    models: list[ModelScores]
    max_position_count: int  # that each model could have used
    selected_index: int = 0  # the model that is stored

    @property
    def selected(self) -> ModelScores:
        """The scores of the stored model."""
        return self.models[self.selected_index]

    @property
    def predictions(self) -> list[PredictionScores]:
        """The stored model's prediction scores, if they were measured."""
        return self.selected.dynamics.predictions if self.selected.dynamics else []

    def add_dynamics(self, index: int, dynamics: DynamicsScores) -> ScoreTable:
        """Return a copy in which the model at `index` has the scores `dynamics`."""
        models = list(self.models)
        models[index] = replace(models[index], dynamics=dynamics)
        return replace(self, models=models)


@dataclass(frozen=True, kw_only=True)
class BetaSweep:
    """The size at each beta, and the error at each size."""

    beta: np.ndarray  # (betas,)
    position_counts: np.ndarray  # (betas,) with the selected model's initialization
    motion_fvu: np.ndarray  # (sizes,) the lowest with one position, two, and so on; NaN for none


@dataclass(frozen=True, kw_only=True)
class InnerFit:
    """A trained inner autoencoder, and its encoding of every frame."""

    projection: Projection  # from outer latents to the model's input
    weights: dict[str, np.ndarray]
    positions: np.ndarray  # (frames, positions); NaN for an excluded frame
    outliers: np.ndarray  # (frames,) mask of the frames whose FVU is above `outlier_limit`
    outlier_limit: float
    is_angle: np.ndarray  # (positions,)
    variances: np.ndarray  # (positions,) at the end of training at `beta`
    velocity_variances: np.ndarray  # (positions,) likewise, with one lag as the unit of time
    is_active: np.ndarray  # (positions,) mask of the positions that are coordinates
    beta: float | None  # for the variational variants
    score_table: ScoreTable | None  # if beta was selected automatically
    sweep: BetaSweep | None  # likewise
    has_weak_mode: bool  # whether `score_table` gives that reason
    is_nonplanar: bool  # see `DimensionResult`
    hamiltonian: LearnedHamiltonian | None  # of the active positions, if it was in the loss
    reconstruction_fvu: float  # of the outer latents, on test frames
    history: TrainingHistory

    def get_coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a float64 copy (frames, n) of the active positions, and their angle mask (n,)."""
        return self.positions[:, self.is_active].astype(np.float64), self.is_angle[self.is_active]

    def get_latent_variances(self, *, is_paired: bool) -> dict[str, float]:
        """Return each latent's variance by name, the active positions first."""
        order = np.argsort(~self.is_active, kind="stable")
        rows = {"q": self.variances, "dq": self.velocity_variances}
        return {
            f"{prefix}{i + 1}": float(variance)
            for prefix, variances in (rows if is_paired else {"z": self.variances}).items()
            for i, variance in enumerate(variances[order])
        }

    def count_active_latents(self, variant: Variant) -> int:
        """Count the latents whose variance exceeds the threshold, or all if there is no KL term."""
        variances = self.get_latent_variances(is_paired=variant.is_paired).values()
        return sum(v > ACTIVE_VARIANCE_THRESHOLD or not variant.is_variational for v in variances)


class Verdict(StrEnum):
    """The status of a reported state dimension."""

    DETERMINED = "determined"
    LOWER_BOUND = "lower-bound"
    UNDETERMINED = "undetermined"
    UNCHECKED = "unchecked"


@dataclass(frozen=True, kw_only=True)
class DimensionResult:
    """The state dimension and its verdict."""

    dimension: int | None  # None if undetermined
    verdict: Verdict
    is_second_order: bool  # whether velocities are state variables
    reasons: list[Reason]  # empty exactly if determined
    notes: list[str]  # the reasons' notes, then remarks on how the dimension was derived
    is_closed_orbit: bool = False
    is_nonplanar: bool = False  # whether it is a first-order flow that cannot lie in a plane
