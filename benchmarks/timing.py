"""Measures a pendulum's frequency and decay errors under several frame rates and timing faults.

python benchmarks/timing.py runs [CASE ...]
"""

import argparse
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from camera import record_scene
from runner import Row, Run, map_in_parallel, print_table
from scenes import StringPendulum, build_scene
from scipy.integrate import solve_ivp

from statevar.options import PrepareOptions
from statevar.variants import Variant

_SEED = 13
_SECONDS = 16


def _sample_times(fps: int, seconds: float = _SECONDS) -> np.ndarray:
    return np.arange(fps * seconds) / fps


def _convert_frame_rate(capture_fps: int, file_fps: int) -> np.ndarray:
    """Return the capture time of each frame, after frames are repeated or skipped to `file_fps`."""
    return np.floor(capture_fps * _sample_times(file_fps) + 1e-6) / capture_fps


def _drop_frames(fraction: float) -> np.ndarray:
    """Return the capture times that remain after a random `fraction` of a 60 fps video is lost."""
    return _sample_times(60)[np.random.default_rng(_SEED).random(60 * _SECONDS) > fraction]


# For each video of a case: the frame rate in its file, and the true capture time of each frame.
CASES = {
    "60 fps": [(60, _sample_times(60))],
    "240 fps": [(240, _sample_times(240))],
    "1000 fps": [(1000, _sample_times(1000, 10))],
    "24 fps shown at 30": [(30, _convert_frame_rate(24, 30))],
    "30 fps shown at 60": [(60, _convert_frame_rate(30, 60))],
    "30 fps shown at 25": [(25, _convert_frame_rate(30, 25))],
    "60 fps shown at 25": [(25, _convert_frame_rate(60, 25))],
    "2% lost without trace": [(60, _drop_frames(0.02))],
    "10% lost without trace": [(60, _drop_frames(0.1))],
    "Clips at 30 and 120 fps": [(30, _sample_times(30, 12)), (120, _sample_times(120, 8))],
    "Clips at 25, 30 and 60 fps": [(fps, _sample_times(fps, 8)) for fps in (25, 30, 60)],
}


def evaluate_case(parent: Path, name: str) -> Row:
    """Record and run the case `name` under the directory `parent`, and return its table row."""
    pendulum, directory = StringPendulum(period=41.3), parent / "timing" / name
    for index, (fps, times) in enumerate(CASES[name]):
        if not (video_directory := directory / "videos" / str(index)).exists():
            solution = solve_ivp(
                lambda _, state: pendulum.compute_derivative(state),
                (0, _SECONDS),
                [0.8 - 0.15 * index, 0],
                dense_output=True,
                rtol=1e-9,
            )
            scene = replace(build_scene(pendulum, solution.sol(times)[:, None]), fps=fps)
            record_scene(scene, video_directory, np.random.default_rng(_SEED))
    run = Run(directory / "run", PrepareOptions(inputs=[directory / "videos"]), _SEED)
    analysis = run.analyze_variant(Variant.HPI_VAE)
    result, modes = analysis.result, analysis.modes
    true_frequency, true_decay = pendulum.stiffness**0.5 / (2 * np.pi), pendulum.friction / 2
    frequency_errors = ", ".join(f"{f / true_frequency - 1:+.2%}" for f in modes.frequencies)
    decay_errors = ", ".join(f"{decay / true_decay - 1:+.0%}" for decay in modes.decay_rates)
    return [name, result.dimension, result.verdict, frequency_errors or None, decay_errors or None]


def main() -> None:
    """Parse the command line, and print a row for each case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="for the videos and run directories")
    parser.add_argument("cases", nargs="*", help="default: all")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"no case {', '.join(sorted(unknown))}. Choose from: {'; '.join(CASES)}")
    jobs = os.cpu_count() or 1
    rows = map_in_parallel(partial(evaluate_case, args.directory), args.cases or CASES, jobs)
    print_table(["Footage", "Answer", "Verdict", "Frequency error", "Decay error"], rows)


if __name__ == "__main__":
    main()
