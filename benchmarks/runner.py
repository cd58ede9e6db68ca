"""Shared by the benchmarks: resumable pipeline runs, a process pool and Markdown tables.

A finished stage is not run again, so an interrupted benchmark resumes. After a change to the code,
delete the artifacts of the stages that it affects.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from statevar import progress
from statevar.errors import InsufficientDataError
from statevar.options import PrepareOptions
from statevar.stages.estimate_id import estimate_id
from statevar.stages.inspect import load_analysis
from statevar.stages.prepare import prepare_dataset
from statevar.stages.train_inner import train_inner
from statevar.stages.train_outer import train_outer
from statevar.storage.artifacts import (
    AnalysisArtifact,
    DimensionArtifact,
    TrainedModel,
    load_trained_model,
)
from statevar.storage.filenames import (
    DATA_FILE,
    DIMENSION_FILE,
    OUTER_FILE,
    format_inner_filename,
    format_model_name,
)
from statevar.storage.run_directory import RunDirectory
from statevar.variants import Bottleneck, Variant

FIRST_SEED = 20  # docs/results.md says what was developed on which seeds

type Row = list[object]  # the cells of a table row


@dataclass(frozen=True)
class Run:
    """A pipeline run in the directory `path`, whose stages are computed on demand."""

    path: Path
    options: PrepareOptions
    seed: int
    bottleneck: Bottleneck = Bottleneck.POINTS

    @property
    def directory(self) -> RunDirectory:
        """The run directory."""
        return RunDirectory(self.path)

    def _run_stage(self, filename: str, stage: Callable, *args: Any, **kwargs: Any) -> None:
        """Call `stage`, unless its artifact `filename` is current."""
        if self.directory.list_stale_artifacts(filename):
            stage(self.directory, *args, seed=self.seed, **kwargs)

    def estimate_dimension(self) -> float | None:
        """Run the first three stages. Return the intrinsic-dimension estimate, if there is one."""
        self._run_stage(DATA_FILE, prepare_dataset, self.options)
        self._run_stage(OUTER_FILE, train_outer, bottleneck=self.bottleneck)
        try:
            self._run_stage(DIMENSION_FILE, estimate_id)
        except InsufficientDataError:
            return None
        return self.directory.read(DIMENSION_FILE, DimensionArtifact).estimate

    def train_variant(self, variant: Variant, beta: float | None = None) -> TrainedModel:
        """Run the stages up to `train-inner` for `variant`. A given `beta` is also its tag."""
        self.estimate_dimension()
        tag = f"{beta:g}" if beta else None
        model = format_model_name(variant, tag)
        filename = format_inner_filename(model)
        self._run_stage(filename, train_inner, variant=variant, beta=beta, tag=tag)
        return load_trained_model(self.directory, model)

    def analyze_variant(self, variant: Variant) -> AnalysisArtifact:
        """Run the stages up to `inspect` for `variant`."""
        return load_analysis(
            self.directory, self.train_variant(variant), seed=self.seed, device=None
        )


def disable_progress() -> None:
    """Suppress statevar's progress output in this process."""
    progress.console.quiet = True


def map_in_parallel[T, R](function: Callable[[T], R], items: Iterable[T], jobs: int) -> Iterator[R]:
    """Yield `function(item)` for each of `items`, in order, from a pool of `jobs` processes.

    Each process has one thread, because the small networks gain little from more.
    """
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}
    with ProcessPoolExecutor(jobs, get_context("spawn"), disable_progress) as pool:
        yield from pool.map(function, items)


def format_cell(text: str, meets_target: object) -> str:
    """Return `text`, in Markdown bold unless `meets_target` is true."""
    return text if meets_target else f"**{text}**"


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    """Print a Markdown table, flushing each of `rows` as it arrives. None is printed as a dash."""
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("|", " | ".join("-" if cell is None else str(cell) for cell in row), "|", flush=True)
    print()
