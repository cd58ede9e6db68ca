"""Formats results as the sentences and values that the terminal and the HTML report share."""

import math
from typing import Any

import numpy as np

from statevar.analysis.forecast import FORECAST_TOLERANCE, ForecastHorizon
from statevar.analysis.modes import CONFIDENCE_LEVEL
from statevar.dimension.results import ScoreTable
from statevar.storage.artifacts import AnalysisArtifact

UNDETERMINED_HEADLINE = "This footage cannot tell how many state variables the system has."
VERDICT_DESCRIPTIONS = {
    "determined": "The count passed every check.",
    "lower-bound": "The count failed a check, so there may be more.",
    "undetermined": "No count is given, since any would be a guess.",
    "unchecked": "This is the model's own count. For one that is checked, train pi-vae or "
    "hpi-vae without --beta.",
}
MODEL_COLUMNS = ["Beta", "Coordinates", "Angles", "Motion unexplained", "Selected"]
FREQUENCY_UNITS = {"second": "Hz", "frame": "cycles a frame"}  # by time unit
_SYMBOLS = {"second": "s", "radian": "rad", "pixel": "px", "metre": "m", "arbitrary": "arb. units"}
_COORDINATE_DESCRIPTIONS = {
    "radian": "an angle, in radians",
    "pixel": "linear, in pixels",
    "metre": "linear, in metres",
    "arbitrary": "linear",
}


def _format_list(items: list[str]) -> str:
    """Join `items` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_unit(unit: str) -> str:
    """Abbreviate `unit`, such as "pixel/second" to "px/s"."""
    return "/".join(_SYMBOLS.get(part, part) for part in unit.split("/"))


def format_flags(settings: dict[str, Any], seed: int) -> str:
    """Format an artifact's `settings` and `seed` as command-line flags.

    The `inputs` setting is omitted, because reports are shared and paths are private.
    """
    settings = settings | {"seed": seed}
    return " ".join(
        f"--{name.replace('_', '-')} {','.join(map(str, np.ravel(argument)))}"
        for name, value in settings.items()
        if name != "inputs" and value is not None
        for argument in (value if name == "ignore" else [value])
    )


def format_headline(analysis: AnalysisArtifact) -> str:
    """Return one sentence that states the dimension, qualified by the verdict."""
    result = analysis.result
    variables = f"{result.dimension} state variable{'' if result.dimension == 1 else 's'}"
    return {
        "determined": f"This system has {variables}.",
        "lower-bound": f"This system has at least {variables}.",
        "undetermined": UNDETERMINED_HEADLINE,
        "unchecked": f"The {analysis.model} model counts {variables}. This count is unchecked.",
    }[result.verdict]


def format_dimension(dimension: int | None, verdict: str) -> str:
    """Format `dimension` for a table cell, qualified by `verdict`."""
    text_by_verdict = {"lower-bound": f"at least {dimension}", "undetermined": "cannot tell"}
    return text_by_verdict.get(verdict, str(dimension))


def _format_fvu(fvu: float) -> str:
    return "under 0.01%" if fvu < 1e-4 else f"{100 * min(fvu, 0.99):.2g}%"


def describe_diagnostics(analysis: AnalysisArtifact) -> list[str]:
    """Return sentences on what the verdict's checks measured, whether they passed or failed."""
    if not (analysis.result.dimension and (table := analysis.score_table) and table.predictions):
        return []
    count, scores = table.selected.position_count, table.predictions[0]
    same_size_count = sum(model.position_count == count for model in table.models)
    return [
        f"Of the {len(table.models)} models that were trained and scored, {same_size_count} kept "
        f"{count} coordinate{'' if count == 1 else 's'}. The selected one leaves "
        f"{_format_fvu(table.selected.motion_fvu)} of the motion unexplained, and the best leaves "
        f"{_format_fvu(min(model.motion_fvu for model in table.models))}.",
        "The next move is predicted from the present state with "
        f"{_format_fvu(scores.from_state.max())} unexplained, and from a longer history with "
        f"{_format_fvu(scores.from_history.max())}. If the history did far better, a variable "
        "would be missing.",
    ]


def describe_velocity_unit(analysis: AnalysisArtifact) -> str:
    """Return a sentence on the unit of time of the velocities' variances, or "" without any."""
    if interval := analysis.velocity_interval:
        return f"Velocities are displacements per lag of {interval:.3g} {analysis.time_unit}s."
    is_rescaled = "dq1" in analysis.latent_names  # format 1
    return "Velocities are scaled to the variance of the slowest position." * is_rescaled


