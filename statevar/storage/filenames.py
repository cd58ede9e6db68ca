"""The names of the files in a run directory. A model's name is its variant and an optional tag."""

import shlex

from statevar.variants import Variant

DATA_FILE, OUTER_FILE, DIMENSION_FILE = "data.h5", "outer.h5", "dimension.h5"
REPORT_FILE, REPORT_PAGE, COMPARISON_PAGE = "report.h5", "report.html", "comparison.html"
PREVIEW_FILE, VARIABLES_CSV = "preview.png", "variables.csv"
FORECAST_CSV, FORECAST_VIDEO = "forecast.csv", "forecast.mp4"
_COMMANDS = {"data": "prepare", "outer": "train-outer", "dimension": "estimate-id"}
_COMMANDS |= {"inner": "train-inner", "analysis": "inspect", "report": "report"}


def format_model_name(variant: Variant, tag: str | None) -> str:
    """Return `variant`, followed by `-tag` if there is one."""
    return f"{variant}-{tag}" if tag else str(variant)


def format_inner_filename(model: str) -> str:
    """Return the name of the file that `train-inner` writes for `model`."""
    return f"inner-{model}.h5"


def format_analysis_filename(model: str) -> str:
    """Return the name of the file that `inspect` writes for `model`."""
    return f"analysis-{model}.h5"


def format_checkpoint_filename(filename: str) -> str:
    """Return the name of the checkpoint of the stage that writes `filename`."""
    return f"checkpoint-{filename}"


def parse_filename(filename: str) -> tuple[str, str]:
    """Return the kind of artifact (`inner`, `data`, ...) and its model, which may be empty."""
    kind, _, model = filename.removeprefix("checkpoint-").removesuffix(".h5").partition("-")
    return kind, model


def get_command(filename: str) -> str:
    """Return the command, with its flags, that writes the artifact `filename`."""
    kind, model = parse_filename(filename)
    for variant in Variant:
        if model.startswith(variant):
            tag = model.removeprefix(variant)[1:]
            return f"{_COMMANDS[kind]} --variant {variant}" + f" --tag {shlex.quote(tag)}" * bool(
                tag
            )
    return _COMMANDS[kind]
