"""Reads and writes artifacts as HDF5 files."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py
import numpy as np

from statevar.errors import StatevarError
from statevar.inputs.hdf5_checks import has_external_storage, has_links, list_datasets, open_hdf5
from statevar.storage.header import Artifact
from statevar.storage.migrations import migrate_tree
from statevar.storage.outputs import write_atomically
from statevar.storage.schema import FORMAT_VERSION, Tree, decode_record, encode_record
from statevar.storage.signatures import OutputKind

_MAX_COMPRESSION_RATIO = 1100  # the theoretical limit of gzip, rounded up


def _write_tree(group: h5py.Group, tree: Tree) -> None:
    for name, value in tree.items():
        if isinstance(value, dict):
            _write_tree(group.create_group(name, track_order=True), value)
        else:
            (group if isinstance(value, np.ndarray) else group.attrs)[name] = value


def _read_tree(group: h5py.Group) -> Tree:
    """Read the attributes and the structure of `group`. Datasets are not read."""
    return dict(group.attrs) | {
        name: _read_tree(item) if isinstance(item, h5py.Group) else item
        for name, item in group.items()
    }


def _check_datasets(file: h5py.File, path: Path) -> None:
    """Reject a file that is unsafe to read. A run directory may come from an untrusted source."""
    datasets = list_datasets(file).values()
    if has_links(file) or any(map(has_external_storage, datasets)):
        raise StatevarError(f"{path} refers to other files, so statevar did not write it.")
    declared_bytes, file_bytes = sum(dataset.nbytes for dataset in datasets), file.id.get_filesize()
    if declared_bytes > _MAX_COMPRESSION_RATIO * file_bytes:
        raise ValueError(f"it declares {declared_bytes} bytes of data in a file of {file_bytes}")


@contextmanager
def create_file(path: Path) -> Iterator[h5py.File]:
    """Open a new HDF5 file that replaces `path` atomically when the block succeeds."""
    # Through a Python file object, a full disk raises OSError. HDF5's driver would fail to close.
    with (
        write_atomically(path, OutputKind.ARTIFACT) as temporary_path,
        temporary_path.open("w+b") as stream,
        h5py.File(stream, "w", rdcc_nbytes=0) as file,
    ):
        file.attrs["format_version"] = FORMAT_VERSION
        yield file


def write_record(file: h5py.File, artifact: Artifact) -> None:
    """Write the fields of `artifact` to the root of an open `file`."""
    _write_tree(file, encode_record(artifact))


def save_artifact(path: Path, artifact: Artifact) -> None:
    """Write `artifact` to `path` atomically."""
    with create_file(path) as file:
        write_record(file, artifact)


def _load_tree(path: Path, open_files: ExitStack, *, is_header_only: bool = False) -> Tree:
    # Frames are read once or in random order, so a chunk cache would only add a copy.
    file = open_files.enter_context(open_hdf5(path, chunk_cache_bytes=0))
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise StatevarError(
            f"{path} was written by a newer statevar: its format version is {version}, above the "
            f"supported {FORMAT_VERSION}. Upgrade to open it."
        )
    if is_header_only:
        return dict(file.attrs)
    _check_datasets(file, path)
    return _read_tree(file)


def load_artifact[A: Artifact](path: Path, artifact_type: type[A]) -> A:
    """Read the fields of `artifact_type`, which may be a base class of what `path` holds."""
    try:
        with ExitStack() as open_files:
            tree = _load_tree(path, open_files, is_header_only=artifact_type is Artifact)
            migrate_tree(tree, lambda filename: _load_tree(path.with_name(filename), open_files))
            artifact = decode_record(tree, artifact_type)
            if hasattr(artifact, "frames"):  # they are read on demand, so the file stays open
                weakref.finalize(artifact.frames, open_files.pop_all().close)
            return artifact
    except (OSError, KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise StatevarError(
            f"Cannot read {path}: it is damaged, or not statevar's ({error}). "
            "Move it away and run its stage again."
        ) from error
