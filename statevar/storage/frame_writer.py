"""Streams frames to disk, so that they need not fit in memory."""

import hashlib
from collections.abc import Iterable
from tempfile import TemporaryFile, gettempdir

import h5py
import numpy as np

from statevar.errors import StatevarError
from statevar.inputs.frames import Frames, store_in_memory


class FrameWriter:
    """A `FrameStore` that writes the dataset `/frames` of an open file, and hashes the frames."""

    def __init__(self, file: h5py.File) -> None:
        self.file, self.digest = file, hashlib.sha256()

    def __call__(self, batches: Iterable[np.ndarray]) -> Frames:
        """Replace any stored frames by `batches`, each uint8 (frames, height, width, 3)."""
        self.file.pop("frames", None)
        self.digest = hashlib.sha256()
        frames: h5py.Dataset = np.empty(0)
        for batch in batches:
            if not len(frames):
                shape = batch.shape[1:]
                frames = self.file.create_dataset(
                    "frames", (0, *shape), np.uint8, maxshape=(None, *shape), chunks=(1, *shape)
                )
            frames.resize(len(frames) + len(batch), axis=0)
            frames[-len(batch) :] = batch
            self.digest.update(np.ascontiguousarray(batch).data)
        return frames


def store_in_temporary_file(batches: Iterable[np.ndarray]) -> Frames:
    """A `FrameStore` that maps an unnamed file, which is deleted with the returned frames."""
    frame_count, frame_shape = 0, ()
    try:
        with TemporaryFile() as file:
            for batch in batches:
                file.write(np.ascontiguousarray(batch).data)
                frame_count, frame_shape = frame_count + len(batch), batch.shape[1:]
            file.flush()
            shape = frame_count, *frame_shape
            return (
                np.memmap(file, np.uint8, "r+", shape=shape) if frame_count else store_in_memory([])
            )
    except OSError as error:
        raise StatevarError(
            f"Cannot write frames to a temporary file in {gettempdir()}: {error.strerror}. "
            "Free some space, or set TMPDIR to another directory."
        ) from error
