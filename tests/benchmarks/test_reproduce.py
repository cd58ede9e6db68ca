"""The script that reproduces the paper's Table 3."""

import shutil

import h5py
import numpy as np
from helpers import render_dot_frames, run_cli
from PIL import Image
from runner import FIRST_SEED


def test_reproduce_prints_paper_values_and_results(variants_run, run_script, tmp_path):
    directory = tmp_path / f"single-pendulum-{FIRST_SEED}" / "run"
    shutil.copytree(variants_run / "statevar-run", directory)
    for variant, beta in ("pi-vae", 17), ("hpi-vae", 20):  # shorter than the script would train
        flags = ["--variant", variant, "--beta", beta, "--tag", beta, "--epochs", 30]
        run_cli(tmp_path, "train-inner", "--dir", directory, *flags)
    process = run_script("reproduce.py", tmp_path, "single-pendulum", "--seeds", 1)
    beta_row, row, _ = (line for line in process.stdout.splitlines() if "single-pendulum" in line)
    assert beta_row == "| single-pendulum | 2 | 17 | 2 | 20 | 2 |"
    assert row.startswith("| single-pendulum | 2 | 2.05 |")
    assert row.endswith("| 2 | 2 | 2 | 2 |")


def test_reproduce_reads_chen_dataset_layout(run_script, tmp_path):
    for clip in range(2):
        directory = tmp_path / "single_pendulum" / str(clip)
        directory.mkdir(parents=True)
        for index, frame in enumerate(render_dot_frames(np.arange(10, 50, 8))):
            Image.fromarray(frame).save(directory / f"{index}.png")
    arguments = [tmp_path / "runs", "--data", tmp_path, "--seeds", 1]
    assert "reaction_diffusion is not a directory" in run_script("reproduce.py", *arguments).stderr
    assert "Too few frames" in run_script("reproduce.py", *arguments, "single-pendulum").stderr
    with h5py.File(*tmp_path.glob("runs/*/run/data.h5")) as file:
        np.testing.assert_allclose(file["time"], np.tile(np.arange(5) / 60, 2))
