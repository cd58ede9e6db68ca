"""Finds the header of a table among its first rows, and interprets the names of time columns."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

_TIME_WORDS = {
    *("time", "zeit", "temps", "tiempo", "tempo", "tijd", "tid", "aika", "czas", "čas", "idő"),
    *("timp", "zaman", "vrijeme", "laikas", "waktu", "время", "час", "χρόνος".casefold()),
    *("时间", "時間", "시간"),
}
_TIMESTAMP_WORDS = {"timestamp", "timecode", "zeitstempel", "seconds", "millis"}
SECONDS_PER_UNIT = {
    unit: seconds
    for seconds, units in {
        1e-9: "ns nanoseconds",
        1e-6: "us μs usec micros microseconds мкс",
        1e-3: "ms msec millis millisecond milliseconds millisekunden мс 毫秒",
        1.0: "s sec secs second seconds sek sekunden seconde secondes seg segundos secondi "
        "\N{CYRILLIC SMALL LETTER ES} сек 秒 초",
        60.0: "min mins minute minutes minuten minutos мин 分",
        3600.0: "h hr hour hours",
    }.items()
    for unit in units.split()
}
# A run's label is a prefix in Vernier's "Latest: Time (s)", a suffix in PASCO's "Time (s) Run #1".
_NAME = re.compile(
    r"(?P<prefix>[^(\[]*:)?(?P<stem>[^(\[]*)"
    r"(?:[(\[](?:in )?(?P<unit>[^)\]]*)[)\]]?(?P<suffix>.*))?",
    re.DOTALL,
)
_WORD_SEPARATOR = re.compile(r"[\W_\d]+|(?<=[a-z])(?=[A-Z][a-z])")
_CLOCK_UNIT = re.compile(r"(h+:)?m+:s+([.,:]\w+)?")
_NUMBER_START = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d")
_NUMBER = re.compile(_NUMBER_START.pattern + r"[\d.,eE+-]*")


class TimeRank(IntEnum):
    """The strength of a name's evidence for a time column. Up to UNIT, the values must increase."""

    NONE = 0
    PARTIAL = 1  # "Elapsed time", "t1", or "T", which may be a temperature
    UNIT = 2  # any other name with a unit of time, which may be a period
    SYMBOL = 3  # "t"
    TIMESTAMP = 4
    WORD = 5  # "time", in any language of `_TIME_WORDS`


@dataclass(frozen=True, kw_only=True)
class TimeName:
    """A column name, interpreted as that of a time column."""

    rank: TimeRank
    unit: str  # empty if the name states none; not necessarily a key of SECONDS_PER_UNIT
    prefix: str  # the label of a run, which the names of its other columns share
    suffix: str


@dataclass(frozen=True, kw_only=True)
class Header:
    """The column names of a table, and the indices of the rows that they were found in."""

    names: list[str]  # empty for an unnamed column
    name_row: int
    first_data_row: int


def normalize_unit(text: str) -> str:
    """Return the unit `text` without brackets, in the spelling of SECONDS_PER_UNIT's keys."""
    unit = unicodedata.normalize("NFKC", text).casefold().strip(" .()[]")
    return "s" if _CLOCK_UNIT.fullmatch(unit) else unit


def parse_time_name(name: str) -> TimeName:
    """Split the column name `name` into its unit and its run's label, and rank it."""
    match = _NAME.fullmatch(name.replace("\uff08", "(").replace("\uff09", ")"))
    assert match  # every part is optional
    prefix, stem, unit, suffix = match.groups("")
    words = [word.casefold() for word in _WORD_SEPARATOR.split(stem) if word not in ("", "in")]
    unit, has_time_word = normalize_unit(unit), bool({*words} & (_TIME_WORDS | _TIMESTAMP_WORDS))
    if not unit and (has_time_word or words[:1] in (["t"], ["elapsed"])):
        unit = next((word for word in words if word in SECONDS_PER_UNIT), "")
    words = [word for word in words if word != unit] or words
    word = words[0] if len(words) == 1 and not re.search(r"\d", stem) else None
    if word in _TIME_WORDS:
        rank = TimeRank.WORD
    elif word in _TIMESTAMP_WORDS:
        rank = TimeRank.TIMESTAMP
    elif word == "t" and "t" in stem and unit in ("", *SECONDS_PER_UNIT):
        rank = TimeRank.SYMBOL
    elif unit in SECONDS_PER_UNIT:
        rank = TimeRank.UNIT
    elif has_time_word or (words[:1] == ["t"] and not unit):
        rank = TimeRank.PARTIAL
    else:
        rank = TimeRank.NONE
    return TimeName(rank=rank, unit=unit, prefix=prefix, suffix=suffix)


