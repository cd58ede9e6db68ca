"""Read-only access to untrusted HDF5 files, with safety checks that the HDF5 library omits."""

import json
import math
import traceback
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py


@contextmanager
def open_hdf5(path: Path, chunk_cache_bytes: int | None = None) -> Iterator[h5py.File]:
    """Open `path` read-only and without a lock, even if this process already has it open.

    HDF5 refuses to open a file by name twice with different locking flags. It cannot detect that
    case through a Python file object.
    """
    # An HDF5 handle that references `stream` segfaults at exit if it outlives the interpreter.
    with path.open("rb") as stream:
        try:
            file = h5py.File(stream, "r", rdcc_nbytes=chunk_cache_bytes)
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # they hold the file access property list
            raise
        close_file = weakref.finalize(stream, file.close)  # also runs at exit
        try:
            yield file
        finally:
            close_file()


def read_format_version(path: Path) -> int | None:
    """Return the format version of an artifact that statevar wrote, or None for any other file."""
    with suppress(OSError, KeyError, TypeError, ValueError, RuntimeError), open_hdf5(path) as file:
        if "statevar" in json.loads(file.attrs["versions"]):
            return int(file.attrs["format_version"])
    return None


def has_external_storage(dataset: h5py.Dataset) -> bool:
    """Return whether reading `dataset` would open other files."""
    return bool(dataset.is_virtual or dataset.external)


def has_unallocated_data(dataset: h5py.Dataset) -> bool:
    """Return whether part of `dataset` was never written, and would read as zeros.

    Unallocated data also lets a tiny file declare an array that exceeds the memory.
    """
    if not dataset.chunks:
        return bool(dataset.id.get_storage_size() < dataset.nbytes)
    counts = (math.ceil(n / step) for n, step in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() < math.prod(counts))


def list_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Return the datasets of `file` by path, without following soft or external links."""
    names: list[str] = []
    file.visit(names.append)
    return {name: item for name in names if isinstance(item := file[name], h5py.Dataset)}


def has_links(file: h5py.File) -> bool:
    """Return whether `file` contains a soft or external link."""
    return bool(file.visititems_links(lambda _, link: not isinstance(link, h5py.HardLink) or None))
