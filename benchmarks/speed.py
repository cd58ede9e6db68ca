"""Measures statevar's time and memory, with Chen et al.'s outer network as the baseline.

    python benchmarks/speed.py [--footage DIRECTORY] [PART ...]

Each part prints one table, with values that miss their target in bold. All parts together take over
an hour on two cores, and 20 GB of disk. `make benchmark` calls this script.
"""

import argparse
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import chen
import numpy as np
import torch
from camera import record_scene
from convergence import Evaluation, PredictionTask, train_baseline, train_statevar
from full_hd_video import decode_video, repeat_loop, write_loop
from process_metrics import Measurement, measure_call, measure_command
from runner import Row, disable_progress, format_cell, print_table
from scenes import build_release_scene, sample_scene
from throughput import LoopProfile, count_flops, measure_peak_flop_rate, profile_training_loops

from statevar.dimension.estimators import find_nearest_neighbors
from statevar.numerics.devices import initialize_device
from statevar.numerics.sampling import subsample_evenly
from statevar.options import PrepareOptions
from statevar.simulation import oscillators, pendulums
from statevar.stages.apply import apply_model
from statevar.stages.estimate_id import estimate_id
from statevar.stages.forecast import forecast_motion
from statevar.stages.inspect import inspect_model
from statevar.stages.prepare import prepare_dataset
from statevar.stages.report import write_report
from statevar.stages.run import run_pipeline
from statevar.stages.train_inner import train_inner
from statevar.stages.train_outer import train_outer
from statevar.storage.artifacts import OuterArtifact
from statevar.storage.filenames import OUTER_FILE
from statevar.storage.run_directory import RunDirectory

_SEED = 12  # not used for tuning
_REFERENCE_SAMPLE_RATE = 100  # targets in seconds assume that the baseline trains so many samples/s
_MAX_GIGABYTES = 4
_SCENES = {  # a scene's name is part of its random seed
    "one release": partial(build_release_scene, 1300, period=125),
    "single": partial(sample_scene, pendulums.SinglePendulum(), 60, 120),
    "double": partial(sample_scene, pendulums.DOUBLE_PENDULUM, 200, 120),
    "cart": partial(sample_scene, oscillators.CartPendulum(), 200, 120),
}
_RUN_HEADER = ["Input", "Seconds", "Target", "Peak GB", "Answer"]


def _estimate_with_skdim(samples: np.ndarray, **options: object) -> float:
    from skdim.id import MLE

    return MLE().fit(samples, **options).dimension_


def _time_call(function: Callable[[], object]) -> float:
    start = perf_counter()
    function()
    return perf_counter() - start


def _build_run_row(label: str, run: Measurement, target: float | None, dimension: int) -> Row:
    """Return the cells for `_RUN_HEADER`, given a `target` in seconds and the true `dimension`."""
    result = run.output["dimension"], run.output["verdict"]
    return [
        label,
        format_cell(f"{run.seconds:.0f}", run.seconds <= (target or np.inf)),
        target and f"{target:.0f}",
        format_cell(f"{run.peak_gigabytes:.1f}", run.peak_gigabytes < _MAX_GIGABYTES),
        format_cell("{}, {}".format(*result), result == (dimension, "determined")),
    ]


