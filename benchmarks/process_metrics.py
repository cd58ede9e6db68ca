"""Measures the wall time and peak memory of a command or a Python call in a new process.

A child process inherits its parent's peak resident set size. So the measured process is started by
a small launcher, which is this file run as a script.
"""

import json
import pickle
import resource
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from time import perf_counter
from typing import Any

_BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024  # the unit of ru_maxrss


@dataclass(frozen=True)
class Measurement:
    """The resource usage of one process."""

    seconds: float
    peak_gigabytes: float
    output: Any  # its standard output, parsed as JSON


def _measure_python(*arguments: object) -> Measurement:
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run([sys.executable, __file__, *command], capture_output=True, text=True)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{process.stderr}")
    return Measurement(**json.loads(process.stdout))


def measure_command(*arguments: object, process_count: int = 1) -> Measurement:
    """Measure `statevar ARGUMENTS --json` from start to exit. Several processes use torchrun."""
    torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={process_count}"]
    return _measure_python(*torchrun * (process_count > 1), "-m", "statevar", *arguments, "--json")


def measure_call(function: Callable[[], object]) -> Measurement:
    """Measure a call of the picklable `function`. The time excludes importing its modules."""
    with NamedTemporaryFile() as file:
        pickle.dump(function, file)
        file.flush()
        measurement = _measure_python(__file__, "--call", file.name)
    return replace(measurement, seconds=measurement.output, output=None)


def main(command: list[str]) -> None:
    """Run `command` and print its `Measurement`, or, for `--call FILE`, time the pickled call."""
    if command[0] == "--call":
        function = pickle.loads(Path(command[1]).read_bytes())
        start = perf_counter()
        function()
        print(perf_counter() - start)
        return
    start = perf_counter()
    stdout = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds = perf_counter() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * _BYTES_PER_RSS_UNIT
    print(json.dumps(vars(Measurement(seconds, peak_bytes / 1e9, json.loads(stdout)))))


if __name__ == "__main__":
    main(sys.argv[1:])
