"""Runs a trained model on new frames of the same scene. No trained artifact is modified."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from statevar.analysis.states import estimate_states, satisfies_ode
from statevar.analysis.variables import compute_variables
from statevar.errors import InvalidArgumentError, StatevarError
from statevar.inputs.discovery import find_sources
from statevar.inputs.loading import PreparedFrames, load_frames
from statevar.keypoints.config import PreprocessingConfig
from statevar.keypoints.preprocessing import segment_timeline, stack_frame_pairs
from statevar.models.inference import encode_latents, load_inner_model
from statevar.numerics.devices import initialize_device, to_numpy
from statevar.numerics.timeline import Split, Timeline
from statevar.options import TimingOptions, check_positive
from statevar.report.notes import describe_timing
from statevar.stages.inspect import load_analysis
from statevar.storage.artifacts import OuterArtifact, load_trained_model
from statevar.storage.csv_writer import write_variables_csv
from statevar.storage.frame_writer import store_in_temporary_file
from statevar.storage.outputs import check_outputs
from statevar.storage.run_directory import RunDirectory
from statevar.storage.signatures import OutputKind
from statevar.training.frame_cache import FrameCache
from statevar.training.frame_encoder import FrameEncoder
from statevar.variants import Variant

_ODE_VIOLATION_NOTE = (
    "No energy is given: this motion does not follow the learned law. Check the frame rate, and "
    "that nothing pushes the system."
)


@dataclass(frozen=True, kw_only=True)
class InferenceResult:
    """The state variables of new frames. Each sequence has one entry per frame."""

    model: str
    source: list[str]
    frame: np.ndarray  # index within the source
    time: np.ndarray  # within the source
    time_unit: str
    variables: dict[str, np.ndarray]
    excluded_count: int
    notes: list[str]


def _build_mismatch_error(inputs: Sequence[Path], measurement: str) -> StatevarError:
    others = f" and {len(inputs) - 1} more" * (len(inputs) > 1)
    return StatevarError(
        f"The model does not fit {inputs[0]}{others}: {measurement}. Use the same scene, camera "
        "position, lighting and range of poses, or train a new model with `statevar run` and "
        "another --dir."
    )


def _encode_frames(
    prepared: PreparedFrames,
    outer: OuterArtifact,
    inputs: Sequence[Path],
    device: torch.device,
    config: PreprocessingConfig,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the outer latents (frames, 32), and the mask of frames that they reconstruct."""
    encoder = FrameEncoder(
        outer.load_model(), FrameCache(prepared.frames, device), outer.fit.pixel_std
    )
    latents, frame_fvu = map(to_numpy, encoder.encode_frames())
    median, training_median = np.median(frame_fvu), np.median(outer.fit.frame_fvu)
    ratio = config.new_input_fvu_ratio
    if median > (limit := max(config.new_input_fvu_limit, ratio * training_median)):
        raise _build_mismatch_error(
            inputs,
            f"the median reconstruction FVU is {median:.2g}, above the limit of {limit:.2g} "
            f"(training median {training_median:.2g})",
        )
    return latents, frame_fvu <= max(outer.preprocessing.outlier_limit, ratio * median)


def apply_model(
    directory: RunDirectory,
    inputs: Sequence[Path],
    model: str | None = None,
    timing: TimingOptions = TimingOptions(),
    *,
    csv_path: Path | None = None,
    metres_per_pixel: float | None = None,
    seed: int = 0,
    device: str | None = None,
    config: PreprocessingConfig = PreprocessingConfig(),
) -> InferenceResult:
    """Compute the variables of `inputs` with `model` (default: the newest).

    The crop, projection and outlier limits are the stored ones. Lengths are in the unit of the
    last `inspect`, unless `metres_per_pixel` is given.
    """
    check_positive(metres_per_pixel=metres_per_pixel)
    if not inputs:
        raise InvalidArgumentError("Give some footage (INPUT).")
    torch_device = initialize_device(device, seed)
    check_outputs((csv_path, OutputKind.CSV), inputs=inputs)
    trained = load_trained_model(directory, model)
    sources, crop = find_sources(inputs, output_directory=directory.path), trained.dataset.crop
    prepared = load_frames(
        sources, store_in_temporary_file, frame_size=crop.frame_size, reference=crop, **vars(timing)
    )
    if trained.dataset.time_unit == "second" and not prepared.has_frame_rate:
        raise StatevarError(f"{sources[0].path} has no frame rate. Give --fps.")
    analysis = load_analysis(directory, trained, seed=seed, device=device)
    physics, transform = analysis.require_physics(), analysis.get_transform(metres_per_pixel)
    latents, is_inlier = _encode_frames(prepared, trained.outer, inputs, torch_device, config)

    fit, x = trained.inner.fit, trained.inner.fit.projection(latents)
    timeline = Timeline(time=prepared.time, clip=prepared.clip, split=np.full(len(x), Split.TEST))
    timeline, dropped_frames = segment_timeline(x, timeline, is_inlier, config)
    if not Variant(trained.inner.variant).is_paired:
        x, is_inlier, _ = stack_frame_pairs(x, timeline)
    q, errors = encode_latents(load_inner_model(fit.weights), x)
    is_inlier = is_inlier & (errors <= fit.outlier_limit)
    if (fraction := 1 - is_inlier.mean()) > (limit := config.new_input_max_outlier_fraction):
        measurement = (
            f"{fraction:.0%} of the frames show unknown poses, above the limit of {limit:.0%}"
        )
        raise _build_mismatch_error(inputs, measurement)

    dynamics, notes = (physics.dynamics, describe_timing(prepared.duplicate_counts, dropped_frames))
    if dynamics and dynamics.encoder_weights:
        q = encode_latents(load_inner_model(dynamics.encoder_weights), x)[0]
    q = np.where(is_inlier[:, None], q[:, fit.is_active], np.nan).astype(float)
    timeline = timeline.exclude_frames(~is_inlier)
    if not (dynamics and dynamics.has_encoder and dynamics.order == 2):
        dynamics = None
    elif not satisfies_ode(q, timeline, dynamics):
        dynamics, notes = None, [*notes, _ODE_VIOLATION_NOTE]
    states = estimate_states(q, transform.is_angle, timeline, dynamics)
    variables = compute_variables(states, list(analysis.variables), transform, dynamics)
    names, indices = [sources[index].name for index in prepared.source_index], prepared.frame_index
    if csv_path:
        write_variables_csv(
            csv_path, names, indices, timeline.time, variables, prepared.duplicate_counts
        )
    return InferenceResult(
        model=trained.name,
        source=names,
        frame=indices,
        time=timeline.time,
        time_unit="second" if prepared.has_frame_rate else "frame",
        variables=variables,
        excluded_count=int(np.isnan(states[:, 0]).sum()),
        notes=prepared.notes + notes,
    )
