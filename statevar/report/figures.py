"""The report's figures. The templates call the public functions."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from statevar.analysis.energy import EnergyFunction
from statevar.analysis.forecast import Backtest
from statevar.models.results import TrainingHistory
from statevar.numerics.sampling import subsample_evenly
from statevar.report.plotting import (
    COLORS,
    add_legend,
    create_figure,
    export_figure,
    format_log_ticks,
)
from statevar.report.sliders import MAX_DISPLAYED_COORDINATES, Slider
from statevar.report.summary import format_unit
from statevar.storage.artifacts import AnalysisArtifact
from statevar.storage.dataset import SimulationTruth
from statevar.variants import ACTIVE_VARIANCE_THRESHOLD

_MAX_MARKERS_PER_PORTRAIT, _MAX_MARKERS_PER_PAGE = 3000, 9000  # these bound the file size


def _format_label(analysis: AnalysisArtifact, name: str) -> str:
    unit = analysis.time_unit if name == "time" else analysis.get_unit(name)
    return f"{name} ({format_unit(unit)})"


def _parse_coordinate_index(name: str) -> int:
    """Return the zero-based index in a variable's `name`: 1 for q2 and dq2, and 0 for energy."""
    return int("".join(filter(str.isdigit, name)) or 1) - 1


def _get_line_style(name: str) -> dict[str, Any]:
    cycle, color_index = divmod(_parse_coordinate_index(name), len(COLORS))
    return {"label": name, "color": COLORS[color_index], "linestyle": "-." if cycle else "-"}


def _break_at_wraps(time: np.ndarray, values: np.ndarray, kind: str) -> tuple[np.ndarray, ...]:
    """Return `time` and `values`, with NaN inserted at each wraparound if `kind` is "angle"."""
    wraps = np.flatnonzero((np.abs(np.diff(values)) > np.pi) & (kind == "angle")) + 1
    return np.insert(time, wraps, np.nan), np.insert(values, wraps, np.nan)


def _plot_variables(
    analysis: AnalysisArtifact, names: list[str], frame_indices: np.ndarray
) -> tuple[Figure, dict[str, Axes]]:
    """Plot `names` against time, on one axes per prefix and unit. Also return each name's axes."""
    groups = defaultdict(list)
    for name in names:
        groups[name.rstrip("0123456789"), analysis.get_unit(name)].append(name)
    figure, all_axes = create_figure(len(groups))
    time, axes_by_name = analysis.time[frame_indices], {}
    for axes, ((prefix, unit), group) in zip(all_axes, groups.items(), strict=True):
        axes.set_ylabel(f"{prefix if len(group) > 1 else group[0]}\n({format_unit(unit)})")
        for name in group:
            values, kind = analysis.variables[name], analysis.coordinate_kinds.get(name, "linear")
            axes.plot(*_break_at_wraps(time, values[frame_indices], kind), **_get_line_style(name))
            axes_by_name[name] = axes
        if len(group) > 1:
            add_legend(axes)
    figure.align_ylabels()
    time_limits = time[0], max(time[-1], time[0] + 1e-9)
    all_axes[-1].set(xlabel=_format_label(analysis, "time"), xlim=time_limits)
    return figure, axes_by_name


@export_figure
def plot_time_series(analysis: AnalysisArtifact, frame_indices: np.ndarray) -> Figure:
    """Plot the positions, the velocities and any finite energy at `frame_indices` against time."""
    names = [
        name
        for name, values in analysis.variables.items()
        if _parse_coordinate_index(name) < MAX_DISPLAYED_COORDINATES
        and (name != "energy" or np.isfinite(values).any())
    ]
    figure, axes_by_name = _plot_variables(analysis, names, frame_indices)
    if axes := axes_by_name.get("energy"):
        # Use the range of the whole dataset. Autoscaling would magnify a constant energy's noise.
        limits = np.nanquantile(analysis.variables["energy"], [0.01, 0.99])
        axes.update_datalim([(0, limit) for limit in limits], updatex=False)
        axes.autoscale(axis="y")
    return figure


