"""The Python API. Each keyword has the meaning of the flag of that name."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from statevar import DEFAULT_DIRECTORY
from statevar.analysis.energy import EnergyFunction
from statevar.dimension.results import Verdict
from statevar.errors import InsufficientDataError, InvalidArgumentError, StatevarError
from statevar.numerics.devices import preserve_torch_state
from statevar.options import PrepareOptions, TimingOptions
from statevar.process_state import preserve_python_state
from statevar.stages.apply import InferenceResult, apply_model
from statevar.stages.forecast import ForecastResult, forecast_motion
from statevar.stages.inspect import load_analysis
from statevar.stages.report import write_report
from statevar.stages.run import run_pipeline
from statevar.storage.artifacts import AnalysisArtifact
from statevar.storage.dataset import DatasetMetadata
from statevar.storage.filenames import DATA_FILE, REPORT_PAGE, VARIABLES_CSV
from statevar.storage.run_directory import RunDirectory
from statevar.variants import Variant

StrPath = str | PathLike[str]
Inputs = StrPath | np.ndarray | Sequence[StrPath | np.ndarray]


@contextmanager
def _preserve_process_state(device: str | None) -> Iterator[None]:
    """Restore the caller's warning filters, random generators and torch settings."""
    with preserve_python_state(), preserve_torch_state(device):
        yield


@contextmanager
def _convert_to_paths(inputs: Inputs) -> Iterator[list[Path]]:
    """Yield a path for each input. Arrays are saved to temporary files."""
    clips = [inputs] if isinstance(inputs, str | PathLike | np.ndarray) else inputs
    with TemporaryDirectory() as directory:
        paths = []
        for index, clip in enumerate(clips):
            if isinstance(clip, str | PathLike):
                paths.append(Path(clip))
            else:
                paths.append(Path(directory, f"array-{index}.npy"))
                np.save(paths[-1], clip, allow_pickle=False)
        yield paths


def _parse_variant(name: str) -> Variant:
    if name not in list(Variant):
        raise InvalidArgumentError(f"--variant must be one of {', '.join(Variant)}, not {name}.")
    return Variant(name)


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """One model's result. Arrays have a row for each prepared frame, NaN if it was excluded."""

    directory: Path
    verdict: str  # determined, lower-bound, undetermined or unchecked
    reasons: list[str]  # codes for why the verdict is not `determined`
    notes: list[str]
    time_unit: str  # second or frame
    time: np.ndarray = field(repr=False)  # within each source
    clip: np.ndarray = field(repr=False)
    source: list[str] = field(repr=False)
    frame: np.ndarray = field(repr=False)  # index within each source
    model: str | None = None  # None if the input was insufficient for training
    dimension: int | None = None
    coordinates: dict[str, str] = field(default_factory=dict)  # name to kind: angle or linear
    variables: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    units: dict[str, str] = field(default_factory=dict)  # of each variable
    frequencies: np.ndarray = field(default_factory=lambda: np.empty(0))  # cycles per `time_unit`
    frequency_intervals: np.ndarray = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    decay_rates: np.ndarray = field(default_factory=lambda: np.empty(0))
    decay_intervals: np.ndarray = field(default_factory=lambda: np.empty((0, 2)), repr=False)
    equations: list[str] = field(default_factory=list)
    _energy_function: EnergyFunction | None = field(default=None, repr=False)

    def _require_model(self) -> str:
        if self.model is None:
            raise StatevarError(" ".join(["No model was trained.", *self.notes]))
        return self.model

    def hamiltonian(self) -> EnergyFunction:
        """Return the energy as a function: H(q, dq=...) or H(q, p=...), each (..., coordinates)."""
        if self._energy_function is None:
            model = self._require_model()
            raise StatevarError(" ".join([f"{model} has no Hamiltonian.", *self.notes]))
        return self._energy_function

    def apply(
        self, footage: Inputs, *, device: str | None = None, **timing: float | None
    ) -> InferenceResult:
        """Return the state variables of new `footage` of the same scene.

        `timing` takes the keywords `fps`, `start` and `end`.
        """
        directory, model = RunDirectory(self.directory), self._require_model()
        with _preserve_process_state(device), _convert_to_paths(footage) as paths:
            return apply_model(directory, paths, model, TimingOptions(**timing), device=device)

    def forecast(
        self,
        seconds: float,
        *,
        clip: int | None = None,
        frame: int | None = None,
        device: str | None = None,
    ) -> ForecastResult:
        """Predict `seconds` of motion from `frame` of `clip` (default: the first test frame)."""
        directory, model = RunDirectory(self.directory), self._require_model()
        with _preserve_process_state(device):
            return forecast_motion(directory, seconds, model, clip=clip, frame=frame, device=device)

    def report(self, *, device: str | None = None) -> Path:
        """Write the HTML report, and return its path."""
        with _preserve_process_state(device):
            write_report(RunDirectory(self.directory), device=device)
        return self.directory / REPORT_PAGE


