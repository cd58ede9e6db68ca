"""The commands. `cli.flags` declares their flags."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from statevar import __version__
from statevar.cli import result_formatting, stage_formatting
from statevar.cli.flags import attach_flags
from statevar.cli.output import OutputOptions
from statevar.errors import InsufficientDataError
from statevar.options import PrepareOptions, TimingOptions
from statevar.progress import log_message
from statevar.storage import filenames
from statevar.torchrun import get_process_count
from statevar.variants import Bottleneck, Variant

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@dataclass(frozen=True, kw_only=True)
class CommonOptions(OutputOptions):
    """The options of every command that computes."""

    seed: int = 0
    device: str | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments that every stage takes."""
        return {"seed": self.seed, "device": self.device}


@dataclass(frozen=True, kw_only=True)
class ModelOptions(CommonOptions):
    """The options of every command that reads one trained model."""

    variant: Variant | None = None
    tag: str | None = None
    metres_per_pixel: float | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        """The keyword arguments of a stage that reads the selected model."""
        model = self.run_directory.find_latest_model(self.variant, self.tag)
        return super().keywords | {"model": model, "metres_per_pixel": self.metres_per_pixel}


def _register_command(*examples: str) -> Callable[[Callable[..., None]], object]:
    """Register a command under the first word of its `examples`, which its help shows."""
    epilog = "\n\n".join(f"Example: statevar {example}" for example in examples)
    return lambda command: app.command(examples[0].split()[0], epilog=epilog)(attach_flags(command))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"statevar {__version__}")
        raise typer.Exit


_VERSION_FLAG = typer.Option(
    "--version", metavar="", callback=_print_version, is_eager=True, help="Print the version."
)


@app.callback()
def check_command(context: typer.Context, version: Annotated[bool, _VERSION_FLAG] = False) -> None:
    """Find the state variables of a physical system from video. Start with: statevar run VIDEO"""
    if get_process_count() > 1 and context.invoked_subcommand != "train-outer":
        context.fail("Only train-outer runs under torchrun. Run the other stages without it.")


@_register_command("run swing.mp4", "run takes/ --fps 240 --dir slow-motion")
def handle_run(
    preparation: PrepareOptions,
    options: CommonOptions,
    variant: Variant = Variant.HPI_VAE,
    beta: float | None = None,
    csv: Path | None = None,
    metres_per_pixel: float | None = None,
    overwrite: bool = False,
) -> None:
    """Run all six stages: footage in, and the answer, a CSV and a report out."""
    from statevar.stages.run import run_pipeline

    csv = csv or options.directory / filenames.VARIABLES_CSV
    try:
        analysis = run_pipeline(
            options.run_directory,
            preparation,
            csv_path=csv,
            variant=variant,
            beta=beta,
            metres_per_pixel=metres_per_pixel,
            overwrite=overwrite,
            **options.keywords,
        )
    except InsufficientDataError as error:
        options.print_result(result_formatting.format_failure(error, options.run_directory))
    else:
        page = options.directory / filenames.REPORT_PAGE
        options.print_result(result_formatting.format_analysis(analysis), csv=csv, report=page)
        log_message("Next: open the report in a browser")


@_register_command("prepare swing.mp4 --ignore 0,0,200,40", "prepare --system double-pendulum")
def handle_prepare(
    preparation: PrepareOptions, options: CommonOptions, overwrite: bool = False
) -> None:
    """1. Read footage and crop it to the motion, or simulate a system."""
    from statevar.stages.prepare import prepare_dataset

    if options.device is not None:  # unused here, but a script should fail at its first command
        from statevar.numerics.devices import initialize_device

        initialize_device(options.device, options.seed)
    directory = options.run_directory
    dataset = prepare_dataset(directory, preparation, seed=options.seed, overwrite=overwrite)
    preview = options.directory / filenames.PREVIEW_FILE
    options.print_result(stage_formatting.format_dataset(dataset), preview=preview)
    options.print_next_command("train-outer")


@_register_command("train-outer", "train-outer --bottleneck dense")
def handle_train_outer(
    options: CommonOptions, bottleneck: Bottleneck = Bottleneck.POINTS, epochs: int | None = None
) -> None:
    """2. Train the outer autoencoder: two frames in, the next two out."""
    from statevar.stages.train_outer import train_outer

    directory = options.run_directory
    outer = train_outer(directory, bottleneck=bottleneck, epochs=epochs, **options.keywords)
    options.print_result(stage_formatting.format_outer(outer))
    options.print_next_command("estimate-id")


