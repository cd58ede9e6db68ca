"""Writes state variables as CSV."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from statevar.storage.outputs import write_atomically
from statevar.storage.signatures import OutputKind

_BATCH_ROW_COUNT = 10_000
# The start of a cell that a spreadsheet evaluates. In many locales, a semicolon separates cells.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])")


@cache
def _escape_formula(text: str) -> str:
    return _FORMULA_START.sub(r"\1'", text)


def write_variables_csv(
    path: Path,
    sources: Sequence[str],
    frame_indices: np.ndarray,
    times: np.ndarray,
    variables: Mapping[str, np.ndarray],
    duplicate_counts: np.ndarray | None = None,
) -> None:
    """Write one row per frame. Every argument after `path` has one entry per frame.

    Each frame is followed by `duplicate_counts` rows with empty variables. NaN is an empty cell.
    """
    if duplicate_counts is not None and duplicate_counts.any():
        originals = np.repeat(np.arange(len(times)), duplicate_counts + 1)
        offsets = np.arange(len(originals)) - np.searchsorted(originals, originals)
        sources = [sources[original] for original in originals.tolist()]
        frame_indices, times = frame_indices[originals] + offsets, times[originals]
        variables = {name: np.where(offsets, np.nan, v[originals]) for name, v in variables.items()}
    with (
        write_atomically(path, OutputKind.CSV) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["source", "frame", "time", *map(_escape_formula, variables)])
        for start in range(0, len(sources), _BATCH_ROW_COUNT):
            rows = slice(start, start + _BATCH_ROW_COUNT)
            columns = [list(map(_escape_formula, sources[rows])), frame_indices[rows].tolist()]
            columns.append([f"{time:.10g}" for time in times[rows].tolist()])
            for values in variables.values():
                columns.append(["" if math.isnan(v) else f"{v:.7g}" for v in values[rows].tolist()])
            writer.writerows(zip(*columns, strict=True))
