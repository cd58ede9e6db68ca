"""The Python API leaves the caller's process as it found it."""

import shutil
import subprocess
import sys
from pathlib import Path

RELEASED_DIRECTORY = Path(__file__).parent.parent / "data/format-1"
SCRIPT = """
import gc, logging, os, random, warnings
import matplotlib, numpy as np, torch

def get_state():
    return {
        "warnings": list(warnings.filters),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        "torch generator": torch.get_rng_state().tolist(),
        "cudnn": (torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark),
        "torch": (torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()),
        "numpy": np.geterr(),
        "matplotlib": (matplotlib.rcParams["font.size"], matplotlib.rcParams["svg.fonttype"]),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "gc": gc.get_threshold(),
        "directory": os.getcwd(),
    }

def check_state(step):
    changed = [name for name, value in get_state().items() if value != expected[name]]
    assert not changed, (step, changed)

torch.manual_seed(123)
expected = get_state()
import statevar
result = statevar.open_run("points", variant="hpi-vae")
check_state("open_run")
result.apply("pendulum.mp4", end=1), result.forecast(0.5), result.hamiltonian()([0.0])
check_state("methods")
try:
    statevar.run("missing.mp4", "new")
except statevar.StatevarError:
    check_state("error")
result = statevar.run("pendulum.mp4", "points", size=20)
check_state("run")
print(result.dimension)
"""


def test_api_preserves_warning_filters_random_state_and_torch_settings(tmp_path):
    shutil.copytree(RELEASED_DIRECTORY, tmp_path, dirs_exist_ok=True)
    for pattern in "dimension.h5", "*-pi-[av]*.h5", "*-baseline.h5":  # estimate-id runs again
        for path in (tmp_path / "points").glob(pattern):
            path.unlink()
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert (process.returncode, process.stdout) == (0, "2\n"), process.stderr
