"""The state of each stage in a run directory. Nothing is written."""

from dataclasses import dataclass

from statevar.storage import filenames
from statevar.storage.filenames import DATA_FILE, DIMENSION_FILE, OUTER_FILE, REPORT_FILE
from statevar.storage.run_directory import RunDirectory


@dataclass(frozen=True, kw_only=True)
class StageStatus:
    """One artifact. The field names are the keys of `status --json`."""

    file: str
    command: str
    state: str  # done, stale or missing
    checkpoint: bool  # whether it is training, or was interrupted and can resume


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    """All artifacts. The field names are the keys of `status --json`."""

    steps: list[StageStatus]
    next: str | None  # the command that continues with the model that was started last


def get_status(directory: RunDirectory) -> RunStatus:
    """Return the state of the shared stages, and of those of every trained or started model."""

    def get_stage_status(filename: str) -> StageStatus:
        outputs = [filename] + [filenames.REPORT_PAGE] * (filename == REPORT_FILE)
        state = "missing"
        if all((directory.path / output).is_file() for output in outputs):
            state = "stale" if directory.list_stale_artifacts(filename) else "done"
        has_checkpoint = (directory.path / filenames.format_checkpoint_filename(filename)).is_file()
        command = filenames.get_command(filename)
        return StageStatus(file=filename, command=command, state=state, checkpoint=has_checkpoint)

    names = [DATA_FILE, OUTER_FILE, DIMENSION_FILE]
    models = dict.fromkeys(directory.list_models() + directory.list_checkpointed_models())
    for model in models or [directory.find_latest_model()]:
        names += [filenames.format_inner_filename(model), filenames.format_analysis_filename(model)]
    steps = [get_stage_status(name) for name in [*names, REPORT_FILE]]
    pending = (step.command for step in steps[:3] + steps[-3:] if step.state != "done")
    return RunStatus(steps=steps, next=next(pending, None))
