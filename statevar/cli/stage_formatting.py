"""Formats the result of each command other than `inspect` and `run`."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from statevar.cli.output import Output, build_table
from statevar.variants import Variant, sort_model_names

if TYPE_CHECKING:
    from statevar.stages.apply import InferenceResult
    from statevar.stages.forecast import ForecastResult
    from statevar.stages.status import RunStatus
    from statevar.storage import artifacts
    from statevar.storage.dataset import DatasetArtifact


def format_dataset(dataset: DatasetArtifact) -> Output:
    """Format the result of `prepare`."""
    frame_count, height, width, _ = dataset.frames.shape
    clip_count, duplicate_count = int(dataset.clip[-1]) + 1, int(dataset.duplicate_counts.sum())
    crop = None if dataset.truth else dataset.crop.box
    values: dict[str, Any] = {"frames": frame_count, "clips": clip_count}
    values |= {"width": width, "height": height, "repeats": duplicate_count}
    values |= {"steadied": dataset.is_stabilized, "crop": crop, "time_unit": dataset.time_unit}
    text = f"Prepared {frame_count} frames of {width} x {height} in {clip_count} clip"
    text += "s" * (clip_count > 1) + (f", cropped to {','.join(map(str, crop))}." if crop else ".")
    text += " The camera's shake was taken out." * dataset.is_stabilized
    text += f" Left out {duplicate_count} repeated frames." * bool(duplicate_count)
    return values | {"notes": dataset.notes}, [text, *(f"Note: {note}" for note in dataset.notes)]


def format_outer(outer: artifacts.OuterArtifact) -> Output:
    """Format the result of `train-outer`."""
    fit, step_count = outer.fit, int(outer.fit.history.step[-1])
    values = {"bottleneck": outer.settings["bottleneck"], "steps": step_count}
    values |= {"reconstruction_fvu": fit.reconstruction_fvu, "prediction_fvu": fit.prediction_fvu}
    values |= {"processes": outer.process_count, "resumed": outer.resumed}
    return values, [
        f"Trained for {step_count} steps. Variance unexplained on test frames: "
        f"{fit.reconstruction_fvu:.3f} reconstructing one, {fit.prediction_fvu:.3f} predicting two."
    ]


def format_estimates(result: artifacts.DimensionArtifact) -> Output:
    """Format the result of `estimate-id`."""
    from statevar.storage.schema import encode_record

    values: dict[str, Any] = {"estimate": result.estimate, "dimension": result.dimension}
    values |= {name: encode_record(getattr(result, name)) for name in ("pairs", "single_frames")}
    pairs, singles = result.pairs.get_by_estimator(), result.single_frames.get_by_estimator()
    rows = (
        [name, *(f"{e.value:.2f} +- {e.spread:.2f}" for e in (pairs[name], singles[name]))]
        for name in pairs
    )
    return values, [
        build_table(["Estimator", "Pairs of frames", "Single frames"], rows),
        f"The estimate is {result.estimate:.2f}. The nearest even dimension is {result.dimension}.",
    ]


def format_inner(inner: artifacts.InnerArtifact) -> Output:
    """Format the result of `train-inner`."""
    fit = inner.fit
    latent_count = fit.count_active_latents(Variant(inner.variant))
    values = {"variant": inner.variant, "tag": inner.settings["tag"], "beta": fit.beta}
    values |= {"active_latents": latent_count, "reconstruction_fvu": fit.reconstruction_fvu}
    beta = f" at beta {fit.beta:g}" if fit.beta else ""
    beta += f" (selected from {len(fit.score_table.models)} models)" if fit.score_table else ""
    return values | {"resumed": inner.resumed}, [
        f"Trained {inner.variant}{beta}: {latent_count} latents in use, "
        f"reconstruction loss {fit.reconstruction_fvu:.2g}."
    ]


def format_inference(result: InferenceResult) -> Output:
    """Format the result of `apply`."""
    frame_count, excluded_count = len(result.time), result.excluded_count
    values = {"model": result.model, "frames": frame_count, "left_out": excluded_count}
    values |= {"time_unit": result.time_unit, "notes": result.notes}
    text = f"Applied {result.model} to {frame_count} frames."
    text += f" Left out, since they look unlike the rest: {excluded_count}." * bool(excluded_count)
    return values, [text, *(f"Note: {note}" for note in result.notes)]


def format_forecast(result: ForecastResult) -> Output:
    """Format the result of `forecast`."""
    from statevar.report.summary import describe_forecast_horizon

    horizon, duration = result.horizon, float(result.time[-1] - result.time[0])
    values = {
        key: getattr(result, key) for key in ("model", "source", "clip", "frame", "time_unit")
    }
    values |= {"duration": duration, "trusted_for": horizon and horizon.duration}
    values |= {"trusted_at_least": horizon and horizon.is_lower_bound, "notes": result.notes}
    return values, [
        f"Forecast {duration:.4g} {result.time_unit}s from frame {result.frame} of clip "
        f"{result.clip} ({result.source}).",
        describe_forecast_horizon(horizon, result.time_unit),
        *(f"Note: {note}" for note in result.notes),
    ]


def format_report(report: artifacts.ReportArtifact) -> Output:
    """Format the result of `report` on one run."""
    dimensions = [None if math.isnan(d) else int(d) for d in report.table["dimension"]]
    rows = list(zip(report.models, dimensions, report.verdicts, strict=True))
    values = {"models": {model: {"dimension": d, "verdict": v} for model, d, v in rows}}
    cells = ([model, "-" if d is None else d, verdict] for model, d, verdict in rows)
    return values, [build_table(["Model", "Dimension", "Verdict"], cells)]


def format_comparison(reports: dict[str, artifacts.ReportArtifact]) -> Output:
    """Format the result of `report` on several runs. `reports` is keyed by the run's name."""
    from statevar.report.summary import format_dimension

    models = sort_model_names(model for report in reports.values() for model in report.models)
    runs, rows = {}, []
    for name, report in reports.items():
        values, estimate = format_report(report)[0], report.estimate
        runs[name] = {"estimate": estimate, "true_dimension": report.true_dimension} | values
        cells = {
            model: format_dimension(*cell.values()) for model, cell in values["models"].items()
        }
        rows.append([name, report.true_dimension or "-", f"{estimate:.2f}" if estimate else "-"])
        rows[-1] += [cells.get(model, "-") for model in models]
    return {"runs": runs}, [build_table(["Run", "True", "Estimator", *models], rows)]


def format_status(status: RunStatus) -> Output:
    """Format the result of `status`."""
    rows = (
        [step.command, step.file, step.state + ", with a checkpoint to resume" * step.checkpoint]
        for step in status.steps
    )
    return asdict(status), [build_table(["Stage", "File", "State"], rows)]
