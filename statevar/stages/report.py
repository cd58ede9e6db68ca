"""Stage 6: the stored results to report.html and report.h5."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from statevar.dimension.results import Verdict
from statevar.inputs.display_names import assign_display_names
from statevar.numerics.devices import initialize_device
from statevar.progress import log_message
from statevar.report.context import ReportContext
from statevar.report.page import render_comparison, render_report
from statevar.simulation import PAPER_TABLE_3
from statevar.stages.inspect import complete_analysis, load_analysis
from statevar.storage import filenames
from statevar.storage.artifacts import (
    DimensionArtifact,
    ReportArtifact,
    TrainedModel,
    load_trained_model,
)
from statevar.storage.outputs import check_outputs, write_atomically
from statevar.storage.run_directory import RunDirectory
from statevar.storage.signatures import OutputKind
from statevar.variants import sort_model_names


def _load_context(
    directory: RunDirectory, seed: int, device: str | None
) -> tuple[ReportContext, TrainedModel]:
    """Read every current model's analysis, and the newest checked model, which leads the page."""
    names = directory.list_current_models() or [directory.find_latest_model()]
    analyses = {name: load_analysis(directory, name, seed=seed, device=device) for name in names}
    if stale_models := [name for name in directory.list_models() if name not in names]:
        log_message(f"Left out, since an earlier stage was redone: {', '.join(stale_models)}.")
    checked = [name for name in names if analyses[name].result.verdict != Verdict.UNCHECKED]
    model = load_trained_model(directory, (checked or names)[-1])
    analysis, truth = analyses[model.name], model.dataset.truth
    directory.check_dependency(filenames.format_inner_filename(model.name), model.inner, analysis)
    context = ReportContext(
        dataset=model.dataset,
        outer=model.outer,
        dimension=directory.read_if_current(filenames.DIMENSION_FILE, DimensionArtifact),
        analyses={name: analyses[name] for name in sort_model_names(names)},
        analysis=analysis,
        inner=model.inner,
        stale_models=stale_models,
        paper_values=PAPER_TABLE_3.get(truth.system) if truth else None,
    )
    return context, model


def _build_artifact(context: ReportContext, seed: int) -> ReportArtifact:
    analyses, estimates = list(context.analyses.values()), context.dimension
    columns: dict[str, list[float | None]] = {
        "dimension": [analysis.result.dimension for analysis in analyses],
        "beta": [analysis.beta for analysis in analyses],
        "reconstruction_fvu": [analysis.reconstruction_fvu for analysis in analyses],
    }
    dependencies = {filenames.OUTER_FILE: context.outer.id}
    dependencies |= {filenames.DIMENSION_FILE: estimates.id} if estimates else {}
    dependencies |= {filenames.format_analysis_filename(each.model): each.id for each in analyses}
    return ReportArtifact(
        settings={},
        seed=seed,
        dependencies=dependencies,
        models=list(context.analyses),
        verdicts=[analysis.result.verdict for analysis in analyses],
        table={name: np.array(values, dtype=float) for name, values in columns.items()},
        estimate=estimates.estimate if estimates else None,
        true_dimension=context.paper_values[0] if context.paper_values else None,
    )


def _write_page(path: Path, html: str) -> None:
    with write_atomically(path, OutputKind.PAGE) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8", errors="backslashreplace")


def write_report(
    directory: RunDirectory, *, seed: int = 0, device: str | None = None
) -> ReportArtifact:
    """Write the page on every current model. A model that has no analysis is inspected first."""
    check_outputs(*directory.list_outputs(filenames.REPORT_PAGE, filenames.REPORT_FILE))
    torch_device = initialize_device(device, seed)
    context, model = _load_context(directory, seed, device)
    context = replace(context, analysis=complete_analysis(context.analysis, model, torch_device))
    _write_page(directory.path / filenames.REPORT_PAGE, render_report(context, torch_device))
    directory.write(filenames.REPORT_FILE, report := _build_artifact(context, seed))
    return report


def write_comparison(
    directories: list[RunDirectory], path: Path, *, seed: int = 0, device: str | None = None
) -> dict[str, ReportArtifact]:
    """Write one page on several runs to `path`, and return each one's table by its directory."""
    check_outputs((path, OutputKind.PAGE))
    contexts = {str(each.path): _load_context(each, seed, device)[0] for each in directories}
    names = assign_display_names(list(map(Path, contexts)))  # a page that is shared holds no path
    _write_page(path, render_comparison(dict(zip(names, contexts.values(), strict=True))))
    return {name: _build_artifact(context, seed) for name, context in contexts.items()}
