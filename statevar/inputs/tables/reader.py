"""Reader of time series from the tables that trackers, data loggers and spreadsheets export.

This module imports pandas, so import it only where a table is read.
"""

import logging
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from statevar.errors import StatevarError
from statevar.inputs.tables.cells import Sheet, parse_numbers, read_sheets
from statevar.inputs.tables.headers import (
    SECONDS_PER_UNIT,
    Header,
    TimeName,
    TimeRank,
    normalize_unit,
    parse_time_name,
)

logger = logging.getLogger(__name__)

_MIN_INCREASING_FRACTION = 0.75  # of the steps in a column whose name is not definitely a time's
_TIMECODE = r"\s*(\d+:\d\d:\d\d)[:;]\d+\s*"
_DATE_TIME = r"^\s*(?:\d+[-/.]\d+[-/.]\d+,?|0 days)[ T]+(\d+:[\d:.,]+).*"


@dataclass(frozen=True, kw_only=True)
class TimeSeries:
    """The columns that share one time column, as in one run. Each array is (row_count,)."""

    time_name: str
    time: np.ndarray  # seconds, or NaN
    has_time_unit: bool  # False if the table states none, and seconds are assumed
    has_timecodes: bool  # if so, `time` omits their frames, whose rate the table does not state
    source: np.ndarray | None  # each row's video name, if there is a `source` column
    columns: dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Table:
    """The content of a file. Column names are unique across `series`."""

    series: list[TimeSeries]
    skipped: list[str]  # each column or sheet that is in no series, with the cause


def _select_data_rows(sheet: Sheet, header: Header, location: str) -> pd.DataFrame:
    """Return the rows below the header, without comments and repetitions of the header."""
    rows = sheet.cells[header.first_data_row :]
    is_header = (rows == sheet.cells.iloc[header.name_row]).all(axis=1)
    rows = rows[~is_header & ~rows[0].str.startswith("#")]
    width = max(index for index, name in enumerate(header.names) if name) + 1
    if not sheet.name and len(lines := rows.index[rows[width].str.strip() != ""]):
        raise StatevarError(
            f"{location}, line {lines[0] + 1}: there are more cells than the header names."
        )
    return rows


def _is_increasing(cells: pd.Series, name: str) -> bool:
    try:
        parsed = parse_numbers(cells.str.replace(_DATE_TIME, r"\1", regex=True), name, "")
    except StatevarError:
        return False
    steps = np.diff(parsed[0][np.isfinite(parsed[0])]) if parsed else np.empty(0)
    return bool(np.sum(steps > 0) > _MIN_INCREASING_FRACTION * len(steps))


def _find_time_columns(rows: pd.DataFrame, names: list[str]) -> dict[int, TimeName]:
    """Return the columns with the highest rank as a time, by index. Several runs have one each."""
    candidates = {
        index: time_name
        for index, time_name in enumerate(map(parse_time_name, names))
        if time_name.rank > TimeRank.UNIT
        or (time_name.rank and _is_increasing(rows[index], names[index]))
    }
    # Loggers write the time of day beside the elapsed time.
    elapsed = {
        index: time_name
        for index, time_name in candidates.items()
        if time_name.unit or not rows[index][:1].str.contains(r":|^\d{10}").any()
    }
    if any(time_name.rank > TimeRank.PARTIAL for time_name in elapsed.values()):
        candidates = elapsed
    ranks = {
        index: (name.rank, name.unit in SECONDS_PER_UNIT) for index, name in candidates.items()
    }
    best_rank = max(ranks.values(), default=None)
    return {index: name for index, name in candidates.items() if ranks[index] == best_rank}


def _match_time_column(index: int, name: str, time_columns: dict[int, TimeName]) -> int:
    """Return the index of the time column with the run label of `name`, or else the previous."""
    labelled = [
        time_index
        for time_index, time_name in time_columns.items()
        if name.startswith(time_name.prefix) and name.endswith(time_name.suffix)
    ]
    indices = labelled or list(time_columns)
    return max((time_index for time_index in indices if time_index < index), default=indices[0])


