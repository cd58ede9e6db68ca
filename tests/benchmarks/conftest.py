"""Fixtures for the tests of the benchmark scripts."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import build_environment

BENCHMARKS_DIRECTORY = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def run_script():
    """A function that runs a script in benchmarks/ and returns the completed process."""

    def run_script(filename, *arguments):
        command = [sys.executable, BENCHMARKS_DIRECTORY / filename, *map(str, arguments)]
        return subprocess.run(command, env=build_environment(), capture_output=True, text=True)

    return run_script
