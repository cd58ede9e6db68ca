"""Parsing of the tables that trackers, data loggers and spreadsheets export."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pytest

from statevar.errors import StatevarError
from statevar.inputs.tables.reader import read_table

TIME, VALUES = [0, 0.5, 1.5], [-1.25, np.nan, 20]
ROWS = "0,-1.25\n0.5,\n1.5,20\n"
TAB_ROWS = ROWS.replace(",", "\t")
SEMICOLON_ROWS = "0;-1,25\n0,5;\n1,5;20\n"
TWO_RUN_ROWS = "0,1,0,4\n1,2,2,5\n2,3,,\n"


def write_and_read_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "sensor.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "sensor.csv")


def write_and_read_workbook(tmp_path, sheets):
    workbook = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(tmp_path / "sensor.xlsx")
    return read_table(tmp_path / "sensor.xlsx")


def assert_single_column(table, name):
    (series,) = table.series
    np.testing.assert_allclose(series.time[np.isfinite(series.time)], TIME)
    assert list(series.columns) == [name]
    np.testing.assert_array_equal(series.columns[name][np.isfinite(series.time)], VALUES)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("time,x\n0,-1.25\n0.5,\n1.5,2e1\n", "x"),
        ('"Time (s)","x"\r\n0,-1.25\r\n0.5,NA\r\n\r\n1.5,20\r\n,\r\n', "x"),
        ("time,x\r0,-1.25\r0.5,inf\r1.5,20\r", "x"),
        ("Run 3, lab B\n\nt;x;\n0;-1,25;\n0,5;;\n1,5;20;\n", "x"),
        ("x\ttime_ms\tnote\n\N{MINUS SIGN}1.25\t0\tlet go\n\t500\t\n20\t1500\t\n", "x"),
        ("# t x\n0   -1.25\n0.5 nan\n# pause for a while\n1.5  20\n", "x"),
        ("Time (s) x (m)\n  0 -1.25\n0.5 nan\n1.5 20\n", "x (m)"),
        ("time,x\n0,-1.25\n0.5,\ntime,x\n1.5,20\n", "x"),
        ("time,x\n00:00:00,-1.25\n00:00:00.5,\n00:00:01.5,20\n", "x"),
        ("time (mm:ss);x\n00:00,0;-1,25\n00:00,5;\n00:01,5;20\n", "x"),
        ("time,x\n0 ms,-1.25 cm\n500 ms,\n1500 ms,20 cm\n", "x"),
        ("time (µs),x\n0,-1.25\n500000,\n1500000,20\n", "x"),
        ("time (ms);x\n0;-1,25\n500;\n1\N{NO-BREAK SPACE}500;20\n", "x"),
        ("Time,10:30\nSample time (s),0.5\nRate,2\n\nt,x\n" + ROWS, "x"),
        ("time,x\nms,cm\n0,-1.25\n500,\n1500,20\n", "x (cm)"),
        ("T,x\n" + ROWS, "x"),
        ("seconds_elapsed,x\n" + ROWS, "x"),
        ("Elapsed time,x\n" + ROWS, "x"),
        ("sep=;\nZeit in s;x\n" + SEMICOLON_ROWS, "x"),  # Excel
        ("sep=~\nt/s~x\n" + ROWS.replace(",", "~"), "x"),
        ("Время, мс;Угол\n0;-1,25\n500;\n1500;20\n", "Угол"),
        ("Thời gian (s),x\n" + ROWS, "x"),
        ("Masse A\nt\tθ\n0,000\t-1,25°\n0,500\t\n1,500\t2,0E1°\n", "θ"),  # Tracker
        (",mass A,\nt,θ_{r},\n0,-1.25°,\n0.5,,\n1.5,20°,\n", "θ_{r}"),
        ('"Latest: Time (s)","Latest: x (m)"\n' + ROWS, "Latest: x (m)"),  # Logger Pro
        (
            "Vernier Format 2\na.cmbl 5/5/2019 9:37:43 .\nLatest\nTime\tAngle\nt\ta\ns\trad\n\n"
            + TAB_ROWS,
            "Angle (rad)",
        ),
        ("Datensatz 1:Zeit(s);Datensatz 1:x(m)\n" + SEMICOLON_ROWS, "Datensatz 1:x(m)"),
        ("Temps (s) Essai n°1;x (m) Essai n°1\n" + SEMICOLON_ROWS, "x (m) Essai n°1"),  # PASCO
        ('"Time (s)"\t"x (m/s^2)"\n0,0E0\t-1,25E0\n5,0E-1\tNaN\n1,5E0\t2,0E1\n', "x (m/s^2)"),
    ],
)
def test_read_table_accepts_dialect(tmp_path, text, name):
    assert_single_column(write_and_read_text(tmp_path, text), name)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "cp1252") for name in ("Höhe (°)", "Accélération (m/s²)", "été", "µ")),
        *((name, "utf-8") for name in ("Höhe été", "Угол (°)", "角度", "Kąt")),
        *(("θ", encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32")),
    ],
)
def test_read_table_decodes_names(tmp_path, name, encoding):
    assert_single_column(write_and_read_text(tmp_path, f"t,{name}\n{ROWS}", encoding), name)


@pytest.mark.parametrize("name", ["T", "T (K)", "t (°C)", "T (s)", "Rise time (s)"])
def test_read_table_keeps_temperature_or_period_as_measurement(tmp_path, name):
    table = write_and_read_text(tmp_path, f"{name},t\n-1.25,0\n,0.5\n20,1.5\n")
    assert_single_column(table, name)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Time (s) Run #1,x (m) Run #1,Time (s) Run #2,x (m) Run #2", "x (m) Run #{}"),
        ("Data Set 1:Time(s),Data Set 1:x,Data Set 2:Time(s),Data Set 2:x", "Data Set {}:x"),
        ("Run #1,Run #1,Run #2,Run #2\nTime (s),x,Time (s),x", "Run #{}: x"),
        ("t,x,t,x", "Run {}: x"),
        ("t1,x1,t2,x2", "x{}"),
    ],
)
def test_read_table_gives_each_run_its_times(tmp_path, header, names):
    first, second = write_and_read_text(tmp_path, f"{header}\n{TWO_RUN_ROWS}").series
    np.testing.assert_equal((first.time, first.columns), ([0, 1, 2], {names.format(1): [1, 2, 3]}))
    np.testing.assert_equal(
        (second.time, second.columns), ([0, 2, np.nan], {names.format(2): [4, 5, np.nan]})
    )


def test_read_table_matches_runs_by_label_if_time_follows_measurement(tmp_path):
    header = "x (m) Run #1,Time (s) Run #1,x (m) Run #2,Time (s) Run #2\n"
    series = write_and_read_text(tmp_path, header + TWO_RUN_ROWS).series
    assert [list(run.columns) for run in series] == [["x (m) Run #1"], ["x (m) Run #2"]]


def test_read_table_labels_columns_of_tracker_masses(tmp_path):
    text = "#multi:\n\tmass A\t\tmass B\t\nt\tx\ty\tx\ty\n0\t1\t2\t3\t4\n1\t5\t6\t\t\n"
    (series,) = write_and_read_text(tmp_path, text).series
    expected = {"mass A: x": [1, 5], "mass A: y": [2, 6]}
    expected |= {"mass B: x": [3, np.nan], "mass B: y": [4, np.nan]}
    np.testing.assert_equal(series.columns, expected)


def test_read_table_lists_skipped_columns(tmp_path):
    rows = [f"{i},3/1/2026 10:00:0{i},{row},up" for i, row in enumerate(ROWS.split())]
    header = ",Date and Time Run #1,Time (s) Run #1,x,comment"
    table = write_and_read_text(tmp_path, "\n".join([header, *rows]))
    assert_single_column(table, "x")
    assert table.skipped == [
        "column 1 (no name)",
        "'Date and Time Run #1' (no numbers)",
        "'comment' (no numbers)",
    ]


@pytest.mark.parametrize(
    "times", [TIME, [datetime.timedelta(seconds=t) for t in TIME], ["0", "0,5", "1,5"]]
)
def test_read_table_skips_metadata_sheets(tmp_path, times):
    sheets = {
        "Metadata Device": [["property", "value"], ["version", "1.1"]],
        "Raw Data": [
            ["Pendulum"],
            [],
            ["Time (s)", "x"],
            *zip(times, [-1.25, None, 20], strict=True),
        ],
        "Metadata Time": [
            ["event", "experiment time", "system time"],
            ["START", 0, 1.7e9],
            ["PAUSE", 2, 1.8e9],
        ],
    }
    table = write_and_read_workbook(tmp_path, sheets)
    assert_single_column(table, "x")
    assert table.skipped == [f"sheet 'Metadata {x}' (no time column)" for x in ("Device", "Time")]


def test_read_table_prefixes_names_that_sheets_share(tmp_path):
    sheets = {"A": [["t", "x"], [0, 1], [1, 2]], "B": [["t (ms)", "x"], [0, 3], [500, 4]]}
    first, second = write_and_read_workbook(tmp_path, sheets).series
    np.testing.assert_equal((first.columns, second.columns), ({"A: x": [1, 2]}, {"B: x": [3, 4]}))
    np.testing.assert_equal(second.time, [0, 0.5])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "time column"),
        ("\n\n", "time column"),
        ("time,x\n", "values below"),
        ("0,1\n1,2\n", "time column"),
        ("T (K),x\n293,1\n294,2\n", "time column"),
        ("T,x\n20.1,1\n20.1,2\n20.0,3\n", "time column"),
        ("time,x\n0,1\n1,2 cm\n", "line 3: '2 cm'"),
        ("time,x\n0,1\n1,2\nMean,1.5\n", "line 4: 'Mean'"),
        ("time,x\n0,1,5\n", "line 2"),
        ('time,x\n0,1\n1,"2\n', "EOF inside string"),
        ("time;x\n999;1\n1,000;2\n", "line 3.*thousands"),
        ("time;x\n999;1\n1.000;2\n", "line 3.*thousands"),
        ("time (days),x\n0,1\n", "s, ms"),
        ("time,x,x\n0,1,2\n", "two columns"),
        ("time,x\n0,up\n", "no column of numbers"),
    ],
)
def test_read_table_names_cause_of_invalid_text(tmp_path, text, cause):
    with pytest.raises(StatevarError, match=cause):
        write_and_read_text(tmp_path, text)


def test_read_table_names_zip_archive(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("Raw Data.csv", "t,x\n" + ROWS)
    with pytest.raises(StatevarError, match="extract the table"):
        read_table(tmp_path / "export.zip")
