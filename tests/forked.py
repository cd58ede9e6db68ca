"""Runs `python -m statevar` in a process forked from one that has imported the libraries.

Those imports take several seconds, and the tests run hundreds of commands.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_CONTEXT = multiprocessing.get_context("forkserver")
_LIBRARIES = """torch av cv2 h5py jinja2 natsort psutil tifffile typer PIL.Image pysindy ripser
scipy.interpolate scipy.ndimage scipy.optimize scipy.signal scipy.stats sklearn.neighbors numba
matplotlib.figure matplotlib.backends.backend_pdf matplotlib.backends.backend_svg"""
_CONTEXT.set_forkserver_preload(_LIBRARIES.split())


def _run_module(arguments, directory, environment, output_paths):
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(output_paths, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv[1:] = arguments
    runpy.run_module("statevar", run_name="__main__")


def run_forked(arguments, directory, environment):
    """Run the command in `directory`, and return a CompletedProcess with its output as text."""
    with TemporaryDirectory() as output_directory:
        paths = [Path(output_directory, name) for name in ("stdout", "stderr")]
        process = _CONTEXT.Process(
            target=_run_module, args=(arguments, directory, environment, paths)
        )
        process.start()
        process.join()
        outputs = (path.read_text() for path in paths)
        return subprocess.CompletedProcess(arguments, process.exitcode, *outputs)