def _build_result(
    directory: RunDirectory, analysis: AnalysisArtifact | InsufficientDataError
) -> Result:
    dataset = directory.read(DATA_FILE, DatasetMetadata)
    result = Result(
        directory=directory.path.absolute(),
        verdict=Verdict.UNDETERMINED.value,
        reasons=[],
        notes=[],
        time_unit=dataset.time_unit,
        time=dataset.time,
        clip=dataset.clip,
        source=dataset.frame_source_names,
        frame=dataset.frame_index,
    )
    if isinstance(analysis, InsufficientDataError):
        return replace(result, reasons=[analysis.reason.value], notes=[str(analysis)])
    return replace(
        result,
        verdict=analysis.result.verdict.value,
        reasons=[reason.value for reason in analysis.result.reasons],
        notes=analysis.notes,
        time=analysis.time,
        model=str(analysis.model),
        dimension=analysis.result.dimension,
        coordinates=analysis.coordinate_kinds,
        variables=analysis.variables,
        units={name: analysis.get_unit(name) for name in analysis.variables},
        frequencies=analysis.modes.frequencies,
        frequency_intervals=analysis.modes.frequency_intervals,
        decay_rates=analysis.modes.decay_rates,
        decay_intervals=analysis.modes.decay_intervals,
        equations=analysis.equations.format_lines() if analysis.equations else [],
        _energy_function=analysis.get_energy_function(),
    )


def run(
    footage: Inputs = (),
    directory: StrPath = DEFAULT_DIRECTORY,
    *,
    variant: str = Variant.HPI_VAE,
    beta: float | None = None,
    metres_per_pixel: float | None = None,
    overwrite: bool = False,
    seed: int = 0,
    device: str | None = None,
    **prepare_options: Any,
) -> Result:
    """Run all six stages in `directory`, as `statevar run` does.

    `footage` is a path, an array of frames, or a list of these with one clip each.
    """
    run_directory = RunDirectory(Path(directory))
    with _preserve_process_state(device), _convert_to_paths(footage) as paths:
        try:
            analysis = run_pipeline(
                run_directory,
                PrepareOptions(inputs=paths, **prepare_options),
                csv_path=run_directory.path / VARIABLES_CSV,
                variant=_parse_variant(variant),
                beta=beta,
                metres_per_pixel=metres_per_pixel,
                overwrite=overwrite,
                seed=seed,
                device=device,
            )
        except InsufficientDataError as error:
            return _build_result(run_directory, error)
        return _build_result(run_directory, analysis)


def open_run(
    directory: StrPath = DEFAULT_DIRECTORY, *, variant: str | None = None, tag: str | None = None
) -> Result:
    """Open the model of `variant` and `tag` (default: the newest), inspecting it if needed."""
    run_directory = RunDirectory(Path(directory))
    model = run_directory.find_latest_model(_parse_variant(variant) if variant else None, tag)
    with _preserve_process_state(None):
        return _build_result(
            run_directory, load_analysis(run_directory, model, seed=0, device=None)
        )


# Show the fields of each group of options in place of `**keywords`, for `help` and completion.
for _function, _options in (run, PrepareOptions), (Result.apply, TimingOptions):
    _signature, _fields = inspect.signature(_function), inspect.signature(_options).parameters
    _function.__dict__["__signature__"] = _signature.replace(
        parameters=[*_signature.parameters.values()][:-1]
        + [parameter for name, parameter in _fields.items() if name != "inputs"]
    )
