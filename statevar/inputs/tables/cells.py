"""Reads the cells of text tables and workbooks with pandas, and converts them to numbers."""

import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from python_calamine import CalamineError

from statevar.errors import StatevarError
from statevar.inputs.source import wrap_read_errors
from statevar.inputs.tables.headers import Header, find_header

_MAX_BYTES = 200 * 2**20
_MAX_CELL_COUNT = _MAX_BYTES // 2  # of the rectangle that holds every row
_HEAD_ROW_COUNT = 120  # in which the header and the first values must be
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx, xlsb and ods; xls
# A few names among numbers are too little text to tell one legacy code page from another.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_MISSING_VALUES = {"", "-", "--", "\N{EM DASH}", "na", "n/a", "#n/a", "#nv", "nan", "null", "none"}
_MISSING_VALUES |= {"#div/0!", "#value!", "#num!"}
_QUANTITY = r"^([-+]?[\d.]*\d\.?(?:[eE][-+]?\d+)?)\s*((?:[°%]|[^\W\d])[^\s\d]*)?$"
_GROUP_SPACE = r"(?<=\d)[\u00a0\u202f'\u2019](?=\d{3})"  # unambiguous thousands separators
_CLOCK = r"^(-)?(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)$"


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """A text table, or one sheet of a workbook."""

    name: str  # empty for a text table
    header: Header | None
    cells: pd.DataFrame  # strings; the index is the zero-based line, and the columns count from 0


def _find_cell_header(cells: pd.DataFrame, delimiter: str = "") -> Header | None:
    rows = [[cell.strip() for cell in row] for row in cells[:_HEAD_ROW_COUNT].to_numpy()]
    return find_header(rows, is_space_delimited=delimiter == " ")


def _split_text(content: bytes, delimiter: str, row_count: int | None = None) -> pd.DataFrame:
    """Return the first `row_count` rows of the UTF-8 `content`, padded to the longest row."""
    lines = content.splitlines()[:row_count]
    separator = None if delimiter == " " else delimiter.encode()
    width = 1 + max((len(line.split(separator)) for line in lines), default=0)
    if width * len(lines) > _MAX_CELL_COUNT:
        raise ValueError(
            f"{len(lines):,} rows of {width:,} cells exceed {_MAX_CELL_COUNT:,} cells."
        )
    del lines
    return pd.read_csv(
        io.BytesIO(content),
        sep=r"\s+" if delimiter == " " else delimiter,
        names=list(range(width)),
        nrows=row_count,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )


def _read_text_sheet(path: Path, content: bytes) -> Sheet:
    # An empty sample disables the language statistics, which rank cp1252 above valid UTF-8.
    if (
        decoded := from_bytes(content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS).best()
    ) is None:
        raise StatevarError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    content, error = str(decoded).encode(), None
    declaration = re.match(rb'"?sep=([ -~\t])', content)  # Excel's
    for delimiter in (declaration[1].decode() if declaration else "") + "\t;,| ":
        try:
            head = _split_text(content, delimiter, _HEAD_ROW_COUNT)
        except pd.errors.ParserError as parser_error:  # quotes depend on the delimiter
            error = parser_error
            continue
        if header := _find_cell_header(head, delimiter):
            return Sheet(name="", header=header, cells=_split_text(content, delimiter))
    if error:
        raise error
    return Sheet(name="", header=None, cells=pd.DataFrame())


def read_sheets(path: Path) -> list[Sheet]:
    """Read the non-empty sheets of the workbook at `path`, or a text table as one sheet."""
    with wrap_read_errors(path, ValueError):
        if not path.is_file() or path.stat().st_size > _MAX_BYTES:
            raise StatevarError(f"{path} must be a file of up to {_MAX_BYTES >> 20} MiB.")
        content = path.read_bytes()
        if not content.startswith(_WORKBOOK_SIGNATURES):
            return [_read_text_sheet(path, content)]
        try:
            workbook = pd.read_excel(
                io.BytesIO(content),
                None,
                header=None,
                dtype=str,
                na_filter=False,
                engine="calamine",
            )
        except CalamineError as error:
            raise StatevarError(
                f"Cannot read {path} as an xlsx, xls or ods workbook: {error}. If it is a ZIP "
                "archive, extract the table from it."
            ) from error
    return [
        Sheet(name=str(name), header=_find_cell_header(cells), cells=cells)
        for name, cells in workbook.items()
        if not cells.empty
    ]


def _find_thousands_separators(text: pd.Series) -> pd.Series:
    """Mark the cells of `text` such as 1,000 or 1.000, if other cells imply that they are 1000."""
    is_grouped = text.str.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}")
    if not is_grouped.any():
        return is_grouped
    has_period = text.str.contains(".", regex=False)
    has_hundreds = text.str.fullmatch(r"-?[1-9]\d\d").any()
    if has_hundreds and is_grouped[has_period].all():
        return is_grouped
    return is_grouped & ~has_period & bool(has_hundreds or has_period.any())


def parse_numbers(cells: pd.Series, name: str, location: str) -> tuple[np.ndarray, str] | None:
    """Return the values (rows,) of the column `name`, and the unit that its cells share.

    Accepts decimal commas, and 1:30 for 90 seconds. Missing and infinite values become NaN.
    Returns None if no cell is a number. `location` names the file and the sheet in an error.
    """
    numbers, unit = pd.to_numeric(cells, errors="coerce").astype(float), ""
    # String operations are slow, so a column of plain numbers bypasses them.
    may_be_grouped = (
        (numbers.abs() >= 100) & (numbers % 1 == 0)
    ).any() and numbers.abs().max() < 1e3
    if may_be_grouped or (numbers.isna() & (cells != "")).any():
        text = cells.str.strip().str.replace("\N{MINUS SIGN}", "-")
        text = text[~text.str.lower().isin(_MISSING_VALUES)]
        is_grouped, text = _find_thousands_separators(text), text.str.replace(",", ".")
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        if numbers.isna().any():
            ungrouped = text[numbers.isna()].str.replace(_GROUP_SPACE, "", regex=True)
            numbers = numbers.fillna(pd.to_numeric(ungrouped, errors="coerce"))
        if numbers.isna().any():
            clock = text[numbers.isna()].str.extract(_CLOCK)
            seconds = clock[[1, 2, 3]].astype(float).fillna({1: 0}) @ np.array([3600, 60, 1])
            numbers = numbers.fillna(seconds.where(clock[0].isna(), -seconds))
            unit = "s" if seconds.notna().any() else ""
        if numbers.isna().all() and len(text):
            quantities = text.str.extract(_QUANTITY)
            if (units := quantities[1].dropna()).nunique() == 1 and 2 * len(units) > len(text):
                unit = units.iloc[0]
                numbers = pd.to_numeric(quantities[0].where(quantities[1] == unit), errors="coerce")
        if numbers.isna().all():
            return None
        if len(invalid := text.index[numbers.isna() | is_grouped]):
            raise StatevarError(
                f"{location}, line {invalid[0] + 1}: {cells[invalid[0]][:40]!r} under {name!r} is "
                "not a plain number. Remove units, thousands separators, and any summary or "
                "further run below the table."
            )
    values = numbers.reindex(cells.index).to_numpy(dtype=float)
    is_finite = np.isfinite(values)
    return (np.where(is_finite, values, np.nan), unit) if is_finite.any() else None
