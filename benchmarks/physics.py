"""Scores coordinates, energy, modes, Lyapunov exponents and forecasts against the ground truth.

    python benchmarks/physics.py runs [--footage DIRECTORY] [--trajectories DIRECTORY] [CASE ...]

Scores are on test frames, and in bold if they miss their target. The run directories are shared
with `cases.py`.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from cases import Case, parse_arguments
from ground_truth import (
    REAL_VIDEO_TRUTH,
    GroundTruth,
    compute_scene_truth,
    compute_simulation_truth,
)
from runner import Row, format_cell, map_in_parallel, print_table

from statevar.analysis.forecast import Forecaster
from statevar.analysis.lyapunov import compute_growth_rates, is_chaotic
from statevar.analysis.scoring import score_variables
from statevar.analysis.variables import compute_variables
from statevar.identification.dynamics import build_ode_model
from statevar.numerics.timeline import Split, Timeline
from statevar.simulation.base import integrate_frames
from statevar.storage.artifacts import AnalysisArtifact, InnerArtifact
from statevar.storage.dataset import DatasetMetadata
from statevar.variants import Variant

FIGURE_CASES = "single-pendulum", "double-pendulum", "elastic-pendulum"  # the paper's Figures 3-5
CHAOTIC_CASES = {
    *("double-pendulum", "swing-stick", "elastic-pendulum", "side-double-pendulum"),
    *("lorenz", "rossler"),
}
CASES = [
    *FIGURE_CASES,
    *("swing-stick", "side-single-pendulum", "side-double-pendulum", "cart-pendulum"),
    *(f"{kind}-{n}" for kind in ("chain", "damped-bobs") for n in (1, 2, 3, 4)),
    *("lorenz", "rossler"),
    *("shaky-camera", "drift-and-shadows", "motion-blur", "hand-and-rest"),
    *("230-frames", "four-periods"),
    *("measured-single", "measured-double", "measured-triple", "apple.mov", "disc.MP4"),
]
# Targets, in degrees.
MAX_ANGLE_ERRORS = {"single-pendulum": 0.2, "double-pendulum": 0.5}
MAX_ANGLE_ERRORS |= {"side-single-pendulum": 1.0, "side-double-pendulum": 1.0}
MAX_FORECAST_ERRORS = {"single-pendulum": 3.0, "double-pendulum": 10.0}
TABLE_HEADERS = {
    "variables": ["Angles, degrees", "Linear, r", "Pixel scale", "Energy, r", "Dimension"],
    "modes": ["True Hz", "Found", "Off by", "True decay, /s", "Found"],
    "dynamics": ["Horizon, s", "True exponent", "Found", "Called", "Equation"],
    "forecast": ["Ahead, s", "Median error", "Trusted for, s", "Energy drift in 60 s"],
    "ablation": ["Variant", "Refined", "Angles, degrees", "Linear, r", "Energy, r"],
}


class Match(NamedTuple):
    """A true variable, and the learned variable that correlates best with it."""

    true_name: str
    learned_name: str
    correlation: float
    angle_error: float | None  # in degrees; None unless both are angles


class Coverage(NamedTuple):
    """Whether the confidence intervals of one mode contain the true values."""

    is_single_video: bool
    covers_frequency: bool
    covers_decay_rate: bool


@dataclass(frozen=True)
class CaseScores:
    """One case's contribution to the printed tables."""

    tables: dict[str, list[Row]]  # by key of TABLE_HEADERS
    coverages: list[Coverage]
    variant_correlations: dict[str, list[str]]  # by true quantity, a cell for each variant


