"""Integrates the stored ODE model from one frame, and renders the result beside the input."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from statevar.analysis.forecast import Forecaster, ForecastHorizon
from statevar.analysis.variables import compute_variables
from statevar.errors import StatevarError
from statevar.models.inference import render_poses
from statevar.numerics.devices import initialize_device
from statevar.numerics.timeline import Split, Timeline
from statevar.options import check_positive
from statevar.progress import track_items, track_task
from statevar.report.forecast_video import render_side_by_side
from statevar.stages.inspect import complete_analysis, load_analysis
from statevar.storage.artifacts import load_trained_model
from statevar.storage.csv_writer import write_variables_csv
from statevar.storage.outputs import check_outputs
from statevar.storage.run_directory import RunDirectory
from statevar.storage.signatures import OutputKind

_MAX_STEP_COUNT = 100_000
_DEFAULT_PLAYBACK_FPS = 30  # for input that has no frame rate


@dataclass(frozen=True, kw_only=True)
class ForecastResult:
    """A predicted trajectory. Each array has one entry per step, the start included."""

    model: str
    clip: int
    frame: int  # index of the start within the clip
    source: str
    time: np.ndarray  # on the source's clock
    time_unit: str
    variables: dict[str, np.ndarray]
    horizon: ForecastHorizon | None
    notes: list[str]


def _select_start(
    timeline: Timeline, is_valid: np.ndarray, clip: int | None, frame: int | None
) -> int:
    """Return the row of data.h5 to start from. `is_valid` marks those whose state is known."""
    default = np.append(
        np.flatnonzero(is_valid & (timeline.split == Split.TEST)), is_valid.argmax()
    )[0]
    if clip is None and frame is None:
        return int(default)
    clips, clip = timeline.list_clips(), int(timeline.clip[default]) if clip is None else clip
    if not 0 <= clip < len(clips):
        raise StatevarError(f"--clip {clip} does not exist: they run from 0 to {len(clips) - 1}.")
    rows = clips[clip]
    frame = int(is_valid[rows].argmax()) if frame is None else frame
    if not 0 <= frame < len(rows):
        raise StatevarError(f"--frame {frame} is not in clip {clip}: 0 to {len(rows) - 1}.")
    if not is_valid[rows[frame]]:
        valid = np.flatnonzero(is_valid[rows])
        advice = (
            f"--frame {valid[np.abs(valid - frame).argmin()]}" if len(valid) else "another --clip"
        )
        raise StatevarError(
            f"The state at frame {frame} of clip {clip} is not known: that frame or its neighbors "
            f"were excluded. Try {advice}."
        )
    return int(rows[frame])


def forecast_motion(
    directory: RunDirectory,
    seconds: float,
    model: str | None = None,
    *,
    clip: int | None = None,
    frame: int | None = None,
    csv_path: Path | None = None,
    video_path: Path | None = None,
    metres_per_pixel: float | None = None,
    seed: int = 0,
    device: str | None = None,
) -> ForecastResult:
    """Predict `seconds` of motion (frames, if there is no frame rate) from `frame` of `clip`.

    The defaults are the newest `model` and the first test frame.
    """
    check_positive(seconds=seconds, metres_per_pixel=metres_per_pixel)
    torch_device = initialize_device(device, seed)
    check_outputs((csv_path, OutputKind.CSV), (video_path, OutputKind.VIDEO))
    if video_path:
        from statevar.storage.video_writer import check_video_suffix, write_video  # imports PyAV

        check_video_suffix(video_path)
    trained = load_trained_model(directory, model)
    dataset, inner = trained.dataset, trained.inner
    timeline = replace(dataset.timeline, time=inner.timeline.time)  # clips as the user knows them
    if seconds / (interval := timeline.compute_interval()) > _MAX_STEP_COUNT:
        raise StatevarError(
            f"--seconds {seconds:g} is too long. The limit is {_MAX_STEP_COUNT} frames, which is "
            f"{_MAX_STEP_COUNT * interval:.0f} here."
        )
    analysis = load_analysis(directory, trained, seed=seed, device=device)
    physics = analysis.require_physics()
    if (dynamics := physics.dynamics) is None:
        raise StatevarError(f"{trained.name} has no law of motion. {physics.notes[0]}")
    forecaster = Forecaster(dynamics, physics.states, inner.timeline)
    start = _select_start(timeline, forecaster.find_valid_starts(), clip, frame)
    analysis = complete_analysis(analysis, trained, torch_device)

    steps = np.arange(max(1, round(seconds / interval)) + 1)
    with track_task("Integrating"):
        states, notes = forecaster.forecast_from(start, interval * steps)
    rows = np.flatnonzero(dataset.clip == dataset.clip[start])
    time = timeline.time[start] + interval * steps
    transform = analysis.get_transform(metres_per_pixel)
    source = dataset.source_names[dataset.source_index[start]]
    variables = compute_variables(states, list(analysis.variables), transform, dynamics)
    if csv_path:
        indices = dataset.frame_index[start] + inner.timeline.strides[start] * steps
        write_variables_csv(csv_path, [source] * len(time), indices, time, variables)
    if video_path and (weights := analysis.pose_decoder_weights):
        poses = states[np.isfinite(states).all(axis=1), : len(dynamics.is_angle)]
        images = render_poses(
            poses, dynamics.is_angle, weights, trained.outer.load_model().to(torch_device)
        )
        nearest = np.rint(np.interp(time, timeline.time[rows], rows)).astype(int)
        nearest[time > timeline.time[rows[-1]] + interval / 2] = -1
        images = render_side_by_side(dataset.frames, nearest[: len(poses)], images)
        fps = 1 / interval if dataset.time_unit == "second" else _DEFAULT_PLAYBACK_FPS
        write_video(video_path, track_items(images, "Rendering", len(poses)), fps)
    return ForecastResult(
        model=trained.name,
        clip=int(dataset.clip[start]),
        frame=start - int(rows[0]),
        source=source,
        time=time,
        time_unit=dataset.time_unit,
        variables=variables,
        horizon=analysis.backtest.horizon if analysis.backtest else None,
        notes=notes,
    )
