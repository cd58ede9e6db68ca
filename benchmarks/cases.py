"""Finds the state dimension of every benchmark case with default settings, and prints a table.

    python benchmarks/cases.py runs [--footage DIRECTORY] [--trajectories DIRECTORY] [CASE ...]

Finished stages are kept in `runs` and reused. The exit status is 1 if a result is false: a wrong
dimension with the verdict "determined", or a lower bound above the true dimension. It is also 1 if
fewer dimensions are exact than there are cases that expect an exact one.
"""

import argparse
import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from camera import record_scene
from runner import FIRST_SEED, Row, Run, map_in_parallel, print_table
from scenes import SCENES, Expected, SceneBuilder, load_encoder_scene

from statevar.dimension.results import DimensionResult
from statevar.dimension.verdict import create_undetermined_result
from statevar.errors import InsufficientDataError
from statevar.options import PrepareOptions
from statevar.simulation import PAPER_TABLE_3
from statevar.stages.inspect import assess_model
from statevar.variants import Variant

REAL_VIDEOS = {
    "apple.mov": Expected(2, 0),
    "disc.MP4": Expected(2, 1),
    "rod.npy": Expected(2),
    "star.mov": Expected(3, allows_lower_bound=True, is_exact=False),
}
COLUMNS = ["Case", "Truth", "Answer", "Verdict", "Angles", "Estimator", "Seed", "Outcome"]


@dataclass(frozen=True)
class Case:
    """A benchmark case. `source` is either input for `prepare` or a scene to record."""

    name: str
    expected: Expected
    seed: int
    source: PrepareOptions | SceneBuilder

    def create_rng(self) -> np.random.Generator:
        """Return the generator from which the case's scene is built and then recorded."""
        return np.random.default_rng([self.seed, *self.name.encode()])

    def create_run(self, parent: Path) -> Run:
        """Return the case's run under `parent`, after recording its scene if that is needed."""
        directory = parent / f"{self.name}-{self.seed}"
        if isinstance(self.source, PrepareOptions):
            return Run(directory / "run", self.source, self.seed)
        if not (videos := directory / "videos").exists():
            rng, temporary = self.create_rng(), directory / "filming"
            record_scene(self.source(rng), temporary, rng)
            temporary.rename(videos)
        return Run(directory / "run", PrepareOptions(inputs=[videos]), self.seed)


def classify_result(expected: Expected, result: DimensionResult, angle_count: int) -> str:
    """Return "right", "miss" for a `result` that is true but incomplete, or "FALSE"."""
    has_note = any(expected.note in note for note in [*result.notes, ""])
    if result.dimension is None:
        return "right" if expected.dimension is None and has_note else "miss"
    if expected.dimension is None or (expected.is_exact and result.dimension > expected.dimension):
        return "FALSE"
    if result.verdict == "lower-bound":
        return "right" if expected.allows_lower_bound else "miss"
    if result.dimension < expected.dimension:
        return "FALSE"
    return "right" if has_note and expected.angle_count in (None, angle_count) else "miss"


def summarize_rows(cases: list[Case], rows: list[Row]) -> tuple[str, bool]:
    """Return the totals of the `rows` of `cases`, and whether the benchmark passes."""
    verdicts = Counter(row[COLUMNS.index("Verdict")] for row in rows if row[-1] != "FALSE")
    outcomes = Counter(row[-1] for row in rows)
    expected_count = sum(
        bool(case.expected.dimension and not case.expected.allows_lower_bound) for case in cases
    )
    text = (
        f"{verdicts['determined']} exact (of {expected_count} expected), "
        f"{verdicts['lower-bound']} lower bounds, {verdicts['undetermined']} refusals, "
        f"{outcomes['FALSE']} FALSE. {outcomes['miss']} fall short of the expected answer."
    )
    return text, not outcomes["FALSE"] and verdicts["determined"] >= expected_count


def evaluate_case(parent: Path, variant: Variant, case: Case) -> Row:
    """Run `case` under the directory `parent`, and return its cells for `COLUMNS`."""
    run, expected, estimate, angle_count = case.create_run(parent), case.expected, None, 0
    try:
        estimate, model = run.estimate_dimension(), run.train_variant(variant)
        result = assess_model(model, torch.device("cpu"))[0]
        angle_count = int(model.inner.fit.get_coordinates()[1].sum())
    except InsufficientDataError as error:
        result = create_undetermined_result(error.reason)
    return [
        case.name,
        expected.dimension if expected.is_exact else f"{expected.dimension} or more",
        result.dimension,
        result.verdict,
        result.dimension and angle_count,
        estimate and f"{estimate:.1f}",
        case.seed,
        classify_result(expected, result, angle_count),
    ]


def generate_cases(seed: int, videos: Path | None, trajectories: Path | None) -> Iterator[Case]:
    """Yield every case whose data is available. The paper's systems get three seeds from `seed`.

    `videos` is the directory of `REAL_VIDEOS`, and `trajectories` that of the encoder data.
    """
    for name, (builder, expected) in SCENES.items():
        yield Case(name, expected, seed, builder)
    if videos:
        for name, expected in REAL_VIDEOS.items():
            yield Case(name, expected, seed, PrepareOptions(inputs=[videos / name]))
    if trajectories:
        for link_count, prefix in enumerate(("single", "double", "triple"), 1):
            builder = partial(load_encoder_scene, trajectories / f"{prefix}-pendulum.mat")
            yield Case(f"measured-{prefix}", Expected(2 * link_count), seed, builder)
    for name, (dimension, _) in PAPER_TABLE_3.items():
        for offset in range(3):
            yield Case(name, Expected(dimension), seed + offset, PrepareOptions(system=name))


def parse_arguments(
    description: str, subset: list[str] | None = None
) -> tuple[argparse.Namespace, list[Case]]:
    """Parse the command line, and return the arguments and the selected cases.

    If `subset` is given, only the cases that it names are offered, in its order and with one seed.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("directory", type=Path, help="for the videos and run directories")
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--footage", type=Path, help=f"directory of {', '.join(REAL_VIDEOS)}")
    parser.add_argument("--trajectories", type=Path, help="directory of single-pendulum.mat etc.")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    if not subset:
        variants = [variant for variant in Variant if variant.is_variational]
        parser.add_argument("--variant", type=Variant, choices=variants, default=Variant.HPI_VAE)
    parser.add_argument("--jobs", type=int, default=min(8, os.cpu_count() or 1))
    args = parser.parse_intermixed_args()
    cases = list(generate_cases(args.seed, args.footage, args.trajectories))
    if subset:
        cases = [c for name in subset for c in cases if (c.name, c.seed) == (name, args.seed)]
    names = dict.fromkeys(case.name for case in cases)
    if unknown := set(args.cases) - set(names):
        parser.error(f"no case {', '.join(sorted(unknown))}. Choose from: {', '.join(names)}")
    return args, [case for case in cases if case.name in (args.cases or names)]


def main() -> None:
    """Print the table and its totals."""
    args, cases = parse_arguments(__doc__)
    rows: list[Row] = []

    def generate_rows() -> Iterator[Row]:
        for row in map_in_parallel(
            partial(evaluate_case, args.directory, args.variant), cases, args.jobs
        ):
            rows.append(row)
            yield row

    print_table(COLUMNS, generate_rows())
    summary, has_passed = summarize_rows(cases, rows)
    print(summary)
    sys.exit(not has_passed)


if __name__ == "__main__":
    main()
