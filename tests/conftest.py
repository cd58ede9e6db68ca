"""Trained runs that the tests share."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run in parallel

import numpy as np
import pytest
from filelock import FileLock
from helpers import EXAMPLES_DIRECTORY, build_environment, mix_into_latents, run_cli

from statevar.dimension.config import DimensionConfig
from statevar.inputs.loading import CropParameters
from statevar.keypoints.preprocessing import fit_preprocessing
from statevar.models.results import OuterFit, TrainingHistory
from statevar.numerics.schedule import Schedule
from statevar.stages.estimate_id import estimate_id
from statevar.stages.inspect import InspectConfig, inspect_model
from statevar.stages.train_inner import train_inner
from statevar.storage.artifacts import OuterArtifact
from statevar.storage.dataset import DatasetMetadata
from statevar.storage.filenames import DATA_FILE, OUTER_FILE
from statevar.storage.frame_writer import FrameWriter
from statevar.storage.hdf5 import create_file, write_record
from statevar.storage.run_directory import RunDirectory
from statevar.training.config import InnerConfig, PoseDecoderConfig
from statevar.variants import Variant


def pytest_collection_modifyitems(items):
    """Give the tests that share a directory to one worker, so that no other waits for its lock."""
    items.sort(key=lambda item: "build_shared_directory" not in item.fixturenames)


@pytest.fixture(scope="session")
def build_shared_directory(tmp_path_factory):
    """A function that calls `populate(directory)` once for all workers, and returns the path."""
    parent = tmp_path_factory.getbasetemp()
    parent = parent.parent if "PYTEST_XDIST_WORKER" in os.environ else parent

    def build_directory(name, populate):
        with FileLock(parent / f"{name}.lock"):
            if not (parent / name).exists():
                populate(directory := tmp_path_factory.mktemp(name))
                directory.rename(parent / name)
        return parent / name

    return build_directory


@pytest.fixture(scope="session")
def pendulum_run(build_shared_directory):
    """The demo's video, run on default settings: the working directory and the JSON result."""

    def run_demo(directory):
        script, name = EXAMPLES_DIRECTORY / "pendulum_video.py", "=swing <b>.mp4"
        subprocess.run([sys.executable, script, directory / name], check=True)
        (directory / "result").write_text(run_cli(directory, "run", name, "--json").stdout)

    directory = build_shared_directory("pendulum", run_demo)
    return directory, json.loads((directory / "result").read_text())


@pytest.fixture
def pendulum_run_copy(pendulum_run, tmp_path):
    """A copy of the directory of `pendulum_run` that a test may modify."""
    return shutil.copytree(pendulum_run[0], tmp_path / "moved")


@pytest.fixture(scope="session")
def variants_run(build_shared_directory):
    """A small simulation, briefly trained with every variant by the example script."""
    flags = ["--system", "single-pendulum", "--clips", "30", "--frames", "60", "--size", "32"]
    command = [EXAMPLES_DIRECTORY / "four_variants.sh", *flags]
    environment = build_environment(EPOCHS="8")
    return build_shared_directory(
        "variants", lambda path: subprocess.run(command, cwd=path, env=environment, check=True)
    )


@pytest.fixture
def variants_run_copy(variants_run, tmp_path):
    """A copy of `variants_run` that a test may modify."""
    return shutil.copytree(variants_run, tmp_path / "moved")


def write_synthetic_run(directory, latents, timeline):
    """Write a data.h5 of blank frames, and an outer.h5 of a dense bottleneck with `latents`."""
    zeros, importance = np.zeros(len(timeline), dtype=int), np.ones(32)
    crop = CropParameters(
        source_size=[1, 1],
        box=[0, 0, 1, 1],
        ignored_boxes=[],
        frame_size=1,
        intensity_range=[0, 255],
        reference_frame=zeros,
    )
    dataset = DatasetMetadata(
        **asdict(timeline),
        settings={},
        seed=0,
        dependencies={},
        source_index=zeros,
        frame_index=zeros,
        source_names=["synthetic"],
        fingerprint="",
        time_unit="second",
        duplicate_counts=zeros,
        is_stabilized=False,
        crop=crop,
        truth=None,
        notes=[],
    )
    with create_file(directory.path / DATA_FILE) as file:
        FrameWriter(file)([np.zeros((1, 4, 4, 3), np.uint8)])
        write_record(file, dataset)
    fit = OuterFit(
        weights={},
        latents=latents,
        importance=importance,
        frame_fvu=zeros,
        pixel_std=30.0,
        reconstruction_fvu=0.0,
        prediction_fvu=0.0,
        history=TrainingHistory(step=zeros, training=zeros, validation=zeros),
    )
    outer = OuterArtifact(
        settings={"bottleneck": "dense"},
        seed=0,
        dependencies={DATA_FILE: dataset.id},
        fit=fit,
        preprocessing=fit_preprocessing(latents, importance, zeros, timeline),
    )
    directory.write(OUTER_FILE, outer)


@pytest.fixture
def analyze_latents(tmp_path, monkeypatch):
    """A function that runs stages 3 to 5 with mixtures of `columns` as the outer latents.

    To save time, only three betas are trained, and an ODE model is fitted only for `hpi-vae`.
    """

    def run_stages(
        columns, timeline, variant=Variant.PI_VAE, epochs=None, inner_config=InnerConfig()
    ):
        if not variant.has_hamiltonian:
            monkeypatch.setattr("statevar.stages.inspect.identify_system", lambda *_: None)
        directory = RunDirectory(tmp_path)
        write_synthetic_run(directory, mix_into_latents(columns), timeline)
        estimate_id(directory, device="cpu")
        configs = {"config": inner_config, "dimension_config": DimensionConfig(betas=(1, 16, 256))}
        train_inner(directory, variant=variant, epochs=epochs, device="cpu", **configs)
        # There are no frames to render, so the pose decoder need not converge.
        pose_decoder = PoseDecoderConfig(schedule=Schedule(learning_rate=0.01, max_steps=1))
        return inspect_model(
            directory, device="cpu", config=InspectConfig(pose_decoder=pose_decoder)
        )

    return run_stages
