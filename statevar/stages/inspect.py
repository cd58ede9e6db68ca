"""Stage 5: inner-V.h5 to analysis-V.h5."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from statevar.analysis.config import AnalysisConfig
from statevar.analysis.equations import find_equations
from statevar.analysis.forecast import Forecaster
from statevar.analysis.physics import Physics, analyze_physics
from statevar.analysis.scoring import Scores, score_ground_truth, score_variables
from statevar.analysis.variables import compute_variables, list_variable_names
from statevar.dimension.assessment import assess_dimension
from statevar.dimension.config import DimensionConfig
from statevar.dimension.results import DimensionResult, ScoreTable
from statevar.identification.config import IdentificationConfig
from statevar.identification.measurements import collect_measurements
from statevar.identification.model_search import identify_system
from statevar.inputs.tables.ground_truth import FrameTimes, GroundTruth, read_ground_truth
from statevar.numerics.devices import initialize_device
from statevar.numerics.timeline import Split
from statevar.options import check_positive
from statevar.progress import log_message
from statevar.report.notes import describe_preprocessing
from statevar.storage.artifacts import (
    AnalysisArtifact,
    DimensionArtifact,
    TrainedModel,
    load_trained_model,
)
from statevar.storage.csv_writer import write_variables_csv
from statevar.storage.filenames import (
    DATA_FILE,
    DIMENSION_FILE,
    format_analysis_filename,
    format_inner_filename,
)
from statevar.storage.header import describe_configs
from statevar.storage.netcdf import save_analysis
from statevar.storage.outputs import check_outputs, is_writable
from statevar.storage.run_directory import RunDirectory
from statevar.storage.signatures import OutputKind
from statevar.training.config import PoseDecoderConfig
from statevar.training.pose_decoder import fit_pose_decoder
from statevar.variants import Variant


@dataclass(frozen=True, kw_only=True)
class InspectConfig:
    """The tuning values of every step of `inspect`."""

    dimension: DimensionConfig = DimensionConfig()
    identification: IdentificationConfig = IdentificationConfig()
    analysis: AnalysisConfig = AnalysisConfig()
    pose_decoder: PoseDecoderConfig = PoseDecoderConfig()


def assess_model(
    model: TrainedModel, device: torch.device, config: DimensionConfig = DimensionConfig()
) -> tuple[DimensionResult, ScoreTable | None]:
    """Return the dimension and verdict of `model`, and the scores that they follow from."""
    outer, variant = model.outer, Variant(model.inner.variant)
    latents = outer.preprocessing.transform_latents(outer.fit.latents)
    frames = model.dataset.frames if outer.has_keypoints else None
    return assess_dimension(model.inner.fit, variant, outer.fit, latents, frames, device, config)


def _fit_physics(model: TrainedModel, result: DimensionResult, config: InspectConfig) -> Physics:
    """Identify the ODE model, and analyze it."""
    outer, inner, variant = model.outer, model.inner, Variant(model.inner.variant)
    measurements = collect_measurements(
        inner.fit,
        outer.fit,
        inner.timeline,
        inner.lag,
        is_closed_orbit=result.is_closed_orbit,
        pixel_size=model.dataset.crop.pixel_size if outer.has_keypoints else None,
    )
    dynamics = identify_system(
        measurements, inner.fit, variant, result, outer.fit.latents, config.identification
    )
    return analyze_physics(measurements, dynamics, variant, result, config.analysis)


def _create_analysis(
    model: TrainedModel, seed: int, device: torch.device, config: InspectConfig
) -> AnalysisArtifact:
    """Decide the dimension and fit the physics. `_add_variables` fills in the other fields."""
    inner, variant = model.inner, Variant(model.inner.variant)
    result, score_table = assess_model(model, device, config.dimension)
    variances = inner.fit.get_latent_variances(is_paired=variant.is_paired)
    has_coordinates = result.dimension and inner.fit.is_active.any()
    return AnalysisArtifact(
        settings={},
        seed=seed,
        dependencies={format_inner_filename(model.name): inner.id, DATA_FILE: model.dataset.id},
        config=describe_configs(*vars(config).values()),
        model=model.name,
        result=result,
        time=inner.timeline.time,
        time_unit=model.dataset.time_unit,
        physics=_fit_physics(model, result, config) if has_coordinates else None,
        latent_names=list(variances),
        latent_variances=np.array(list(variances.values())),
        velocity_interval=inner.lag * inner.timeline.compute_interval()
        if variant.is_paired
        else None,
        beta=inner.fit.beta,
        score_table=score_table,
        sweep=inner.fit.sweep,
        reconstruction_fvu=inner.fit.reconstruction_fvu,
    )


def _get_frame_times(model: TrainedModel) -> FrameTimes:
    return FrameTimes(
        sources=model.dataset.frame_source_names,
        time=model.inner.timeline.time,
        unit=model.dataset.time_unit,
        is_trimmed=model.dataset.settings.get("end") is not None,
    )


def _score_variables(
    model: TrainedModel,
    variables: dict[str, np.ndarray],
    kinds: dict[str, str],
    table: GroundTruth | None,
) -> Scores | None:
    dataset, angles = model.dataset, [name for name, kind in kinds.items() if kind == "angle"]
    if variables and table:
        return score_ground_truth(variables, angles, table)
    if variables and (truth := dataset.truth):
        is_test = dataset.split == Split.TEST
        return score_variables(variables, angles, truth.variables, truth.angles, is_test)
    return None


def complete_analysis(
    analysis: AnalysisArtifact,
    model: TrainedModel,
    device: torch.device,
    config: InspectConfig = InspectConfig(),
) -> AnalysisArtifact:
    """Add the pose decoder and the backtest, if `analysis` is new or was read from format 1."""
    if not (physics := analysis.physics) or analysis.pose_decoder_weights:
        return analysis
    is_angle, latents, backtest = physics.transform.is_angle, model.outer.fit.latents, None
    poses = physics.states[:, : len(is_angle)]
    weights = fit_pose_decoder(poses, is_angle, latents, device, config.pose_decoder)
    if physics.dynamics:
        forecaster = Forecaster(
            physics.dynamics, physics.states, model.inner.timeline, config.analysis
        )
        backtest = forecaster.run_backtest()
    return replace(analysis, pose_decoder_weights=weights, backtest=backtest)


def _add_variables(
    analysis: AnalysisArtifact,
    model: TrainedModel,
    metres_per_pixel: float | None,
    table: GroundTruth | None,
    config: InspectConfig,
) -> AnalysisArtifact:
    """Return `analysis` with its variables, equations, scores and notes in the requested unit."""
    inner, result, variant = model.inner, analysis.result, Variant(model.inner.variant)
    notes, kinds, variables, equations = result.notes + (table.notes if table else []), {}, {}, None
    if physics := analysis.physics:
        transform, dynamics = physics.transform.scale_to_metres(metres_per_pixel), physics.dynamics
        is_angle, is_second_order = transform.is_angle, result.is_second_order
        notes += physics.notes
        names = list_variable_names(
            variant, len(is_angle), dynamics, is_second_order=is_second_order
        )
        variables = compute_variables(physics.states, names, transform, dynamics)
        kinds = dict(zip(names, np.where(is_angle, "angle", "linear").tolist(), strict=False))
        if dynamics and transform.has_units:
            if analysis.variables and analysis.settings["metres_per_pixel"] == metres_per_pixel:
                equations = analysis.equations
            else:
                q = np.column_stack([variables[name] for name in kinds])
                timeline = inner.timeline.exclude_frames(np.isnan(q).any(axis=1))
                equations = find_equations(
                    q, is_angle, timeline, inner.lag, dynamics.order, config.analysis
                )
            notes += [] if equations else ["No short equation of motion fits the held-out frames."]
    return replace(
        analysis,
        coordinate_kinds=kinds,
        variables=variables,
        equations=equations,
        notes=notes + describe_preprocessing(model.dataset, inner, model.outer.preprocessing),
        scores=_score_variables(model, variables, kinds, table),
    )


def _analyze_model(
    directory: RunDirectory,
    model: TrainedModel,
    metres_per_pixel: float | None,
    truth: Path | None,
    seed: int,
    device: torch.device,
    config: InspectConfig,
) -> AnalysisArtifact:
    """Return the model's analysis, and write it unless it is unchanged or read-only."""
    table = read_ground_truth(truth, _get_frame_times(model)) if truth else None
    filename = format_analysis_filename(model.name)
    settings = {"metres_per_pixel": metres_per_pixel, "truth": truth and truth.name}
    estimates = directory.read_if_current(DIMENSION_FILE, DimensionArtifact)
    estimate = estimates.estimate if estimates else None
    analysis = directory.read_if_current(filename, AnalysisArtifact)
    if analysis and analysis.seed == seed:
        directory.check_dependency(format_inner_filename(model.name), model.inner, analysis)
        # data.h5 keeps its id when it is prepared again, although its names and notes may change.
        is_newer = analysis.created > model.dataset.created
        if (
            is_newer
            and not truth
            and (analysis.settings, analysis.estimate) == (settings, estimate)
        ):
            return analysis
    else:
        analysis = _create_analysis(model, seed, device, config)
    analysis = _add_variables(analysis, model, metres_per_pixel, table, config)
    analysis = replace(analysis, settings=settings, estimate=estimate).renew_identity()
    if not is_writable(directory.path / filename):
        log_message(f"{directory.path / filename} is not writable, so the analysis is not stored.")
        return analysis
    analysis = complete_analysis(analysis, model, device, config)
    save_analysis(directory.path / filename, analysis, model.dataset)
    return analysis


