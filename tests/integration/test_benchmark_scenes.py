"""Tests of reduced benchmark scenes, from compressed video to the verdict."""

from dataclasses import replace

import numpy as np
import pytest
import scenes
import torch
from camera import Scene, record_scene
from helpers import read_datasets, run_cli_json

from statevar.dimension.config import DimensionConfig
from statevar.simulation.oscillators import Chain
from statevar.simulation.rendering import GRAY, RED, Rod
from statevar.stages.inspect import assess_model
from statevar.stages.train_inner import train_inner
from statevar.storage.artifacts import load_trained_model
from statevar.storage.run_directory import RunDirectory
from statevar.variants import Variant


def write_videos(directory, scene):
    """Record `scene` below `directory`, and return the relative path of its videos."""
    record_scene(scene, directory / "videos", np.random.default_rng(0))
    return "videos"


def assess_scene(directory, scene, *prepare_flags):
    """Return the verdict and the angle mask of `scene`. To save time, three betas are trained."""
    run_cli_json(directory, "prepare", write_videos(directory, scene), *prepare_flags)
    run_cli_json(directory, "train-outer")
    run_directory = RunDirectory(directory / "statevar-run")
    config = DimensionConfig(betas=(1, 16, 256))
    inner = train_inner(
        run_directory, variant=Variant.PI_VAE, device="cpu", dimension_config=config
    )
    result, _ = assess_model(load_trained_model(run_directory, None), torch.device("cpu"))
    return result, inner.fit.get_coordinates()[1].tolist()


def test_stages_find_dimension_4_for_two_identical_masses(tmp_path):
    scene = scenes.sample_scene(Chain(2), 20, 100, np.random.default_rng(0))
    result, is_angle = assess_scene(tmp_path, scene, "--size", 32)
    assert (result.dimension, result.verdict, is_angle) == (4, "determined", [False, False])


def test_stages_track_small_marker_despite_larger_occluder(tmp_path):
    frame_indices = np.arange(700)[None]
    marker = 0.7 * np.exp(60j * (1 - np.exp(-(frame_indices - 50).clip(min=0) / 450)))
    occluder = 0.8 + 0.08 * (frame_indices - 48).clip(min=0) + 0j
    rods = [Rod(marker, marker, 0.07, GRAY), Rod(occluder, occluder + 1, 0.5, RED)]
    scene = Scene(rods=rods, half_extent=1, fps=30)
    result, is_angle = assess_scene(tmp_path, scene)
    assert (result.dimension, result.verdict, is_angle) == (2, "determined", [True])


def test_run_gives_lower_bound_for_untracked_spin(tmp_path):
    scene = scenes.build_twisting_star_scene(300, np.random.default_rng(0))
    result = run_cli_json(tmp_path, "run", write_videos(tmp_path, scene), "--variant", "pi-vae")
    assert (result["dimension"], result["verdict"]) == (2, "lower-bound")
    assert "appearance-change" in result["reasons"]


@pytest.mark.parametrize(("noise_level", "cause"), [(0, "Nothing moves"), (80, "only by noise")])
def test_run_is_undetermined_for_static_scene_and_pure_noise(tmp_path, noise_level, cause):
    scene = replace(scenes.build_still_scene(None), distortions={"extra_noise": noise_level})
    result = run_cli_json(tmp_path, "run", write_videos(tmp_path, scene), "--size", 32)
    assert (result["dimension"], result["verdict"]) == (None, "undetermined")
    assert cause in result["notes"][0]


def compute_red_centroids(directory):
    (frames,) = read_datasets(directory, "data.h5", "frames")
    weight = (frames[..., 0] - frames[..., 1].astype(float) - 50).clip(min=0)
    pixel_indices = np.indices(frames.shape[1:3])
    return np.tensordot(weight, pixel_indices, ([1, 2], [1, 2])) / weight.sum(axis=(1, 2))[:, None]


def test_prepare_stabilizes_camera_shake(tmp_path):
    scene, centroids = scenes.build_release_scene(150, np.random.default_rng(0)), []
    for shake in (0, 0.01):
        videos = write_videos(tmp_path, replace(scene, distortions={"shake": shake}))
        result = run_cli_json(tmp_path, "prepare", videos, "--size", 128, "--crop", "0,0,128,128")
        assert result["steadied"] == bool(shake)
        centroids.append(compute_red_centroids(tmp_path))
    assert np.subtract(*centroids).std(axis=0).max() < 0.35  # the shake is 1.3 pixels


def test_prepare_does_not_mistake_vibration_for_camera_shake(tmp_path):
    position = 0.04 * np.sin(np.arange(150) / 4)[None] + 0j
    scene = Scene(rods=[Rod(position - 0.3, position + 0.3, 0.5, RED)], half_extent=1, fps=30)
    assert not run_cli_json(tmp_path, "prepare", write_videos(tmp_path, scene))["steadied"]
