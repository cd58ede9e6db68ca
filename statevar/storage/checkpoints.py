"""Keeps a checkpoint file in the run directory while a stage trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from statevar import __version__
from statevar.progress import log_message
from statevar.storage.filenames import format_checkpoint_filename
from statevar.storage.hdf5 import load_artifact
from statevar.storage.header import Artifact
from statevar.storage.outputs import check_outputs
from statevar.storage.run_directory import RunDirectory
from statevar.torchrun import is_main_process
from statevar.training.checkpointing import CheckpointManager
from statevar.training.distributed import is_equal_across_processes


@dataclass(frozen=True, kw_only=True)
class CheckpointArtifact(Artifact):
    """checkpoint-*.h5."""

    trainer: str  # statevar's version and the device type
    entries: dict[str, np.ndarray]


@contextmanager
def resume_training(
    directory: RunDirectory, filename: str, provenance: dict[str, Any], device: torch.device
) -> Iterator[CheckpointManager]:
    """Checkpoint the training in the block, which writes the artifact `filename`.

    `provenance` holds the artifact's settings, seed, dependencies and config. A checkpoint is
    resumed only if those, the version and the device type are equal, and is deleted on success.
    """
    path = directory.path / format_checkpoint_filename(filename)
    provenance, checkpoint = provenance | {"trainer": f"{__version__} {device.type}"}, None
    check_outputs(*directory.list_outputs(filename, path.name))
    if path.exists() and path.stat().st_size:
        stored = load_artifact(path, CheckpointArtifact)
        if all(getattr(stored, key) == value for key, value in provenance.items()):
            checkpoint = stored
    entries = {}
    if is_equal_across_processes(checkpoint.id if checkpoint else "") and checkpoint:
        log_message(f"Resuming from {path}.")
        entries = checkpoint.entries

    def save_entries(entries: dict[str, np.ndarray]) -> None:
        if is_main_process():
            directory.write(path.name, CheckpointArtifact(**provenance, entries=entries))

    with CheckpointManager(entries, save_entries).activate() as manager:
        yield manager
    if is_main_process():
        path.unlink(missing_ok=True)
