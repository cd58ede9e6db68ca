"""Trains the four variants on the paper's five systems, and prints its Table 3 beside ours.

    python benchmarks/reproduce.py runs [SYSTEM ...]

Finished stages are kept in `runs` and reused. `make reproduce` calls this script.
"""

import argparse
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from runner import FIRST_SEED, Row, Run, map_in_parallel, print_table

from statevar.errors import StatevarError
from statevar.options import PrepareOptions
from statevar.progress import log_message
from statevar.report.summary import format_dimension
from statevar.simulation import PAPER_TABLE_3
from statevar.stages.inspect import assess_model
from statevar.storage.artifacts import TrainedModel
from statevar.variants import Bottleneck, Variant

VAE_VARIANTS = Variant.PI_VAE, Variant.HPI_VAE  # these select the dimension themselves
PAPER_BETAS = {  # for VAE_VARIANTS
    "reaction-diffusion": (7, 7),
    "single-pendulum": (17, 20),
    "double-pendulum": (30, 40),
    "swing-stick": (30, 30),
    "elastic-pendulum": (50, 80),
}
PAPER_CLIP_COUNT = 1000
CHEN_DATASETS = {  # the directory name and frame rate of each of Chen et al.'s datasets
    "reaction-diffusion": ("reaction_diffusion", 5),
    "single-pendulum": ("single_pendulum", 60),
    "double-pendulum": ("double_pendulum", 60),
    "swing-stick": ("swingstick_non_magnetic", 60),
    "elastic-pendulum": ("elastic_pendulum", 60),
}


@dataclass(frozen=True)
class SeedResult:
    """The results for one system and one seed."""

    estimate: float | None  # of the intrinsic dimension
    dimensions: dict[Variant, str]  # without a beta
    losses: list[float]  # the reconstruction FVU of each of those
    paper_beta_dimensions: dict[Variant, str]
    dense_cells: Row  # with the paper's dense bottleneck


def _format_result(model: TrainedModel) -> str:
    result = assess_model(model, torch.device("cpu"))[0]
    return format_dimension(result.dimension, result.verdict)


def _create_run(args: argparse.Namespace, system: str, seed: int) -> Run:
    options = PrepareOptions(system=system, clips=PAPER_CLIP_COUNT if args.full else None)
    suffix = "-full" if args.full else ""
    if args.data:
        name, fps = CHEN_DATASETS[system]
        options, suffix = PrepareOptions(inputs=[args.data / name], fps=fps), "-recorded"
    return Run(args.directory / f"{system}{suffix}-{seed}" / "run", options, seed)


def run_job(args: argparse.Namespace, job: tuple[str, int]) -> SeedResult:
    """Train the `job`, a system and a seed. Seeds after the first train only `VAE_VARIANTS`."""
    system, seed = job
    run, is_first_seed = _create_run(args, system, seed), seed == args.seed
    models = {v: run.train_variant(v) for v in (Variant if is_first_seed else VAE_VARIANTS)}
    dense_cells: Row = []
    if is_first_seed and args.paper_choices:
        dense_run = replace(run, path=run.path.with_name("dense"), bottleneck=Bottleneck.DENSE)
        estimate, model = dense_run.estimate_dimension(), dense_run.train_variant(Variant.PI_VAE)
        dense_cells = [estimate and f"{estimate:.2f}", _format_result(model)]
    return SeedResult(
        estimate=run.estimate_dimension(),
        dimensions={variant: _format_result(model) for variant, model in models.items()},
        losses=[model.inner.fit.reconstruction_fvu for model in models.values()],
        paper_beta_dimensions={
            variant: _format_result(run.train_variant(variant, beta))
            for variant, beta in zip(VAE_VARIANTS, PAPER_BETAS[system], strict=True)
        },
        dense_cells=dense_cells,
    )


def _build_paper_beta_row(system: str, results: list[SeedResult]) -> Row:
    row: Row = [system, PAPER_TABLE_3[system][0]]
    for variant, beta in zip(VAE_VARIANTS, PAPER_BETAS[system], strict=True):
        row += [beta, ", ".join(result.paper_beta_dimensions[variant] for result in results)]
    return row


def _build_dimension_row(system: str, results: list[SeedResult]) -> Row:
    estimates = ", ".join(f"{r.estimate:.2f}" if r.estimate else "-" for r in results)
    cells = [", ".join(r.dimensions[v] for r in results if v in r.dimensions) for v in Variant]
    return [system, *PAPER_TABLE_3[system], estimates, *cells]


def print_results(results: dict[str, list[SeedResult]], *, paper_choices: bool) -> None:
    """Print the tables of docs/reproduce.md from each system's `results`, one for each seed."""
    print("Dimension at the paper's betas, with a figure for each seed:\n")
    header = ["System", "True", "Beta", Variant.PI_VAE, "Beta", Variant.HPI_VAE]
    print_table(header, (_build_paper_beta_row(*item) for item in results.items()))
    print("Dimension without a beta:\n")
    header = ["System", "True", "Paper's estimator", "Estimator", *Variant]
    print_table(header, (_build_dimension_row(*item) for item in results.items()))
    print("Reconstruction loss, on the first seed:\n")
    rows: list[Row] = [
        [system, "< 0.01", *(f"{loss:.4f}" for loss in first.losses)]
        for system, (first, *_) in results.items()
    ]
    print_table(["System", "Paper", *Variant], rows)
    if paper_choices:
        print("Dimension with the paper's dense bottleneck:\n")
        rows = [
            [system, PAPER_TABLE_3[system][0], *first.dense_cells]
            for system, (first, *_) in results.items()
        ]
        print_table(["System", "True", "Estimator", Variant.PI_VAE], rows)


def main() -> None:
    """Parse the command line, run every job and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for the run directories")
    parser.add_argument("systems", nargs="*", help=f"default: {', '.join(PAPER_TABLE_3)}")
    parser.add_argument("--full", action="store_true", help="simulate 1000 clips, as in the paper")
    parser.add_argument("--data", type=Path, help="use Chen et al.'s datasets in this directory")
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first seed")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument(
        "--paper-choices", action="store_true", help="also train the paper's dense bottleneck"
    )
    parser.add_argument("--jobs", type=int, default=min(4, os.cpu_count() or 1))
    args = parser.parse_intermixed_args()
    results: dict[str, list[SeedResult]] = {system: [] for system in args.systems or PAPER_TABLE_3}
    for system in results:
        if system not in PAPER_TABLE_3:
            parser.error(f"no system {system}. Choose from: {', '.join(PAPER_TABLE_3)}")
        if args.data and not (path := args.data / CHEN_DATASETS[system][0]).is_dir():
            parser.error(f"{path} is not a directory")
    jobs = [(system, args.seed + i) for i in range(max(1, args.seeds)) for system in results]
    try:
        job_results = map_in_parallel(partial(run_job, args), jobs, args.jobs)
        for (system, seed), result in zip(jobs, job_results, strict=True):
            log_message(f"Finished {system}, seed {seed}.")
            results[system].append(result)
    except StatevarError as error:
        parser.exit(1, f"Error: {error}\n")
    print_results(results, paper_choices=args.paper_choices)


if __name__ == "__main__":
    main()