def inspect_model(
    directory: RunDirectory,
    model: str | None = None,
    *,
    csv_path: Path | None = None,
    metres_per_pixel: float | None = None,
    truth: Path | None = None,
    seed: int = 0,
    device: str | None = None,
    config: InspectConfig = InspectConfig(),
) -> AnalysisArtifact:
    """Analyze `model` (default: the newest), and write its variables to `csv_path` if given.

    The verdict and the ODE model are reused from the stored analysis if it has the same `seed`.
    `truth` is a table of the user's measurements to score the variables against.
    """
    check_positive(metres_per_pixel=metres_per_pixel)
    check_outputs((csv_path, OutputKind.CSV), inputs=[truth])
    torch_device, trained = initialize_device(device, seed), load_trained_model(directory, model)
    analysis = _analyze_model(
        directory, trained, metres_per_pixel, truth, seed, torch_device, config
    )
    if csv_path:
        dataset = trained.dataset
        names = dataset.frame_source_names
        indices = dataset.frame_index
        duplicates = dataset.duplicate_counts
        write_variables_csv(csv_path, names, indices, analysis.time, analysis.variables, duplicates)
    return analysis


def load_analysis(
    directory: RunDirectory, model: str | TrainedModel, *, seed: int, device: str | None
) -> AnalysisArtifact:
    """Return the stored analysis of `model`, or run `inspect` if it is missing or stale."""
    name = model if isinstance(model, str) else model.name
    analysis = directory.read_if_current(format_analysis_filename(name), AnalysisArtifact)
    analysis = analysis or inspect_model(directory, name, seed=seed, device=device)
    if isinstance(model, TrainedModel):
        directory.check_dependency(format_inner_filename(name), model.inner, analysis)
    return analysis