@export_figure
def plot_forecast(analysis: AnalysisArtifact, backtest: Backtest) -> Figure:
    """Plot the trial of `backtest` that has the median error, over the measured positions."""
    trial = np.argsort(np.median(backtest.errors, axis=1))[len(backtest.errors) // 2]
    frame_indices = backtest.frames[trial]
    positions = analysis.get_transform().to_positions(backtest.poses[trial])
    figure, axes_by_name = _plot_variables(analysis, list(analysis.coordinate_kinds), frame_indices)
    for axes in figure.axes:
        for line in axes.lines:
            line.set(linewidth=3, alpha=0.5)
        axes.set_ylim(axes.get_ylim())  # a diverging forecast must not rescale the measurements
    for (name, kind), values in zip(analysis.coordinate_kinds.items(), positions.T, strict=True):
        trajectory = _break_at_wraps(analysis.time[frame_indices], values, kind)
        axes_by_name[name].plot(*trajectory, "k--", linewidth=0.9)
    return figure


def list_phase_planes(analysis: AnalysisArtifact) -> list[tuple[str, str]]:
    """Pair each coordinate with its velocity, or with the next coordinate if first order."""
    names = list(analysis.coordinate_kinds)[:MAX_DISPLAYED_COORDINATES]
    if analysis.result.is_second_order:
        return [(name, f"d{name}") for name in names]
    return list(pairwise(names))


@export_figure
def plot_phase_portrait(analysis: AnalysisArtifact, x_name: str, y_name: str) -> Figure:
    """Scatter the variable `y_name` against `x_name`, colored by energy if any, or else by time."""
    x, y = analysis.variables[x_name], analysis.variables[y_name]
    color_name = "energy" if analysis.get_energy_function() else "time"
    colors = analysis.variables.get(color_name, analysis.time)
    plane_count = len(list_phase_planes(analysis))
    max_count = min(_MAX_MARKERS_PER_PORTRAIT, _MAX_MARKERS_PER_PAGE // plane_count)
    rows = subsample_evenly(np.flatnonzero(np.isfinite(x + y + colors)), max_count)
    figure, (axes,) = create_figure(min_height=3.1)
    markers = axes.scatter(x[rows], y[rows], s=5, c=colors[rows], linewidths=0, rasterized=True)
    figure.colorbar(markers, label=_format_label(analysis, color_name))
    axes.set(xlabel=_format_label(analysis, x_name), ylabel=_format_label(analysis, y_name))
    return figure


def group_sliders_by_unit(
    analysis: AnalysisArtifact, sliders: list[Slider]
) -> dict[str, list[Slider]]:
    """Map each unit to the `sliders` whose coordinate has it."""
    groups = defaultdict(list)
    for slider in sliders:
        groups[analysis.get_unit(slider.name)].append(slider)
    return groups


@export_figure
def plot_potential(energy_function: EnergyFunction, sliders: list[Slider], unit: str) -> Figure:
    """Plot the potential energy along each of `sliders`, whose coordinates are all in `unit`."""
    figure, (axes,) = create_figure(min_height=3.1)
    for slider in sliders:
        axes.plot(slider.values, energy_function(slider.positions), **_get_line_style(slider.name))
    add_legend(axes)
    axes.set_xlabel(f"position ({format_unit(unit)})")
    axes.set_ylabel(f"potential energy ({format_unit('arbitrary')})")
    return figure


def _normalize_range(values: np.ndarray) -> np.ndarray:
    """Map the finite `values` linearly onto [-1, 1], or to 0 if they are constant."""
    finite = values[np.isfinite(values)]
    if not len(finite) or not np.ptp(finite):
        return values * 0
    return 2 * (values - finite.min()) / np.ptp(finite) - 1


@export_figure
def plot_latents(
    analysis: AnalysisArtifact, frame_indices: np.ndarray, truth: SimulationTruth | None
) -> Figure:
    """Plot the coordinates and `truth` overlays in [-1, 1], as in the paper's Figures 3 to 5."""
    figure, (axes,) = create_figure(min_height=2.4)
    time = analysis.time[frame_indices]
    for name, kind in list(analysis.coordinate_kinds.items())[:MAX_DISPLAYED_COORDINATES]:
        values = analysis.variables[name][frame_indices]
        if kind == "angle":  # wrap just below the minimum, which an oscillation never crosses
            min_angle = np.unwrap(values[np.isfinite(values)]).min(initial=np.pi)
            values = (values - min_angle + 1e-9) % (2 * np.pi)
        line_time, values = _break_at_wraps(time, values, kind)
        axes.plot(line_time, _normalize_range(values), **_get_line_style(name))
    overlays = truth.overlays if truth else {}
    for name, line_style in zip(overlays, ["--", ":", "-."], strict=False):
        values = _normalize_range(overlays[name][frame_indices])
        axes.plot(time, values, line_style, color="0.35", linewidth=1, label=name)
    axes.set(xlabel=_format_label(analysis, "time"), ylabel="value (scaled)")
    add_legend(axes)
    return figure


@export_figure
def plot_latent_variances(analysis: AnalysisArtifact) -> Figure:
    """Plot each latent's variance on a log scale, with the threshold above which it is active."""
    figure, (axes,) = create_figure()
    axes.bar(analysis.latent_names, analysis.latent_variances, color=COLORS[0])
    axes.axhline(ACTIVE_VARIANCE_THRESHOLD, color=COLORS[1], linestyle="--", label="threshold")
    axes.set_ylim(1e-6, 3 * max(1, analysis.latent_variances.max()))
    axes.set(xlabel="latent", ylabel="variance (the prior's is 1)", yscale="log")
    axes.tick_params("x", labelrotation=90 if len(analysis.latent_names) > 10 else 0)
    format_log_ticks(axes.yaxis)
    add_legend(axes)
    return figure


@export_figure
def plot_beta_sweep(
    analysis: AnalysisArtifact, fixed_beta_analyses: list[AnalysisArtifact]
) -> Figure:
    """Plot the coordinate count against beta, for `analysis` and models trained with `--beta`."""
    figure, (axes,) = create_figure()
    axes.set(xscale="log", xlabel="beta (weight of reconstruction)", ylabel="coordinates kept")
    if (sweep := analysis.sweep) and (table := analysis.score_table) and table.selected.beta:
        axes.plot(sweep.beta, sweep.position_counts, "o-", color=COLORS[0], label="trained")
        selected = table.selected.beta, table.selected.position_count
        axes.plot(*selected, "o", color="0.2", fillstyle="none", markersize=12, label="selected")
    if fixed_beta_analyses:
        betas = [other.beta or 0 for other in fixed_beta_analyses]
        counts = [len(other.coordinate_kinds) for other in fixed_beta_analyses]
        axes.plot(betas, counts, "s", color=COLORS[1], label="given with --beta")
    format_log_ticks(axes.xaxis)
    axes.set_ylim(0, axes.dataLim.y1 + 1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    add_legend(axes)
    return figure


@export_figure
def plot_training_history(history: TrainingHistory) -> Figure:
    """Plot the training loss, and the validation loss if recorded, against the step."""
    figure, (axes,) = create_figure(min_height=2.4)
    for name, color in zip(["training", "validation"], COLORS, strict=False):
        if np.isfinite(losses := getattr(history, name)).any():
            axes.plot(history.step, losses, ".-", label=name, color=color)
    axes.set(xlabel="training step", ylabel="loss (no unit)")
    add_legend(axes)
    return figure
