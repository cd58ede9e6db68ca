"""Runs the real command line, and writes and reads small test inputs and outputs."""

import csv
import json
import os
import resource
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import h5py
import numpy as np
from forked import run_forked

from statevar.numerics.timeline import Timeline, assign_splits

BIN_DIRECTORY = Path(sys.executable).parent
EXAMPLES_DIRECTORY = Path(__file__).parent.parent / "examples"


def build_environment(**overrides):
    """Return environment variables in which `statevar` is on the PATH and prints plain text."""
    inherited = {name: value for name, value in os.environ.items() if name != "STATEVAR_DIR"}
    path = f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"
    return inherited | {"PATH": path, "COLUMNS": "200", "TERM": "dumb"} | overrides


def run_cli(directory, *arguments, status=0, limits=None, **variables):
    """Run a command in `directory`, and assert its exit `status`.

    `limits` maps resources to their rlimits, and `variables` are environment variables.
    """

    def set_limits():
        for kind, limit in limits.items():
            resource.setrlimit(kind, (limit, limit))

    arguments, environment = [*map(str, arguments)], build_environment(**variables)
    if limits:  # they must apply to the imports too
        process = subprocess.run(
            [sys.executable, "-m", "statevar", *arguments],
            cwd=directory,
            env=environment,
            capture_output=True,
            text=True,
            preexec_fn=set_limits,
        )
    else:
        process = run_forked(arguments, directory, environment)
    assert "Traceback" not in process.stderr, process.stderr
    assert process.returncode == status, process.stderr
    return process


def run_cli_json(directory, *arguments):
    """Run a command with --json, and return the parsed result."""
    return json.loads(run_cli(directory, *arguments, "--json").stdout)


def read_datasets(directory, filename, *names):
    """Read datasets of an HDF5 file in the default run directory below `directory`."""
    with h5py.File(directory / "statevar-run" / filename) as file:
        return [file[name][...] for name in names]


def read_run_files(directory):
    """Return the bytes of each file in the default run directory below `directory`, by name."""
    return {path.name: path.read_bytes() for path in (directory / "statevar-run").iterdir()}


def read_csv(path):
    """Return the rows of a CSV file as dictionaries."""
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def get_column(rows, name):
    """Return a column of `read_csv`'s rows as floats, with NaN for an empty cell."""
    return np.array([float(row[name] or "nan") for row in rows])


def render_dot_frames(x, y=24.0, size=(64, 48)):
    """Return uint8 frames of `size` (width, height), with a dot of radius 4 at each (x, y)."""
    x, y = (np.reshape(center, (-1, 1, 1)) for center in np.broadcast_arrays(x, y))
    rows, columns = np.mgrid[: size[1], : size[0]] + 0.5
    coverage = np.clip(4.5 - np.hypot(columns - x, rows - y), 0, 1)
    return np.rint(40 + coverage[..., None] * [200, 150, 100]).astype(np.uint8)


def find_dot_centers(frames):
    """Return the x and the y of the dot's centroid in each frame."""
    weights = (frames[..., 0].astype(float) - 60).clip(min=0)
    rows, columns = np.mgrid[: frames.shape[1], : frames.shape[2]] + 0.5
    return [
        (weights * grid).sum(axis=(1, 2)) / weights.sum(axis=(1, 2)) for grid in (columns, rows)
    ]


DOT_X = 32 + 20 * np.sin(np.arange(40) / 4)
DOT_FRAMES = render_dot_frames(DOT_X)
FULL_FRAME_CROP = ["--crop", "0,0,64,48"]


def assert_dot_positions(directory, x, y=24, atol=0.4):
    """Assert that the prepared frames show the dot at each (x, y), within `atol` pixels."""
    (frames,) = read_datasets(directory, "data.h5", "frames")
    assert frames.dtype == np.uint8
    actual_x, actual_y = find_dot_centers(frames)
    np.testing.assert_allclose(actual_x, x, atol=atol)
    np.testing.assert_allclose(actual_y, y, atol=atol)


def write_video(
    path,
    frames,
    fps=30,
    codec="libx264",
    timestamps=None,
    rotation=None,
    title=None,
    container_options=None,
    **stream_options,
):
    """Encode RGB `frames`. `timestamps` count 1 / `fps`; `rotation` is (degrees, is_mirrored)."""
    with av.open(str(path), "w", options=container_options) as file:
        if title:
            file.metadata["title"] = title
        height, width = frames[0].shape[:2]
        stream = file.add_stream(codec, rate=fps, width=width, height=height, **stream_options)
        if rotation:
            stream.set_display_rotation(*rotation)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = index if timestamps is None else int(timestamps[index])
            frame.time_base = Fraction(1, fps)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def build_timeline(clips, frames, fps=60):
    """Return the timeline of `clips` clips of `frames` frames each."""
    clip, frame_index = np.divmod(np.arange(clips * frames), frames)
    return Timeline(time=frame_index / fps, clip=clip, split=assign_splits(clip, 0))


def simulate_states(system, clips, frames):
    """Return the states (clips * frames, variables) of `system`, and their timeline."""
    states = system.sample_trajectories(clips, frames, np.random.default_rng(0))
    return states.reshape(len(states), -1).T.copy(), build_timeline(clips, frames, system.fps)


def mix_into_latents(columns, noise=0.002):
    """Return 32 random linear mixtures of `columns` (frames, k), with relative `noise`."""
    rng = np.random.default_rng(0)
    latents = columns @ rng.normal(size=(columns.shape[1], 32))
    return latents + noise * latents.std() * rng.normal(size=latents.shape)


def has_note(analysis, text):
    """Return whether a note of `analysis` contains `text`."""
    return any(text in note for note in analysis.notes)