def describe_estimate(analysis: AnalysisArtifact) -> str:
    """Return sentences that compare the intrinsic-dimension estimate with the dimension.

    A second-order dimension is compared with the nearest even number. A loop has dimension 1.
    """
    result, estimate = analysis.result, analysis.estimate
    if estimate is None:
        return ""
    text = f"The estimator of intrinsic dimension reads {estimate:.2f}."
    expected = 1 if result.is_closed_orbit else result.dimension
    tolerance = 1 if result.is_second_order and not result.is_closed_orbit else 0.5
    if expected is None or abs(estimate - expected) < tolerance:
        return text
    if estimate > expected:
        return f"{text} That is above {expected}: noise and few starts make it read high."
    return f"{text} That is below {expected}: it counts only the directions that were filmed."


def list_model_rows(table: ScoreTable) -> list[list[object]]:
    """Return the cells of each model of `table`, for `MODEL_COLUMNS`."""
    return [
        [
            "-" if model.beta is None else f"{model.beta:g}",
            model.position_count,
            "-" if model.angle_count is None else model.angle_count,
            f"{model.motion_fvu:.4f}",
            "yes" if index == table.selected_index else "",
        ]
        for index, model in enumerate(table.models)
    ]


def format_measurement(value: float, interval: np.ndarray) -> str:
    """Format "value +- margin" for `interval` (low, high), to the margin's second digit."""
    margin = max(float(interval[1] - value), 1e-6)
    digits = max(0, 1 - math.floor(math.log10(margin)))
    return f"{value:z.{digits}f} +- {margin:.{digits}f}"


def _describe_coordinates(analysis: AnalysisArtifact) -> str:
    names = analysis.coordinate_kinds
    items = [f"{name} ({_COORDINATE_DESCRIPTIONS[analysis.get_unit(name)]})" for name in names]
    subject = "coordinate is" if len(names) == 1 else "coordinates are"
    velocities = ", with its velocity" if len(names) == 1 else ", with their velocities"
    suffix = velocities if analysis.result.is_second_order else ""
    return f"The {subject} {_format_list(items)}{suffix}."


def _describe_modes(analysis: AnalysisArtifact) -> list[str]:
    modes, time_unit = analysis.modes, analysis.time_unit
    sentences = [
        f"It oscillates at {format_measurement(frequency, modes.frequency_intervals[i])} "
        f"{FREQUENCY_UNITS[time_unit]}, with an amplitude decay rate of "
        f"{format_measurement(modes.decay_rates[i], modes.decay_intervals[i])} per {time_unit}."
        for i, frequency in enumerate(modes.frequencies)
    ]
    if sentences:
        sentences.append(f"The margins are {CONFIDENCE_LEVEL:.0%} intervals.")
    if len(modes.equilibria):
        other_equilibria = [
            f"({', '.join(f'{x:z.2f}' for x in analysis.get_transform().to_positions(q))})"
            f" ({'stable' if is_stable else 'unstable'})"
            for q, is_stable in zip(modes.equilibria[1:], modes.is_stable[1:], strict=True)
        ]
        sentences.append("Zero is the stable equilibrium.")
        if other_equilibria:
            sentences[-1] += f" It also balances at {_format_list(other_equilibria)}."
    return sentences


def describe_physics(analysis: AnalysisArtifact) -> list[str]:
    """Return sentences on the coordinates, modes, equilibria, energy and Lyapunov exponent."""
    if analysis.physics is None:
        return []
    sentences = [_describe_coordinates(analysis), *_describe_modes(analysis)]
    if analysis.get_energy_function():
        sentences.append("A Hamiltonian fits. The energy's scale and zero are arbitrary.")
    if lyapunov := analysis.physics.lyapunov:
        sentences.append(
            f"The motion is {'chaotic' if lyapunov.is_chaotic else 'regular'}: over "
            f"{lyapunov.horizon:g} {analysis.time_unit}s, its largest Lyapunov exponent is "
            f"{lyapunov.exponent:z.2g} per {analysis.time_unit}."
        )
    return sentences


def describe_forecast_horizon(horizon: ForecastHorizon | None, time_unit: str) -> str:
    """State for how long forecasts stay within tolerance. `horizon` is None without a backtest."""
    if horizon is None:
        return "There are too few test frames to tell for how long it can be trusted."
    duration, degrees = f"{horizon.duration:.3g} {time_unit}s", np.degrees(FORECAST_TOLERANCE)
    tolerance = f"{degrees:.0f} degrees, or {FORECAST_TOLERANCE:.0%} of a standard deviation"
    if horizon.is_lower_bound:
        return (
            f"It can be trusted for at least {duration}, the longest that could be checked: most "
            f"trials on test frames stay within {tolerance}."
        )
    return (
        f"It can be trusted for about {duration}. After that, most trials on test frames are off "
        f"by {tolerance}."
    )
