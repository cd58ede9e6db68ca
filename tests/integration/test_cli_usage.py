"""Tests of CLI argument checks, startup, shell completion, and progress and next-step messages."""

import io
import shlex
import subprocess
import sys

import pytest
from helpers import run_cli
from rich.console import Console

from statevar import __version__, progress


@pytest.mark.parametrize(
    ("arguments", "flag"),
    [
        (["prepare"], "INPUT"),
        (["prepare", "a.mp4", "--system", "swing-stick"], "INPUT"),
        (["prepare", "--system", "yo-yo"], "double-pendulum"),
        (["prepare", "--system", "swing-stick", "--fps", 30], "--fps"),
        (["prepare", "a.mp4", "--crop", "1,2,3"], "--crop"),
        (["prepare", "a.mp4", "--start", 3, "--end", 2], "--end"),
        (["prepare", "a.mp4", "--size", 300], "--size"),
        (["forecast", "--seconds", 0], "--seconds"),
        (["inspect", "--metres-per-pixel", -1], "--metres-per-pixel"),
        (["apply", "a.mp4"], "--csv"),
        (["train-inner", "--beta", 0], "--beta"),
        (["train-inner", "--beta", "nan"], "--beta"),
        (["train-inner", "--variant", "baseline", "--beta", 5], "--beta"),
        (["train-inner", "--tag", "../x"], "--tag"),
    ],
)
def test_usage_error_exits_2_and_names_flag(tmp_path, arguments, flag):
    assert flag in run_cli(tmp_path, *arguments, status=2).stderr


def test_unavailable_gpu_is_rejected_before_writing(tmp_path):
    arguments = ["run", "--system", "swing-stick", "--device", "cuda"]
    assert "--device" in run_cli(tmp_path, *arguments, status=1, CUDA_VISIBLE_DEVICES="").stderr
    assert not list(tmp_path.iterdir())


def test_dir_flag_overrides_environment_variable(tmp_path):
    command = ["prepare", "--system", "swing-stick", "--clips", 1, "--frames", 5]
    run_cli(tmp_path, *command, STATEVAR_DIR="one")
    run_cli(tmp_path, *command, "--dir", "two", STATEVAR_DIR="ignored")
    assert sorted(path.parent.name for path in tmp_path.glob("*/data.h5")) == ["one", "two"]


def test_cli_import_loads_no_heavy_library():
    code = "import sys, statevar.cli; print({'torch', 'av', 'skdim', 'h5py'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_stage_prints_quoted_next_command_in_plain_ascii(tmp_path):
    directory = "my run's"
    process = run_cli(tmp_path, "prepare", "--system", "lorenz", "--clips", 1, "--dir", directory)
    last_line = process.stderr.splitlines()[-1]
    assert shlex.split(last_line) == ["Next:", "statevar", "train-outer", "--dir", directory]
    assert all(line.isascii() and line.isprintable() for line in process.stderr.split("\n"))


def test_track_items_reports_remaining_time(monkeypatch):
    now, file = [0], io.StringIO()
    monkeypatch.setattr(progress, "console", Console(file=file, get_time=lambda: now[0]))
    for _ in progress.track_items(range(10), "Counting"):
        now[0] += 2
    assert file.getvalue().splitlines() == [
        "Counting: 3 of 10, about 14 s left",
        "Counting: 6 of 10, about 8 s left",
        "Counting: 9 of 10, about 2 s left",
        "Counting: done in 20 s",
    ]


def test_version_flag_and_shell_completion(tmp_path):
    assert run_cli(tmp_path, "--version").stdout == f"statevar {__version__}\n"
    environment = {
        "_STATEVAR_COMPLETE": "complete_bash",
        "COMP_WORDS": "statevar tr",
        "COMP_CWORD": "1",
    }
    assert run_cli(tmp_path, **environment).stdout.split() == ["train-outer", "train-inner"]
