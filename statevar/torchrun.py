"""Reads the environment that torchrun sets, without importing torch."""

import os


def get_process_count() -> int:
    """Return the number of processes that torchrun started, or 1 outside torchrun."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def is_main_process() -> bool:
    """Return whether this process has rank 0. Only that process prints and writes files."""
    return get_process_count() == 1 or os.environ["RANK"] == "0"