class Scorer:
    """Compares one model's `analysis` of `dataset` with the `truth` of the case `name`."""

    def __init__(
        self, name: str, analysis: AnalysisArtifact, dataset: DatasetMetadata, truth: GroundTruth
    ) -> None:
        self.name, self.analysis, self.dataset, self.truth = name, analysis, dataset, truth
        self.is_test = dataset.split == Split.TEST
        self.matches: list[Match] = []  # one for each true coordinate
        if truth.states is not None and analysis.coordinate_kinds:
            learned = {name: analysis.variables[name] for name in analysis.coordinate_kinds}
            true = dict(zip(truth.coordinates, truth.states, strict=False))
            self.matches = self.match_variables(learned, true)

    def match_variables(
        self, learned: dict[str, np.ndarray], true: dict[str, np.ndarray]
    ) -> list[Match]:
        """Match each `true` variable (frame_count,) with a `learned` one, on test frames."""
        angles = [name for name, kind in self.analysis.coordinate_kinds.items() if kind == "angle"]
        true_angles = [name for name in true if name.startswith("theta")]
        scores = score_variables(learned, angles, true, true_angles, self.is_test)
        return [Match(*match) for match in scores.list_best_matches()]

    def _fit_alignment(self, index: int) -> tuple[float, float]:
        """Return the slope and offset that map the matched coordinate onto the true one, `index`.

        For an angle, the slope is 1 or -1.
        """
        match = self.matches[index]
        q = self.analysis.variables[match.learned_name]
        mask = self.is_test & np.isfinite(q)
        q, true = q[mask], self.truth.states[index, mask]
        if match.angle_error is None:
            slope, offset = np.polyfit(q, true, 1)
            return slope, offset
        resultants = np.exp(1j * (true - np.outer([1, -1], q))).mean(axis=1)
        best = np.abs(resultants).argmax()
        return [1, -1][best], np.angle(resultants[best])

    def score_variables(self) -> Row:
        """Return the case's row of the table "variables"."""
        truth, result = self.truth, self.analysis.result
        angle_errors, correlations, scales, energy_cell = [], [], [], None
        for i, (name, _, r, error) in enumerate(self.matches):
            if error is not None:
                max_error = MAX_ANGLE_ERRORS.get(self.name, np.inf)
                angle_errors.append(format_cell(f"{error:.2f}", error <= max_error))
                continue
            correlations.append(format_cell(f"{r:.4f}", r >= (0.95 if name == "stretch" else 0.99)))
            if truth.pixel_size and self.analysis.get_transform().length_unit == "pixel":
                scales.append(f"{truth.pixel_size / abs(self._fit_alignment(i)[0]):.2f}")
        if truth.energy_function:
            learned = {"energy": self.analysis.variables.get("energy", np.nan * self.is_test)}
            true = {"energy": truth.energy_function(truth.states)}
            r = self.match_variables(learned, true)[0].correlation
            meets_target = r >= 0.999 or self.name not in MAX_ANGLE_ERRORS
            energy_cell = format_cell(f"{r:.4f}", meets_target) if r else "**none**"
        cells = (", ".join(values) or None for values in (angle_errors, correlations, scales))
        return [*cells, energy_cell, f"{result.dimension}, {result.verdict}"]

    def score_modes(self) -> tuple[list[Row], list[Coverage]]:
        """Return the case's rows of the table "modes", and the coverage of each estimated mode."""
        modes, eigenvalues = self.analysis.modes, self.truth.eigenvalues
        if eigenvalues is None:
            return [], []
        if not len(eigenvalues):
            count = len(modes.frequencies)
            return [["none", format_cell(f"{count or 'none'}", not count), None, None, None]], []
        rows: list[Row] = []
        coverages, is_single_video = [], len(self.dataset.source_names) == 1
        true_frequencies, true_decays = eigenvalues.imag / (2 * np.pi), -eigenvalues.real
        nearest = [np.abs(true_frequencies - f).argmin() for f in modes.frequencies]
        for k, (true_f, true_decay) in enumerate(zip(true_frequencies, true_decays, strict=True)):
            if k not in nearest:
                rows.append([f"{true_f:.4f}", "**none**", None, f"{true_decay:z.4f}", None])
            for i in np.flatnonzero(np.equal(nearest, k)):
                f, decay = modes.frequencies[i], modes.decay_rates[i]
                f_margin = modes.frequency_intervals[i, 1] - f
                decay_margin = modes.decay_intervals[i, 1] - decay
                relative_error, decay_error = f / true_f - 1, abs(decay - true_decay)
                is_covered = abs(f - true_f) <= f_margin, decay_error <= decay_margin
                coverages.append(Coverage(is_single_video, *is_covered))
                is_f_accurate = abs(relative_error) <= (0.005 if self.truth.is_simulated else 0.01)
                is_decay_accurate = decay_error <= max(0.005, 0.1 * true_decay)
                rows.append([
                    f"{true_f:.4f}",
                    f"{f:.4f} ± {f_margin:.4f}",
                    format_cell(f"{relative_error:z.2%}", is_f_accurate),
                    f"{true_decay:z.4f}",
                    format_cell(f"{decay:z.4f} ± {decay_margin:.4f}", is_decay_accurate),
                ])  # fmt: skip
        return rows, coverages

    def _format_equations(self) -> str:
        lines = self.analysis.equations.format_lines() if self.analysis.equations else []
        if not lines:
            return "none"
        first = f"`{lines[0]}`".replace("|", r"\|")
        return f"{first} and {len(lines) - 1} more" if len(lines) > 1 else first

    def score_dynamics(self) -> Row:
        """Return the case's row of the table "dynamics": the Lyapunov exponent and an equation."""
        physics, vector_field = self.analysis.physics, self.truth.vector_field
        if not (physics and (estimate := physics.lyapunov) and vector_field):
            return [None, None, None, None, self._format_equations()]
        rates = compute_growth_rates(
            lambda states: torch.as_tensor(vector_field(states.numpy().T).T),
            torch.as_tensor(self.truth.states[:, estimate.start_frames].T.copy()),
            estimate.horizon,
        )
        true_exponent, is_truly_chaotic = np.nanmean(rates), is_chaotic(rates, estimate.horizon)
        is_accurate = not is_truly_chaotic or abs(estimate.exponent / true_exponent - 1) <= 0.2
        label = "chaotic" if estimate.is_chaotic else "regular"
        return [
            f"{estimate.horizon:g}",
            f"{true_exponent:z.2f}",
            format_cell(f"{estimate.exponent:z.2f}", is_accurate),
            format_cell(label, estimate.is_chaotic == is_truly_chaotic),
            self._format_equations(),
        ]

    def _predict_states(
        self, forecaster: Forecaster, frames: np.ndarray, interval: float, seconds: float
    ) -> np.ndarray:
        """Forecast from `frames`, in the true coordinates: (variable_count, len(frames), steps)."""
        times = interval * np.arange(round(seconds / interval) + 1)[None]
        trajectories = forecaster.predict_states(frames, times)
        names, transform = list(self.analysis.variables), self.analysis.get_transform()
        dynamics = self.analysis.physics.dynamics
        variables = compute_variables(np.concatenate(trajectories), names, transform, dynamics)
        positions, velocities = [], []
        for i, match in enumerate(self.matches):
            slope, offset = self._fit_alignment(i)
            positions.append(slope * variables[match.learned_name] + offset)
            if dynamics.order == 2:
                velocities.append(slope * variables[f"d{match.learned_name}"])
        return np.reshape(positions + velocities, (-1, *trajectories.shape[:2]))

    def _format_forecast_error(self, index: int, residuals: np.ndarray) -> str:
        """Format the median error in degrees, or relative to the true standard deviation."""
        if self.matches[index].angle_error is None:
            error = np.median(np.nan_to_num(np.abs(residuals), nan=np.inf))
            return f"{error / self.truth.states[index].std():.1%}"
        degrees = np.median(np.abs(np.angle(np.exp(1j * residuals), deg=True)))
        return format_cell(f"{degrees:.2f}°", degrees <= MAX_FORECAST_ERRORS.get(self.name, np.inf))

    def _format_energy_drift(self, states: np.ndarray) -> str:
        """Format the median relative change of the true energy along 60-second forecasts."""
        compute_energy = self.truth.energy_function
        energy = compute_energy(states) - compute_energy(self.truth.states).min()
        first, *_, last = (window.mean(axis=1) for window in np.array_split(energy, 6, axis=1))
        drift = np.median(np.abs(last / first - 1)) * 6 / 5  # the two windows are 50 s apart
        return format_cell(f"{drift:.2%}", drift < 0.01)

    def score_forecasts(self, timeline: Timeline) -> list[Row]:
        """Return the case's row of the table "forecast", if it has an ODE model and true states.

        Forecasts start at up to 100 test frames of `timeline`, and use only earlier frames.
        """
        physics, truth = self.analysis.physics, self.truth
        if not (physics and physics.dynamics and self.matches):
            return []
        forecaster = Forecaster(physics.dynamics, physics.states, timeline)
        interval, seconds = timeline.compute_interval(), 0.5 if self.name in CHAOTIC_CASES else 2.0
        step_count = round(seconds / interval)
        has_history = forecaster.history_lengths >= forecaster.min_history_length
        frames = np.flatnonzero(self.is_test & has_history)
        if not truth.is_simulated:
            frames = frames[frames + step_count < len(self.is_test)]
        frames = frames[:: 1 + len(frames) // 100]
        if truth.is_simulated:
            initial_states = truth.states[:, frames]
            future = integrate_frames(truth.vector_field, initial_states, step_count + 1, interval)
            expected = future[..., -1]
        else:
            expected = truth.states[:, frames + step_count]
        residuals = self._predict_states(forecaster, frames, interval, seconds)[..., -1] - expected
        errors = [self._format_forecast_error(i, residuals[i]) for i in range(len(self.matches))]
        drift_cell = None
        if (
            truth.is_simulated
            and truth.energy_function
            and abs(truth.eigenvalues.real).max() < 1e-6
        ):
            states = self._predict_states(forecaster, frames[::10], interval, 60)
            drift_cell = self._format_energy_drift(states)
        horizon = self.analysis.backtest and self.analysis.backtest.horizon
        horizon_cell = horizon and f"{'at least ' * horizon.is_lower_bound}{horizon.duration:.2f}"
        return [[f"{seconds:g}", ", ".join(errors), horizon_cell, drift_cell]]

    def score_ablation(self, inner: InnerArtifact) -> list[Row]:
        """Return the rows of the table "ablation": the `inner` model as trained, and as refined."""
        (q, is_angle), learned = inner.fit.get_coordinates(), inner.fit.hamiltonian
        variables = {f"q{i + 1}": column for i, column in enumerate(q.T)}
        if learned:
            model = build_ode_model(is_angle, 2, learned.degree, learned.frequency_scale)
            states = torch.as_tensor(np.hstack([q, inner.timeline.differentiate(q, is_angle)]))
            coefficients = torch.as_tensor(learned.coefficients).double()
            variables["energy"] = model.compute_energy(coefficients, states).numpy()
        rows = []
        for label, analysis in (
            ("no", replace(self.analysis, variables=variables)),
            ("yes", self.analysis),
        ):
            cells = Scorer(self.name, analysis, self.dataset, self.truth).score_variables()
            rows.append([inner.variant, label, cells[0], cells[1], cells[3]])
        return rows

    def match_figure_quantities(self) -> list[Match]:
        """Match a simulation's state variables, and the curves of the paper's figure of it."""
        learned, true = (
            {name: values for name, values in variables.items() if name != "energy"}
            for variables in (self.analysis.variables, self.dataset.truth.variables)
        )
        return self.match_variables(learned, true | self.dataset.truth.overlays)


def score_case(parent: Path, case: Case) -> CaseScores:
    """Run `case` under the directory `parent`, and score it."""
    run = case.create_run(parent)
    analysis = run.analyze_variant(Variant.HPI_VAE)
    model = run.train_variant(Variant.HPI_VAE)
    dataset, inner = model.dataset, model.inner
    if dataset.truth:
        truth = compute_simulation_truth(dataset)
    else:
        truth = REAL_VIDEO_TRUTH.get(case.name) or compute_scene_truth(
            case.source(case.create_rng())
        )
    scorer = Scorer(case.name, analysis, dataset, truth)
    mode_rows, coverages = scorer.score_modes()
    tables = {
        "variables": [scorer.score_variables()],
        "modes": mode_rows,
        "dynamics": [scorer.score_dynamics()],
        "forecast": scorer.score_forecasts(inner.timeline),
        "ablation": [],
    }
    correlations: dict[str, list[str]] = {}
    for variant in Variant if case.name in FIGURE_CASES else ():
        scorer = Scorer(case.name, run.analyze_variant(variant), dataset, truth)
        if variant.is_variational:
            tables["ablation"] += scorer.score_ablation(run.train_variant(variant).inner)
        for match in scorer.match_figure_quantities():
            correlations.setdefault(match.true_name, []).append(f"{match.correlation:.3f}")
    return CaseScores(tables, coverages, correlations)


def main() -> None:
    """Print the tables of docs/accuracy.md."""
    args, cases = parse_arguments(__doc__, CASES)
    scores = map_in_parallel(partial(score_case, args.directory), cases, args.jobs)
    results = dict(zip((case.name for case in cases), scores, strict=True))
    for table, header in TABLE_HEADERS.items():
        rows = [[name, *row] for name, result in results.items() for row in result.tables[table]]
        print_table(["Case", *header], rows)

    coverages = [coverage for result in results.values() for coverage in result.coverages]
    rows = []
    for is_single_video, label in (False, "Many clips"), (True, "One recording"):
        group = [coverage for coverage in coverages if coverage.is_single_video == is_single_video]
        frequency_count = sum(coverage.covers_frequency for coverage in group)
        decay_count = sum(coverage.covers_decay_rate for coverage in group)
        rows.append([label, len(group), frequency_count, decay_count])
    print_table(["Footage", "Modes", "Frequency covered", "Decay covered"], rows)

    rows = [
        [name, quantity, *cells]
        for name, result in results.items()
        for quantity, cells in result.variant_correlations.items()
    ]
    print_table(["System", "True quantity", *Variant], rows)


if __name__ == "__main__":
    main()
