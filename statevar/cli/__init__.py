"""The command line. It parses arguments and prints results, and imports stages only on use."""

import gc
import sys

from statevar.cli.commands import app
from statevar.errors import InvalidArgumentError, StatevarError
from statevar.progress import console, log_message, stop_progress_bars


def main() -> None:
    """Run the command in `sys.argv`. Exit with 1 for invalid input, and 2 for invalid usage."""
    # Imports create a million long-lived objects, and collecting them takes about a second.
    gc.set_threshold(100_000)
    try:
        app(prog_name="statevar")
    except (StatevarError, OSError, MemoryError) as error:
        stop_progress_bars()
        console.quiet = False  # under torchrun, any rank may be the only one that fails
        log_message(f"Error: {'Out of memory. ' * isinstance(error, MemoryError)}{error}")
        sys.exit(2 if isinstance(error, InvalidArgumentError) else 1)
    finally:
        gc.freeze()
