"""Tests of the example scripts, and of the commands in the README, the docs and `--help`."""

import re
import shlex
import subprocess
import sys

import pytest
import typer
from helpers import EXAMPLES_DIRECTORY, build_environment, read_csv, run_cli, run_cli_json

from statevar.cli.commands import app

COMMANDS = typer.main.get_command(app).commands


def capture_stdout(directory, *command, **environment):
    return subprocess.check_output(
        command, cwd=directory, env=build_environment(**environment), text=True
    )


def read_code_blocks(markdown_path, language):
    text = (EXAMPLES_DIRECTORY.parent / markdown_path).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_own_video_script_runs_every_stage(pendulum_run, tmp_path):
    video = pendulum_run[0] / "=swing <b>.mp4"
    script = EXAMPLES_DIRECTORY / "own_video.sh"
    capture_stdout(tmp_path, script, video, "--size", "16", EPOCHS="2", STATEVAR_DIR="my run")
    assert len(read_csv(tmp_path / "my run/variables.csv")) == 480
    assert run_cli_json(tmp_path, "status", "--dir", "my run")["next"] is None


def test_beta_sweep_script_reports_each_model(variants_run_copy):
    for path in variants_run_copy.glob("statevar-run/inner-*"):
        path.unlink()
    script = EXAMPLES_DIRECTORY / "beta_sweep.sh"
    text = capture_stdout(variants_run_copy, script, "0.01", "30", EPOCHS="40")
    assert re.findall(r"(pi-vae-\S+) +(\d)", text) == [("pi-vae-0.01", "0"), ("pi-vae-30", "2")]
    assert 'id="beta-sweep"' in (variants_run_copy / "statevar-run/report.html").read_text()


def test_python_script_finds_half_of_energy_is_potential(pendulum_run_copy):
    script = EXAMPLES_DIRECTORY / "from_python.py"
    text = capture_stdout(pendulum_run_copy, sys.executable, script, "=swing <b>.mp4")
    assert "2 state variables (determined)" in text
    assert int(re.search(r"(\d+)% of the energy", text)[1]) == pytest.approx(50, abs=3)


def test_readme_commands_and_python_docs_run(pendulum_run_copy):
    """Use the demo video, whose models are already trained."""
    (pendulum_run_copy / "=swing <b>.mp4").rename(pendulum_run_copy / "my-video.mp4")
    lines = "".join(read_code_blocks("README.md", "sh")).splitlines()
    commands = [line for line in lines if line.startswith("statevar")]
    assert commands
    for command in commands:
        process = run_cli(pendulum_run_copy, *shlex.split(command, comments=True)[1:])
        assert "This system has 2 state variables." in process.stdout
    code = "\n".join(read_code_blocks("docs/python.md", "python"))
    code = code.replace('statevar.run("my-video.mp4")', "statevar.open_run()")  # skip the rerun
    assert "determined" in capture_stdout(pendulum_run_copy, sys.executable, "-c", code)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_examples_parse(tmp_path, name):
    examples = re.findall(r"Example: statevar (.*)", run_cli(tmp_path, name, "--help").stdout)
    assert examples
    for command_name, *arguments in map(shlex.split, examples):
        assert command_name == name
        COMMANDS[name].make_context(name, arguments)
