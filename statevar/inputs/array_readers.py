"""Readers of the array file formats: NPY, NPZ, HDF5 and MATLAB."""

import shutil
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal
from zipfile import BadZipFile, ZipFile

import h5py
import numpy as np
from numpy.lib import format as npy

from statevar.errors import StatevarError
from statevar.inputs.arrays import (
    AXIS_ORDERS,
    ArraySource,
    BlockReader,
    UnsupportedArrayError,
    infer_axes,
)
from statevar.inputs.hdf5_checks import (
    has_external_storage,
    has_unallocated_data,
    list_datasets,
    open_hdf5,
)
from statevar.inputs.source import format_size, wrap_read_errors

_ZIP_ERRORS = ValueError, EOFError, RuntimeError, BadZipFile, zlib.error
_HDF5_ERRORS = ValueError, KeyError, RuntimeError, TypeError, OverflowError
_MATLAB_AXIS_ORDERS = "yxt", "yxct", "tyxc", "yxtc"
_MATLAB_DTYPES = {"logical": "bool", "single": "float32", "double": "float64"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


def _select_array(
    path: Path,
    shapes: Mapping[str, tuple[int, ...] | None],
    axis_orders: Sequence[str] = AXIS_ORDERS,
) -> str:
    """Return the only name in `shapes` that fits one of `axis_orders`, or else the one "frames".

    The shape of an empty HDF5 dataset is None.
    """
    names = [name for name, shape in shapes.items() if shape and infer_axes(shape, axis_orders)]
    if not names:
        axis_names = (
            "frames, height, width" if axis_orders == AXIS_ORDERS else "height, width, frames"
        )
        raise UnsupportedArrayError(
            f"{path} holds no array of shape ({axis_names}), with an optional color axis. "
            "Links to other files are not followed."
        )
    names = [name for name in names if name.split("/")[-1] == "frames"] or names
    if len(names) > 1:
        raise StatevarError(
            f"{path} holds several arrays that may be frames ({names[0]}, {names[1]}). "
            "Name exactly one of them `frames`, or save each in a separate file."
        )
    return names[0]


def _read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype, Literal["C", "F"]]:
    """Return the shape, data type and memory order, and leave `file` at the start of the data."""
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, is_fortran_order, dtype = read(file)
    return shape, dtype, "F" if is_fortran_order else "C"


class NpySource(ArraySource):
    """An NPY file, which is memory-mapped while a block is copied."""

    def __init__(self, path: Path) -> None:
        with wrap_read_errors(path, ValueError), path.open("rb") as file:
            super().__init__(path, *_read_npy_header(file)[:2])

    def _create_block_reader(self) -> BlockReader:
        @wrap_read_errors(self.path, ValueError)
        def read_block(index: tuple[int | slice, ...]) -> np.ndarray:
            return np.array(npy.open_memmap(self.path, mode="r")[index])

        return read_block


class NpzSource(ArraySource):
    """One member of an NPZ archive. It is extracted to disk, since it may exceed the memory."""

    def __init__(self, path: Path) -> None:
        with wrap_read_errors(path, *_ZIP_ERRORS), ZipFile(path) as archive:
            headers = {}
            for name in (name for name in archive.namelist() if name.endswith(".npy")):
                with archive.open(name) as member:
                    headers[name.removesuffix(".npy")] = _read_npy_header(member)
        self.array_name = _select_array(path, {name: header[0] for name, header in headers.items()})
        super().__init__(path, *headers[self.array_name][:2])

    def _create_block_reader(self) -> BlockReader:
        with (
            wrap_read_errors(self.path, *_ZIP_ERRORS),
            ZipFile(self.path) as archive,
            archive.open(f"{self.array_name}.npy") as member,
            TemporaryFile() as extracted,
        ):
            shape, dtype, order = _read_npy_header(member)
            shutil.copyfileobj(member, extracted)
            extracted.flush()
            # The mapping duplicates the descriptor, so the data remains until it is released.
            return np.asarray(np.memmap(extracted, dtype, "r", 0, shape, order)).__getitem__


class Hdf5Source(ArraySource):
    """One dataset of an HDF5 file. Datasets that are stored in other files are ignored."""

    def __init__(self, path: Path, axis_orders: Sequence[str] = AXIS_ORDERS) -> None:
        with wrap_read_errors(path, *_HDF5_ERRORS), open_hdf5(path) as file:
            datasets = {k: d for k, d in list_datasets(file).items() if not has_external_storage(d)}
            shapes = {k: d.shape for k, d in datasets.items() if not k.startswith("#refs#")}
            self.array_name = name = _select_array(path, shapes, axis_orders)
            super().__init__(path, datasets[name].shape, datasets[name].dtype, axis_orders)
            if has_unallocated_data(datasets[name]):
                raise StatevarError(f"{path} is truncated: part of {name} was never written.")

    def _create_block_reader(self) -> BlockReader:
        def read_block(index: tuple[int | slice, ...]) -> np.ndarray:
            with wrap_read_errors(self.path, *_HDF5_ERRORS), open_hdf5(self.path) as file:
                return file[self.array_name][index]

        return read_block


class Matlab5Source(ArraySource):
    """One variable of a MATLAB file before version 7.3. That format limits it to 2 GiB."""

    def __init__(self, path: Path) -> None:
        from scipy.io import whosmat  # slow to import

        with wrap_read_errors(path, Exception), path.open("rb") as file:
            variables = {name: (shape, kind) for name, shape, kind in whosmat(file)}
        shapes = {
            name: shape for name, (shape, kind) in variables.items() if kind in _MATLAB_DTYPES
        }
        self.array_name = _select_array(path, shapes, _MATLAB_AXIS_ORDERS)
        shape, kind = variables[self.array_name]
        super().__init__(path, shape, np.dtype(_MATLAB_DTYPES[kind]), _MATLAB_AXIS_ORDERS)

    def _create_block_reader(self) -> BlockReader:
        from scipy.io import loadmat

        with wrap_read_errors(self.path, Exception), self.path.open("rb") as file:
            values = loadmat(file, variable_names=[self.array_name])[self.array_name]
            if np.iscomplexobj(values):
                raise ValueError("it holds complex numbers. Save their magnitude or real part.")
        return values.__getitem__


def open_matlab_file(path: Path) -> ArraySource:
    """Open a MATLAB file. Version 7.3 is HDF5, and stores the axes in reverse order."""
    with wrap_read_errors(path):
        is_hdf5 = h5py.is_hdf5(path)
    reversed_orders = [axes[::-1] for axes in _MATLAB_AXIS_ORDERS]
    source = Hdf5Source(path, reversed_orders) if is_hdf5 else Matlab5Source(path)
    source.notes = [
        f"The MATLAB array was read as {source.frame_count} frames of {format_size(source.size)} "
        "pixels. The expected axis order is height, width, color (optional), frames."
    ]
    return source