class SpeedBenchmark:
    """The parts of the benchmark, which share their inputs and runs in a temporary `directory`."""

    def __init__(self, directory: Path, args: argparse.Namespace) -> None:
        self.directory, self.args = directory, args
        self.device = initialize_device(args.device, _SEED)
        self.stage_options: dict[str, Any] = {"seed": _SEED, "device": str(self.device)}
        self.runs: dict[str, Measurement] = {}

    @cached_property
    def convergence(self) -> tuple[Evaluation, float, Evaluation | None]:
        """The baseline's best evaluation, its samples/s, and statevar's evaluation at that FVU.

        Without the part "race", the baseline trains for 15 seconds, only to measure its rate.
        """
        task = PredictionTask(200, 120, _SEED, self.device)
        if "race" not in self.args.parts:
            return *train_baseline(task, 15, evaluation_count=1), None
        baseline, sample_rate = train_baseline(task, 60 * self.args.baseline_minutes)
        return baseline, sample_rate, train_statevar(task, baseline.fvu)

    @property
    def baseline_sample_rate(self) -> float:
        """The samples per second at which the baseline trains on this machine."""
        return self.convergence[1]

    def _scale_target(self, seconds: float) -> float | None:
        """Scale a CPU target of `seconds` to this machine's speed. Return None on a GPU."""
        if self.device.type != "cpu":
            return None
        return seconds * _REFERENCE_SAMPLE_RATE / self.baseline_sample_rate

    def _record_videos(self, scene: str) -> Path:
        """Return the input path for `scene`, a key of `_SCENES`, and record it on first use."""
        if scene == "one release" and self.args.footage:
            return self.args.footage / "apple.mov"
        if not (path := self.directory / "videos" / scene).exists():
            rng = np.random.default_rng([_SEED, *scene.encode()])
            record_scene(_SCENES[scene](rng), path, rng)
        return path

    def _write_full_hd_video(self, seconds: int, length: int = 800, noise_std: int = 3) -> Path:
        loop_path = self.directory / f"{length}-{noise_std}.mp4"
        if not loop_path.exists():
            write_loop(loop_path, np.random.default_rng(_SEED), length=length, noise_std=noise_std)
        repeat_loop(loop_path, path := self.directory / "full-hd.mp4", seconds)
        return path

    def _measure_stage(self, name: str, *arguments: object, process_count: int = 1) -> Measurement:
        """Measure the command `arguments` in the run directory `name`."""
        flags = [f"--{flag}={value}" for flag, value in self.stage_options.items()]
        flags += ["--dir", str(self.directory / name)]
        return measure_command(*arguments, *flags, process_count=process_count)

    def _measure_run(self, name: str, *inputs: object) -> Measurement:
        """Measure `statevar run INPUTS` once for each `name`. The default input is that scene."""
        if name not in self.runs:
            self.runs[name] = self._measure_stage(
                name, "run", *(inputs or [self._record_videos(name)])
            )
        return self.runs[name]

    def _measure_simulated_run(self, system: str, clip_count: int) -> Measurement:
        return self._measure_run(
            f"{system}-{clip_count}", "--system", system, "--clips", clip_count
        )

    def compare_convergence(self) -> None:
        """Print how much sooner statevar's outer model reaches the baseline's best error."""
        baseline, _, ours = self.convergence
        budget = 60 * self.args.baseline_minutes
        speedup = budget / ours.seconds if ours.fvu <= baseline.fvu else 0
        label = f"Chen et al.'s best in {budget:g} s"
        cell = format_cell(f"{speedup:.0f}", speedup >= 300)
        print_table(
            ["Outer model", "Prediction FVU", "Reached after, s", "Times faster", "Target"],
            [
                [label, f"{baseline.fvu:.3f}", round(baseline.seconds), 1, None],
                ["statevar", f"{ours.fvu:.3f}", f"{ours.seconds:.2f}", cell, 300],
            ],
        )

    def measure_video_runs(self) -> None:
        """Print the time and memory of `statevar run` on each of `_SCENES`."""
        cases = [  # the scene, its label, the target in seconds and the true dimension
            (
                "one release",
                "apple.mov" if self.args.footage else "One release, 1300 frames",
                45,
                2,
            ),
            ("single", "Single pendulum, 60 videos of 120 frames", 60, 2),
            ("double", "Double pendulum, 200 videos of 120 frames", 120, 4),
            ("cart", "Cart and pendulum, 200 videos of 120 frames", 120, 4),
        ]
        rows = (
            _build_run_row(label, self._measure_run(scene), self._scale_target(seconds), dimension)
            for scene, label, seconds, dimension in cases
        )
        print_table(_RUN_HEADER, rows)

    def measure_paper_size_runs(self) -> None:
        """Print the time and memory of `statevar run` on the paper's 100,000 frames."""

        def generate_rows() -> Iterator[Row]:
            target = self._scale_target(240) or 30
            for system, dimension in ("double-pendulum", 4), ("elastic-pendulum", 6):
                run = self._measure_simulated_run(system, 1000)
                yield _build_run_row(f"{system}, 100,000 frames", run, target, dimension)

        print_table(_RUN_HEADER, generate_rows())

    def measure_video_reading(self) -> None:
        """Print the time of `prepare` on a minute of 1080p, relative to only decoding it."""
        directory = RunDirectory(self.directory / "prepared")
        videos = {
            "10 Mbit/s": {},
            "No noise, so few bits": {"noise_std": 0},
            "10 Mbit/s, with motion in a sixth of the width": {"length": 220},
        }

        def generate_rows() -> Iterator[Row]:
            for label, options in videos.items():
                path = self._write_full_hd_video(60, **options)
                decoding = measure_call(partial(decode_video, path)).seconds
                command = measure_command("prepare", path, "--dir", directory.path)
                call = measure_call(
                    partial(prepare_dataset, directory, PrepareOptions(inputs=[path]))
                )
                ratios = command.seconds / decoding, call.seconds / decoding
                cells = [format_cell(f"{ratio:.2f}", ratio <= 1.5) for ratio in ratios]
                yield [label, f"{decoding:.1f}", *cells, 1.5]

        header = ["A minute of 1080p", "Decoding, s", "`prepare`, times that", "From Python"]
        print_table([*header, "Target"], generate_rows())

    def compare_estimators(self) -> None:
        """Print the time of `estimate-id` and of scikit-dimension, and check that they agree."""
        self._measure_simulated_run("double-pendulum", 1000)
        directory = RunDirectory(self.directory / "double-pendulum-1000")
        latents = directory.read(OUTER_FILE, OuterArtifact).fit.latents
        pairs = np.hstack([latents, np.roll(latents, -1, axis=0)]).astype(float)
        subset = subsample_evenly(pairs, 10_000)
        _estimate_with_skdim(subset[:100])  # keeps the import out of the timing
        baseline = _time_call(partial(_estimate_with_skdim, pairs))
        call = _time_call(partial(estimate_id, directory, **self.stage_options))
        command = measure_command("estimate-id", "--dir", directory.path, f"--device={self.device}")
        rows: list[Row] = [["scikit-dimension's `MLE().fit`", f"{baseline:.1f}", 1, None]]
        for label, seconds in (
            ("`estimate_id`, from Python", call),
            ("`estimate-id`", command.seconds),
        ):
            speedup = baseline / seconds
            rows.append([label, f"{seconds:.1f}", format_cell(f"{speedup:.1f}", speedup >= 5), 5])
        print_table(["100,000 latents", "Seconds", "Times faster", "Target"], rows)
        neighbors = find_nearest_neighbors(subset, 2.0 * np.arange(len(subset)), 20, self.device)
        estimate = _estimate_with_skdim(subset, precomputed_knn_arrays=neighbors)
        difference = abs(estimate - _estimate_with_skdim(subset))
        print(f"On the same 10,000 points, the two estimates differ by {difference:.0e}.\n")

    def build_commands(self, scene: str) -> dict[str, tuple[list[object], Callable[[], object]]]:
        """Map each command to its arguments for `scene`, and to the equivalent Python call.

        The calls use run directories of their own.
        """
        path, csv_path = self._record_videos(scene), self.directory / "table.csv"
        video_path, options = self.directory / "forecast.mp4", PrepareOptions(inputs=[path])
        directory = RunDirectory(self.directory / f"{scene}-python")
        empty_directory = RunDirectory(self.directory / f"{scene}-python-run")

        def bind_stage(stage: Callable, *args: object, **kwargs: object) -> Callable[[], object]:
            return partial(stage, *args, **kwargs, **self.stage_options)

        return {
            "prepare": ([path], partial(prepare_dataset, directory, options, seed=_SEED)),
            "train-outer": ([], bind_stage(train_outer, directory)),
            "estimate-id": ([], bind_stage(estimate_id, directory)),
            "train-inner": ([], bind_stage(train_inner, directory)),
            "inspect": ([], bind_stage(inspect_model, directory)),
            "report": ([], bind_stage(write_report, directory)),
            "apply": (
                [path, "--csv", csv_path],
                bind_stage(apply_model, directory, [path], csv_path=csv_path),
            ),
            "forecast": (
                ["--seconds", 5, "--video", video_path],
                bind_stage(forecast_motion, directory, 5, video_path=video_path),
            ),
            "run": ([path], bind_stage(run_pipeline, empty_directory, options, csv_path=csv_path)),
        }

    def measure_commands(self) -> None:
        """Print the time and memory of each command and of its Python call, on two input sizes."""
        commands = {scene: self.build_commands(scene) for scene in ("one release", "double")}

        def generate_cells(name: str) -> Iterator[str]:
            yield f"`{name}`"
            for scene in commands:
                arguments, call = commands[scene][name]
                if name == "run":  # shared with the part "runs"
                    command = self._measure_run(scene, *arguments)
                else:
                    command = self._measure_stage(f"{scene}-cli", name, *arguments)
                for measurement in command, measure_call(call):
                    yield f"{measurement.seconds:.1f} s, {measurement.peak_gigabytes:.1f} GB"

        header = ["Command", "Small", "From Python", "Large", "From Python"]
        print_table(header, map(generate_cells, commands["double"]))

    def measure_training_loops(self) -> None:
        """Print the FLOP rate of each training loop, and its fraction of the device's peak."""
        peak_rate = measure_peak_flop_rate(self.device)
        directory, csv_path = RunDirectory(self.directory / "loops"), self.directory / "table.csv"
        options = PrepareOptions(system="double-pendulum", clips=200)
        with profile_training_loops(self.device) as profiles:
            run_pipeline(directory, options, csv_path=csv_path, **self.stage_options)
        shape = chen.BATCH_SIZE, 4, chen.FRAME_SIZE, chen.FRAME_SIZE, 3
        windows = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        step_flops = count_flops(partial(chen.Trainer(self.device).train_batch, windows))
        step_seconds = chen.BATCH_SIZE / self.baseline_sample_rate
        profiles["Chen et al.'s outer network"] = LoopProfile(1, step_seconds, step_flops)
        rows = []
        for label, profile in profiles.items():
            step_ms = 1e3 * profile.seconds / profile.step_count
            rate = profile.flop_count / profile.seconds
            rows.append([label, f"{step_ms:.1f}", f"{rate / 1e9:.0f}", f"{rate / peak_rate:.0%}"])
        peak_column = f"Fraction of the peak rate, {peak_rate / 1e9:.0f} GFLOP/s"
        print_table(["Loop", "ms a step", "GFLOP/s", peak_column], rows)

    def measure_distributed_training(self) -> None:
        """Print the time and errors of `train-outer` in one and two processes. Skip on one GPU."""

        def generate_rows() -> Iterator[Row]:
            self._measure_stage("distributed", "prepare", self._record_videos("single"))
            for count in 1, 2:
                run = self._measure_stage("distributed", "train-outer", process_count=count)
                errors = run.output["reconstruction_fvu"], run.output["prediction_fvu"]
                yield [count, f"{run.seconds:.0f}", *(f"{error:.3f}" for error in errors)]

        if self.device.type == "cpu" or torch.cuda.device_count() > 1:
            header = ["Processes", "Seconds", "Reconstruction FVU", "Prediction FVU"]
            print_table(header, generate_rows())

    def measure_large_inputs(self) -> None:
        """Print runs on a million frames and an hour of 1080p. The targets are linear scaling."""

        def generate_rows() -> Iterator[Row]:
            target = 10 * self._measure_simulated_run("double-pendulum", 1000).seconds
            million = self._measure_simulated_run("double-pendulum", 10_000)
            shutil.rmtree(self.directory / "double-pendulum-10000")
            yield _build_run_row("double-pendulum, 1,000,000 frames", million, target, 4)
            minute = self._measure_run("minute", self._write_full_hd_video(60))
            yield _build_run_row("A minute of 1080p", minute, None, 2)
            hour = self._measure_run("hour", self._write_full_hd_video(3600))
            yield _build_run_row("An hour of 1080p", hour, 60 * minute.seconds, 2)

        print_table(_RUN_HEADER, generate_rows())


