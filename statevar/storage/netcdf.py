"""Writes analysis-V.h5 with netCDF's conventions, so that xarray opens its root with named axes."""

from pathlib import Path

import h5py
import numpy as np

from statevar.storage.artifacts import AnalysisArtifact
from statevar.storage.dataset import DatasetMetadata
from statevar.storage.hdf5 import create_file, write_record


def _add_axis(file: h5py.File, name: str, labels: np.ndarray | list[str]) -> None:
    if isinstance(labels, list):
        encoded = [label.encode(errors="backslashreplace") for label in labels]
        labels = np.array(encoded, h5py.string_dtype())
    file.create_dataset(name, data=labels).make_scale(name)


def _add_variable(file: h5py.File, name: str, values: object, unit: str, *axes: str) -> None:
    if name not in file:
        file[name] = values  # for a dataset, this is a hard link and not a copy
    for dimension, axis in zip(file[name].dims, axes, strict=True):
        dimension.attach_scale(file[axis])
    file[name].attrs.update({"units": unit} if unit else {})


def save_analysis(path: Path, analysis: AnalysisArtifact, dataset: DatasetMetadata) -> None:
    """Write `analysis` to `path` atomically, with frame coordinates from `dataset`."""
    with create_file(path) as file:
        write_record(file, analysis)
        _add_axis(file, "frame", np.arange(len(analysis.time)))
        _add_axis(file, "input", dataset.source_names)
        indices = {
            "clip": dataset.clip,
            "source": dataset.source_index,
            "number": dataset.frame_index,
        }
        for name, values in indices.items():
            _add_variable(file, name, values, "", "frame")
        _add_variable(file, "time", analysis.time, analysis.time_unit, "frame")
        for name in analysis.variables:
            _add_variable(file, name, file["variables"][name], analysis.get_unit(name), "frame")
        file.attrs["coordinates"] = " ".join(["time", *indices])
        file.attrs["verdict"] = str(analysis.result.verdict)
        if analysis.result.dimension:
            file.attrs["dimension"] = analysis.result.dimension

        _add_axis(file, "latent", analysis.latent_names)
        _add_variable(file, "variance", analysis.latent_variances, "", "latent")
        if mode_count := len(analysis.modes.frequencies):
            _add_axis(file, "mode", np.arange(mode_count) + 1)
            _add_axis(file, "end", ["low", "high"])
            modes, unit = file["physics/modes"], f"1/{analysis.time_unit}"
            for name in "frequencies", "decay_rates":
                _add_variable(file, name, modes[name], unit, "mode")
            for name in "frequency_intervals", "decay_intervals":
                _add_variable(file, name, modes[name], unit, "mode", "end")