@_register_command("estimate-id --json")
def handle_estimate_id(options: CommonOptions) -> None:
    """3. Estimate the intrinsic dimension of the outer latents."""
    from statevar.stages.estimate_id import estimate_id

    estimates = estimate_id(options.run_directory, **options.keywords)
    options.print_result(stage_formatting.format_estimates(estimates))
    options.print_next_command("train-inner")


@_register_command("train-inner", "train-inner --variant pi-vae --beta 30 --tag b30")
def handle_train_inner(
    options: CommonOptions,
    variant: Variant = Variant.HPI_VAE,
    beta: float | None = None,
    tag: str | None = None,
    epochs: int | None = None,
) -> None:
    """4. Train the inner autoencoder, whose latents are the state variables."""
    from statevar.stages.train_inner import train_inner

    inner = train_inner(
        options.run_directory,
        variant=variant,
        beta=beta,
        tag=tag,
        epochs=epochs,
        **options.keywords,
    )
    options.print_result(stage_formatting.format_inner(inner))
    options.print_next_command("inspect")


@_register_command("inspect --csv variables.csv --metres-per-pixel 0.002")
def handle_inspect(
    options: ModelOptions, csv: Path | None = None, truth: Path | None = None
) -> None:
    """5. Give the dimension, the state variables, their equations of motion and frequencies."""
    from statevar.stages.inspect import inspect_model

    analysis = inspect_model(options.run_directory, csv_path=csv, truth=truth, **options.keywords)
    options.print_result(result_formatting.format_analysis(analysis, with_evidence=True), csv=csv)
    options.print_next_command("report")


@_register_command("report", "report single/ double/ --dir both")
def handle_report(options: CommonOptions, runs: list[Path] | None = None) -> None:
    """6. Write one HTML page on every trained model, or one table on several runs."""
    from statevar.stages.report import write_comparison, write_report
    from statevar.storage.run_directory import RunDirectory

    directories = [RunDirectory(path) for path in runs or [options.directory]]
    if len(directories) > 1:
        page = options.directory / filenames.COMPARISON_PAGE
        reports = write_comparison(directories, page, **options.keywords)
        options.print_result(stage_formatting.format_comparison(reports), report=page)
    else:
        page = directories[0].path / filenames.REPORT_PAGE
        report = write_report(directories[0], **options.keywords)
        options.print_result(stage_formatting.format_report(report), report=page)
    log_message("Next: open the report in a browser")


@_register_command("apply second-take.mp4 --csv second-take.csv")
def handle_apply(
    inputs: list[Path], csv: Path, timing: TimingOptions, options: ModelOptions
) -> None:
    """Give the state variables of new footage of the same scene, with no training."""
    from statevar.stages.apply import apply_model

    directory = options.run_directory
    result = apply_model(directory, inputs, timing=timing, csv_path=csv, **options.keywords)
    options.print_result(stage_formatting.format_inference(result), csv=csv)


@_register_command("forecast --seconds 5 --video ahead.mp4")
def handle_forecast(
    seconds: float,
    options: ModelOptions,
    clip: int | None = None,
    frame: int | None = None,
    csv: Path | None = None,
    video: Path | None = None,
) -> None:
    """Predict the motion from one frame on. With neither --csv nor --video, it writes both."""
    from statevar.stages.forecast import forecast_motion

    if not (csv or video):
        csv = options.directory / filenames.FORECAST_CSV
        video = options.directory / filenames.FORECAST_VIDEO
    result = forecast_motion(
        options.run_directory,
        seconds,
        clip=clip,
        frame=frame,
        csv_path=csv,
        video_path=video,
        **options.keywords,
    )
    options.print_result(stage_formatting.format_forecast(result), csv=csv, video=video)


@_register_command("status --dir my-run")
def handle_status(options: OutputOptions) -> None:
    """Show which stages of a run directory are done, stale or missing."""
    from statevar.stages.status import get_status

    status = get_status(options.run_directory)
    options.print_result(stage_formatting.format_status(status))
    if status.next:
        options.print_next_command(status.next + " INPUT" * (status.next == "prepare"))
