"""Formats the result of `inspect` and `run`."""

from typing import TYPE_CHECKING, Any

from statevar.cli.output import Output, Text, build_table
from statevar.errors import InsufficientDataError
from statevar.storage.filenames import DATA_FILE
from statevar.variants import ACTIVE_VARIANCE_THRESHOLD

if TYPE_CHECKING:
    from statevar.storage.artifacts import AnalysisArtifact
    from statevar.storage.run_directory import RunDirectory


def _build_json(analysis: AnalysisArtifact) -> dict[str, Any]:
    modes, table = analysis.modes, analysis.score_table
    equations = analysis.equations
    has_seconds = analysis.time_unit == "second"
    lyapunov = analysis.physics and analysis.physics.lyapunov
    matches = analysis.scores.list_best_matches() if analysis.scores else []
    return {
        "dimension": analysis.result.dimension,
        "verdict": analysis.result.verdict,
        "coordinates": [{"name": n, "kind": kind} for n, kind in analysis.coordinate_kinds.items()],
        "time_unit": analysis.time_unit,
        "frequencies_hz": modes.frequencies.tolist() if has_seconds else None,
        "decay_rates_per_s": modes.decay_rates.tolist() if has_seconds else None,
        "reasons": analysis.result.reasons,
        "notes": analysis.notes,
        "model": analysis.model,
        "beta": analysis.beta,
        "estimate": analysis.estimate,
        "reconstruction_fvu": analysis.reconstruction_fvu,
        "variances": dict(
            zip(analysis.latent_names, analysis.latent_variances.tolist(), strict=True)
        ),
        "velocity_interval": analysis.velocity_interval,
        "candidates": [
            {
                "beta": model.beta,
                "coordinates": model.position_count,
                "angles": model.angle_count,
                "motion_fvu": model.motion_fvu,
                "selected": model is table.selected,
            }
            for model in table.models
        ]
        if table
        else [],
        "correlations": {
            true_name: {"variable": name, "r": r, "error_degrees": error}
            for true_name, name, r, error in matches
        },
        "units": {name: analysis.get_unit(name) for name in analysis.variables if name[0] != "d"},
        "frequency_intervals_hz": modes.frequency_intervals.tolist() if has_seconds else None,
        "decay_intervals_per_s": modes.decay_intervals.tolist() if has_seconds else None,
        "equilibria": [
            {"position": analysis.get_transform().to_positions(q).tolist(), "stable": is_stable}
            for q, is_stable in zip(modes.equilibria, modes.is_stable.tolist(), strict=True)
        ],
        "lyapunov": lyapunov
        and {
            "exponent": lyapunov.exponent,
            "horizon": lyapunov.horizon,
            "chaotic": lyapunov.is_chaotic,
        },
        "equations": equations.format_lines() if equations else [],
        "equation_terms": equations.terms if equations else {},
    }


def _format_evidence(analysis: AnalysisArtifact) -> Text:
    from statevar.report import summary

    variances = (
        [name, f"{variance:.3g}", "yes" if variance > ACTIVE_VARIANCE_THRESHOLD else "no"]
        for name, variance in zip(analysis.latent_names, analysis.latent_variances, strict=True)
    )
    beta = f", beta {analysis.beta:g}" if analysis.beta else ""
    text: Text = [
        f"{analysis.model}{beta}, reconstruction loss {analysis.reconstruction_fvu:.2g}",
        build_table(["Latent", "Variance", f"Above {ACTIVE_VARIANCE_THRESHOLD}"], variances),
    ]
    text += filter(None, [summary.describe_velocity_unit(analysis)])
    if table := analysis.score_table:
        text.append(build_table(summary.MODEL_COLUMNS, summary.list_model_rows(table)))
    for scores in table.predictions if table else []:
        names = [f"q{i + 1}" for i in range(len(scores.from_state))]
        errors = scores.get_fvu_by_input()
        rows = ([f"from {name}", *map("{:.4f}".format, row)] for name, row in errors.items())
        text.append(build_table([f"Unexplained, {scores.lag} frames ahead", *names], rows))
    text += filter(None, [summary.describe_estimate(analysis)])
    if analysis.scores:
        rows = (
            [true_name, name, f"{r:.4f}", "" if error is None else f"{error:.2f} degrees"]
            for true_name, name, r, error in analysis.scores.list_best_matches()
        )
        header = ["True variable", "Nearest learned", "Correlation", "Mean error"]
        text.append(build_table(header, rows))
    return text


def format_analysis(analysis: AnalysisArtifact, *, with_evidence: bool = False) -> Output:
    """Format `analysis`. With `with_evidence`, the text starts with the diagnostic tables."""
    from statevar.report.summary import describe_physics, format_headline

    values = _build_json(analysis)
    return values, [
        *(_format_evidence(analysis) if with_evidence else []),
        format_headline(analysis),
        *describe_physics(analysis),
        *(f"Equation: {line}" for line in values["equations"]),
        *(f"Note: {note}" for note in analysis.notes),
    ]


def format_failure(error: InsufficientDataError, directory: RunDirectory) -> Output:
    """Format the result of a run that `error` stopped before a model was trained."""
    from statevar.dimension.results import Verdict
    from statevar.report.summary import UNDETERMINED_HEADLINE
    from statevar.storage.dataset import DatasetMetadata

    time_unit = directory.read(DATA_FILE, DatasetMetadata).time_unit
    rates: list[float] | None = [] if time_unit == "second" else None
    values: dict[str, Any] = {"dimension": None, "verdict": Verdict.UNDETERMINED, "coordinates": []}
    values |= {"time_unit": time_unit, "frequencies_hz": rates, "decay_rates_per_s": rates}
    values |= {"reasons": [error.reason], "notes": [str(error)]}
    return values, [UNDETERMINED_HEADLINE, f"Note: {error}"]
