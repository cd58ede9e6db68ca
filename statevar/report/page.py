"""Renders the templates to self-contained HTML pages that make no network requests."""

import hashlib
from base64 import b64encode
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch
from jinja2 import Environment, PackageLoader, StrictUndefined

from statevar import __version__
from statevar.numerics.timeline import Split
from statevar.report import figures, summary
from statevar.report.context import ReportContext
from statevar.report.playback import build_playback_data, select_playback_frames
from statevar.report.sliders import build_sliders
from statevar.variants import sort_model_names

# The number of models that get figures on one page. The tables list every model.
_MAX_REPORT_MODELS, _MAX_COMPARISON_MODELS = 8, 40


def _render_template(name: str, **variables: Any) -> str:
    loader = PackageLoader("statevar.report")
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    jinja.filters |= {
        "to_data_uri": lambda data, mime: f"data:{mime};base64,{b64encode(data).decode()}",
        "round_array": lambda values, digits: np.round(values.astype(float), digits).tolist(),
        "format_timestamp": lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC",
    }
    jinja.globals |= {"figures": figures, "summary": summary, "version": __version__}
    # The Content-Security-Policy allows only the script with this hash.
    script = jinja.get_template("page.js").render()
    script_hash = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return jinja.get_template(name).render(script=script, script_hash=script_hash, **variables)


def render_report(run: ReportContext, device: torch.device) -> str:
    """Return the HTML report of `run`, with images decoded on `device`.

    The page may be shared, so it holds nothing outside the crop, and no path.
    """
    frame_indices, model = select_playback_frames(run), run.outer.load_model().to(device)
    return _render_template(
        "report.html.j2",
        run=run,
        frame_indices=frame_indices,
        playback=build_playback_data(run, frame_indices, model),
        sliders=build_sliders(run.analysis, model),
        backtest=run.analysis.backtest,
        plotted_analyses=list(run.analyses.values())[:_MAX_REPORT_MODELS],
        split_sizes=np.bincount(run.dataset.split, minlength=len(Split)),
    )


def render_comparison(runs: dict[str, ReportContext]) -> str:
    """Return an HTML page that compares `runs`, which are keyed by display name."""
    return _render_template(
        "comparison.html.j2",
        runs=runs,
        models=sort_model_names(model for run in runs.values() for model in run.analyses),
        frame_indices_by_run={name: select_playback_frames(run) for name, run in runs.items()},
        max_models_per_run=_MAX_COMPARISON_MODELS // len(runs),
    )
