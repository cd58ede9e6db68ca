"""The CSV of state variables."""

import numpy as np
from helpers import read_csv

from statevar.storage.csv_writer import write_variables_csv


def test_write_variables_csv_escapes_formulas(tmp_path):
    names, path = ["=a", " +b", "a;=b", "\t@c", "a-b=c"], tmp_path / "a.csv"
    write_variables_csv(path, names, np.arange(5), np.arange(5), {"=q": -np.ones(5)})
    rows = read_csv(path)
    assert [row["source"] for row in rows] == ["'=a", "' +b", "a;'=b", "'\t'@c", "a-b=c"]
    assert rows[0]["'=q"] == "-1"


def test_write_variables_csv_gives_duplicate_frames_empty_rows(tmp_path):
    path, variables = tmp_path / "a.csv", {"q1": np.array([5.0, 6.0])}
    write_variables_csv(
        path, ["a", "a"], np.array([0, 3]), np.arange(2), variables, np.array([2, 0])
    )
    cells = [(row["frame"], row["q1"]) for row in read_csv(path)]
    assert cells == [("0", "5"), ("1", ""), ("2", ""), ("3", "6")]