def _parse_times(cells: pd.Series, name: str, location: str) -> TimeSeries:
    """Return a series without columns from the `cells` of the time column `name`."""
    has_timecodes = bool(cells[:100].str.fullmatch(_TIMECODE).any())
    if cells[:100].str.contains(":").any():
        cells = cells.str.replace(_TIMECODE if has_timecodes else _DATE_TIME, r"\1", regex=True)
    time, cell_unit = parse_numbers(cells, name, location) or (None, "")
    unit = normalize_unit(cell_unit) or parse_time_name(name).unit
    if time is None or (unit and unit not in SECONDS_PER_UNIT):
        raise StatevarError(
            f"{location}: {name!r}, which starts with {cells.iloc[0][:40]!r}, must hold video "
            "times in s, ms, us, ns, min or h."
        )
    return TimeSeries(
        time_name=name,
        time=time * SECONDS_PER_UNIT[unit or "s"],
        has_time_unit=bool(unit),
        has_timecodes=has_timecodes,
        source=None,
        columns={},
    )


def _read_sheet(sheet: Sheet, location: str) -> Table | None:
    """Return the content of `sheet`, or None if it has no time column. Errors name `location`."""
    if not sheet.header:
        return None
    names, rows = sheet.header.names, _select_data_rows(sheet, sheet.header, location)
    if not (time_columns := _find_time_columns(rows, names)):
        return None
    if duplicates := [name for name, count in Counter(names).items() if name and count > 1]:
        raise StatevarError(f"{location} has two columns named {duplicates[0]!r}. Rename one.")
    logger.debug("Time columns of %s: %s", location, [names[index] for index in time_columns])
    groups: dict[int, dict[str, np.ndarray]] = {index: {} for index in time_columns}
    source, skipped = None, []
    for index, name in enumerate(names):
        if index in time_columns:
            continue
        if not name:
            skipped += [f"column {index + 1} (no name)"] * bool((rows[index] != "").any())
        elif name.lower() == "source":
            source = rows[index].to_numpy(dtype=object)
        elif name.lower() == "frame":
            skipped.append(f"{name!r} (frame numbers)")
        elif parsed := parse_numbers(rows[index], name, location):
            groups[_match_time_column(index, name, time_columns)][name] = parsed[0]
        else:
            skipped.append(f"{name!r} (no numbers)")
    skipped += [f"{names[i]!r} (times of no column)" for i in groups if not groups[i]]
    series = [
        replace(_parse_times(rows[index], names[index], location), source=source, columns=columns)
        for index, columns in groups.items()
        if columns
    ]
    return Table(series=series, skipped=skipped)


def _has_definite_time(sheet: Sheet) -> bool:
    names = sheet.header.names if sheet.header else []
    return any(parse_time_name(name).rank >= TimeRank.UNIT for name in names)


def read_table(path: Path) -> Table:
    """Read the text table or workbook at `path`, detecting its format, header and time unit.

    If several sheets have a column of the same name, every name gets its sheet's as a prefix.
    """
    sheets, tables, skipped = read_sheets(path), {}, []
    # Sheets of metadata, such as phyphox's with its "experiment time", hold no measurements.
    has_definite_time = any(map(_has_definite_time, sheets))
    for sheet in sheets:
        location = f"{path}, sheet {sheet.name!r}" if sheet.name else str(path)
        if _has_definite_time(sheet) == has_definite_time and (
            table := _read_sheet(sheet, location)
        ):
            tables[sheet.name] = table
            skipped += table.skipped
        else:
            skipped.append(f"sheet {sheet.name!r} (no time column)")
    if not tables:
        raise StatevarError(
            f"{path} has no header with a time column and values below it. Name that column "
            "`time` or `time (ms)`, and save a text table as UTF-8."
        )
    named_series = [(name, series) for name, table in tables.items() for series in table.series]
    if not named_series:
        raise StatevarError(f"{path} has no column of numbers beside its time column.")
    counts = Counter(name for _, series in named_series for name in series.columns)
    if max(counts.values()) > 1:
        named_series = [
            (name, replace(series, columns={f"{name}: {k}": v for k, v in series.columns.items()}))
            for name, series in named_series
        ]
    return Table(series=[series for _, series in named_series], skipped=skipped)