PARTS: dict[str, Callable[[SpeedBenchmark], None]] = {
    "race": SpeedBenchmark.compare_convergence,
    "runs": SpeedBenchmark.measure_video_runs,
    "paper": SpeedBenchmark.measure_paper_size_runs,
    "video": SpeedBenchmark.measure_video_reading,
    "estimator": SpeedBenchmark.compare_estimators,
    "commands": SpeedBenchmark.measure_commands,
    "loops": SpeedBenchmark.measure_training_loops,
    "distributed": SpeedBenchmark.measure_distributed_training,
    "scale": SpeedBenchmark.measure_large_inputs,
}


def main() -> None:
    """Parse the command line, and print the machine's description and each part's table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--footage", type=Path, help="directory of apple.mov; default: simulate it")
    parser.add_argument("--device")
    parser.add_argument("--baseline-minutes", type=float, default=20)
    parser.add_argument("--directory", type=Path, default=Path("runs"), help="for temporary files")
    args = parser.parse_intermixed_args()
    args.parts = args.parts or list(PARTS)
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part {', '.join(sorted(unknown))}. Choose from: {', '.join(PARTS)}")
    disable_progress()
    args.directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=args.directory) as directory:
        benchmark = SpeedBenchmark(Path(directory), args)
        gpu = f", {torch.cuda.get_device_name()}" if benchmark.device.type == "cuda" else ""
        print(f"{os.cpu_count()} {platform.machine()} cores{gpu}, torch {torch.__version__}.")
        sample_rate = benchmark.baseline_sample_rate
        print(f"The baseline trains {sample_rate:.0f} samples a second.\n", flush=True)
        for part in args.parts:
            PARTS[part](benchmark)


if __name__ == "__main__":
    main()
