"""Find the state variables of a physical system from video."""

from importlib import import_module
from typing import TYPE_CHECKING

from statevar.errors import StatevarError
from statevar.process_state import preserve_python_state

__all__ = ["Result", "StatevarError", "open_run", "run"]
__version__ = "0.1.0"
DEFAULT_DIRECTORY = "statevar-run"

if TYPE_CHECKING:
    from statevar.api import Result, open_run, run
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use, so that `statevar --help` does not import torch."""
        if name not in __all__:
            raise AttributeError(f"module 'statevar' has no attribute {name!r}")
        with preserve_python_state():
            return getattr(import_module("statevar.api"), name)

    def __dir__() -> list[str]:
        return __all__
