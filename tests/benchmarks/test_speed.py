"""The speed benchmark's use of statevar's interfaces, checked without running it."""

import inspect
from argparse import Namespace

import typer
from speed import SpeedBenchmark

from statevar.cli.commands import app


def test_build_commands_matches_cli_and_stage_signatures(tmp_path):
    benchmark = SpeedBenchmark(tmp_path, Namespace(device="cpu", footage=tmp_path))
    cli_commands = typer.main.get_command(app).commands
    for name, (arguments, call) in benchmark.build_commands("one release").items():
        cli_commands[name].make_context(name, list(map(str, arguments)))
        inspect.signature(call).bind()
