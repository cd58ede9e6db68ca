"""Artifacts as HDF5 files."""

import h5py
import pytest

from statevar.errors import StatevarError
from statevar.storage.artifacts import ReportArtifact
from statevar.storage.hdf5 import load_artifact, save_artifact


def build_report(models):
    header = {"settings": {}, "seed": 0, "dependencies": {}}
    return ReportArtifact(
        **header, models=models, verdicts=[], table={}, estimate=2.0, true_dimension=None
    )


def test_save_artifact_failure_keeps_old_file_and_leaves_no_temporary_file(tmp_path):
    path, report = tmp_path / "report.h5", build_report(["θ", "\udce9"])
    save_artifact(path, report)
    with pytest.raises(TypeError):
        save_artifact(path, build_report([object()]))
    assert load_artifact(path, ReportArtifact) == report
    assert list(tmp_path.iterdir()) == [path]


def test_load_artifact_rejects_missing_optional_field(tmp_path):
    save_artifact(path := tmp_path / "report.h5", build_report([]))
    with h5py.File(path, "r+") as file:
        del file.attrs["estimate"]
    with pytest.raises(StatevarError, match="/estimate is missing"):
        load_artifact(path, ReportArtifact)
