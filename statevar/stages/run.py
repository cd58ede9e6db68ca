"""All six stages in order. A stage whose result is current is skipped."""

from pathlib import Path

from statevar.errors import InsufficientDataError
from statevar.numerics.devices import initialize_device
from statevar.options import PrepareOptions, check_beta, check_positive
from statevar.progress import log_message
from statevar.stages.estimate_id import estimate_id
from statevar.stages.inspect import inspect_model
from statevar.stages.prepare import prepare_dataset
from statevar.stages.report import write_report
from statevar.stages.train_inner import train_inner
from statevar.stages.train_outer import train_outer
from statevar.storage import filenames
from statevar.storage.artifacts import AnalysisArtifact
from statevar.storage.filenames import REPORT_FILE, REPORT_PAGE
from statevar.storage.outputs import check_outputs
from statevar.storage.run_directory import RunDirectory
from statevar.storage.signatures import OutputKind
from statevar.variants import Variant


def run_pipeline(
    directory: RunDirectory,
    options: PrepareOptions,
    *,
    csv_path: Path,
    variant: Variant = Variant.HPI_VAE,
    beta: float | None = None,
    metres_per_pixel: float | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str | None = None,
) -> AnalysisArtifact:
    """Run every stage, and write the variables to `csv_path`.

    Raises InsufficientDataError if the input is too short or static for a model to be trained.
    """
    check_beta(variant, beta)  # validate every option before any training
    check_positive(metres_per_pixel=metres_per_pixel)
    initialize_device(device, seed)
    trained = [filenames.OUTER_FILE, filenames.format_inner_filename(variant)]
    names = [filenames.DATA_FILE, filenames.PREVIEW_FILE, filenames.DIMENSION_FILE, *trained]
    names += [*map(filenames.format_checkpoint_filename, trained), REPORT_FILE, REPORT_PAGE]
    outputs = directory.list_outputs(*names, filenames.format_analysis_filename(variant))
    check_outputs(*outputs, (csv_path, OutputKind.CSV), inputs=options.inputs)
    prepare_dataset(directory, options, seed=seed, overwrite=overwrite, reuse=True)
    train_outer(directory, seed=seed, device=device, reuse=True)
    try:
        estimate_id(directory, seed=seed, device=device, reuse=True)
    except InsufficientDataError as error:
        if not variant.is_variational:  # the other variants do not need the estimate
            raise
        log_message(f"No estimate of the intrinsic dimension. {error}")
    train_inner(directory, variant=variant, beta=beta, seed=seed, device=device, reuse=True)
    analysis = inspect_model(
        directory,
        variant,
        csv_path=csv_path,
        metres_per_pixel=metres_per_pixel,
        seed=seed,
        device=device,
    )
    if not (
        directory.is_current(REPORT_FILE, {}, seed) and (directory.path / REPORT_PAGE).exists()
    ):
        write_report(directory, seed=seed, device=device)
    return analysis