def _clean_names(cells: list[str], is_space_delimited: bool) -> list[str]:
    """Remove the comment marker that NumPy and gnuplot write, and rejoin units to their names."""
    names = [" ".join(cell.split()) for cell in cells]
    names[0] = names[0].lstrip("#% ")
    if is_space_delimited:
        names = re.split(r"\t(?![(\[])", "\t".join(names).lstrip("\t"))
        names = [name.replace("\t", " ") for name in names] + [""] * (len(cells) - len(names))
    return names


def _add_group_labels(names: list[str], labels: list[str]) -> list[str]:
    """Prefix each of `names` with the nearest of `labels` (a mass or a run) at or before it."""
    label, result = "", []
    for name, cell in zip(names, labels, strict=True):
        label = cell or label
        result.append(f"{label}: {name}" if label and name else name)
    return result


def _build_header(rows: list[list[str]], index: int, names: list[str], column: int) -> Header:
    """Complete the `names` of row `index` with the units below them and the labels above them.

    `column` is the index of a time column, in which a later row must hold a value.
    """
    first_data_row = next(
        i
        for i in range(index + 1, len(rows))
        if _NUMBER_START.match(rows[i][column]) or any(map(_NUMBER.fullmatch, rows[i]))
    )
    unit_rows = [
        row
        for row in rows[index + 1 : first_data_row]
        if row[column].strip("()[]").isalpha() and not row[0].startswith("#")
    ]
    if unit_rows:
        names = [
            f"{name} ({unit.strip('()[]')})" if name and unit.strip("()[]-") else name
            for name, unit in zip(names, unit_rows[-1], strict=True)
        ]
    counts = Counter(filter(None, names))
    if max(counts.values()) > 1:
        labels = next(filter(any, reversed(rows[:index])), [])
        if len({*labels} - {""}) < 2:
            time_name, run_numbers = names[column], iter(range(1, len(names) + 1))
            is_repeated = counts[time_name] > 1
            labels = [
                f"Run {next(run_numbers)}" if is_repeated and name == time_name else ""
                for name in names
            ]
        names = _add_group_labels(names, labels)
    return Header(names=names, name_row=index, first_data_row=first_data_row)


def find_header(rows: list[list[str]], *, is_space_delimited: bool = False) -> Header | None:
    """Return the header in `rows`, which are the stripped cells of a table's first rows.

    A header has a time name and another name, and values below the time name. Title rows may
    also have a time name, so one with a definite name and several values is preferred.
    """
    candidates: dict[int, tuple[list[str], int, TimeRank]] = {}  # names, time column, its rank
    value_counts: Counter[int] = Counter()
    for index, cells in enumerate(rows):
        if candidates:
            previous = next(reversed(candidates))
            column = candidates[previous][1]
            if _NUMBER_START.match(cells[column]):
                value_counts[previous] += 1
                continue
            # Logger Pro writes a row of symbols and a row of units below the names.
            units = {normalize_unit(row[column]) for row in rows[index : index + 2]}
            if not value_counts[previous] and index - previous < 3 and units & {*SECONDS_PER_UNIT}:
                continue
        names = _clean_names(cells, is_space_delimited)
        ranks = [parse_time_name(name).rank for name in names]
        if sum(map(bool, names)) > 1 and (rank := max(ranks)):
            candidates[index] = names, ranks.index(rank), rank
    if not (indices := [index for index in candidates if value_counts[index]]):
        return None
    index = max(indices, key=lambda i: (value_counts[i] > 1, candidates[i][2] > TimeRank.UNIT))
    return _build_header(rows, index, *candidates[index][:2])
