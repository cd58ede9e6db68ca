"""Interpretations of the numbers in image names: clock times, decimals and counters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np

from statevar.inputs.config import ImageNameConfig
from statevar.inputs.time_units import SECONDS_PER_UNIT

NUMBER_PATTERN = r"-?[0-9]+(?:[.,][0-9]+)?(?:e[-+][0-9]{1,2}(?![0-9]))?"
_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>\d\d)", r"(?P<day>\d\d)"
_DATE_PATTERNS = [
    "[-_.]?".join(fields)
    for fields in [(_YEAR, _MONTH, _DAY), (_DAY, _MONTH, _YEAR), (_MONTH, _DAY, _YEAR)]
]
_HOUR_MINUTE_PATTERN = r"(?P<hour>\d\d?)[-_.:h]?(?P<minute>\d\d)"
_TIME_PATTERN = (
    _HOUR_MINUTE_PATTERN + r"[-_.:m]?(?P<second>\d\d)"
    r"(?:(?P<separator>[-_.,:s]?)(?P<fraction>\d{1,9}))?(?:\s?(?P<period>[ap]m))?"
)
_DATE_TIME_PATTERNS = [
    rf"{date}\D{{0,4}}(?:{time})"
    for time in (_TIME_PATTERN.replace(r"\d\d?", r"\d\d", 1), _TIME_PATTERN, _HOUR_MINUTE_PATTERN)
    for date in _DATE_PATTERNS
]
_DEFAULT_DATE = {"year": 2000, "month": 1, "day": 1}
_SECONDS_PER_DAY = 86400
_MIN_COUNTER_MODULUS = 100


@dataclass(frozen=True)
class NameField:
    """One number for each name, which may order the frames."""

    values: list[Decimal]
    seconds_per_unit: float | None = None  # None if the names state no unit


def _match_clock(names: list[str], pattern: str) -> tuple[list[Decimal], list[re.Match]] | None:
    """Return the whole seconds and the last match of `pattern` in each name, if all are valid."""
    seconds, matches = [], []
    for name in names:
        if not (match := re.match(rf".*(?<!\d){pattern}(?!\d)", name, re.ASCII)):
            return None
        groups = match.groupdict()
        keys = groups.keys() & {*_DEFAULT_DATE, "hour", "minute", "second"}
        fields: dict = _DEFAULT_DATE | {key: int(groups[key]) for key in keys}
        if period := groups.get("period"):
            fields["hour"] = fields["hour"] % 12 + 12 * (period == "pm")
        try:
            seconds.append(Decimal((datetime(**fields) - datetime.min) // timedelta(seconds=1)))
        except ValueError:
            return None
        matches.append(match)
    return seconds, matches


def _parse_fractions(matches: list[re.Match], seconds: list[Decimal]) -> Iterator[list[Decimal]]:
    """Yield the fractions of a second that the digits after each clock time may be."""
    digits = [match.groupdict().get("fraction") or "0" for match in matches]
    if len(numbers := sorted(set(map(int, digits)))) < 2:
        return
    steps = np.diff(list(map(int, digits)))
    if np.mean(steps == 1) >= 0.5 or numbers[-1] - numbers[0] < len(numbers):  # a counter
        return
    has_point = any(match["separator"] == "." for match in matches)
    for width in max(map(len, digits)), None:  # the writer omits leading or trailing zeros
        fractions = [Decimal(f"0.{text.zfill(width or 0)}") for text in digits]
        if has_point or (len(set(seconds)) > 1 and max(fractions) >= 0.5):
            yield fractions


def _parse_clock_times(names: list[str], pattern: str) -> Iterator[list[Decimal]]:
    """Yield the times in seconds that `pattern` may state in `names`, the most precise first."""
    if clock := _match_clock(names, pattern):
        seconds, matches = clock
        for fractions in _parse_fractions(matches, seconds):
            yield [whole + fraction for whole, fraction in zip(seconds, fractions, strict=True)]
        yield seconds


def parse_whole_seconds(names: list[str]) -> list[Decimal] | None:
    """Return the date and time in each of the lowercase `names` in seconds, if all have one."""
    clocks = (_match_clock(names, pattern) for pattern in _DATE_TIME_PATTERNS)
    return next((clock[0] for clock in clocks if clock), None)


def parse_clock_seconds(names: list[str]) -> list[Decimal] | None:
    """Return the whole seconds in each of the lowercase `names`, with or without a date."""
    if seconds := parse_whole_seconds(names):
        return seconds
    clock = _match_clock(names, r"(?P<hour>\d\d)([-_.:])(?P<minute>\d\d)\2(?P<second>\d\d)(?=\D\d)")
    return clock[0] if clock else None


def _unwrap_values(values: list[Decimal], modulus: int) -> list[Decimal]:
    """Add `modulus` to the `values` that follow a roll-over, which is the largest cyclic gap."""
    ordered = sorted(values)
    index = int(np.argmax(np.diff([ordered[-1] - modulus, *ordered])))
    return [value + modulus * (value < ordered[index]) for value in values]


def _unwrap_counter(values: list[Decimal], config: ImageNameConfig) -> list[Decimal]:
    """Continue a decimal or binary counter that rolls over, as from 9999 to 0000 or 0001."""
    low, high = int(min(values)), int(max(values))
    for modulus in 10 ** len(str(high)), 256 ** -(-high.bit_length() // 8):
        has_both_ends = 0 <= low < low + modulus - high <= config.max_rollover_step
        if modulus >= max(_MIN_COUNTER_MODULUS, 2 * len(values)) and has_both_ends:
            return _unwrap_values(values, modulus - (low == 1))
    return values


def _parse_numbers(names: list[str], pattern: str, config: ImageNameConfig) -> Iterator[NameField]:
    """Yield a field for the first match of `pattern` in each name, then the second, and so on.

    A field is omitted if its order contradicts an earlier, coarser one, as minutes do with hours.
    """
    has_sign = all(re.search("[_=]-[0-9]", name) for name in names)
    coarse_fields: list[list[Decimal]] = []
    rows = [re.findall(rf"({pattern})(?= ?([^\W\d_]*)(\d?))", name) for name in names]
    for column in zip(*rows, strict=False):
        values = [Decimal(number.replace(",", ".")) for number, _, _ in column]
        if not has_sign and all(value.is_signed() for value in values):  # the hyphen is a separator
            values = [-value for value in values]
        # Letters before another digit label that number, as in "t001s1".
        factors = {None if digit else SECONDS_PER_UNIT.get(unit) for _, unit, digit in column}
        if all(value == int(value) for value in values):
            values = _unwrap_counter(values, config)
        keys = [row[1:] for row in sorted(zip(values, *coarse_fields, strict=True))]
        if keys == sorted(keys):
            yield NameField(values, factors.pop() if len(factors) == 1 else None)
        if 2 * len(set(values)) <= len(values):
            coarse_fields.append(values)


def parse_name_fields(names: list[str], config: ImageNameConfig) -> Iterator[NameField]:
    """Yield the interpretations of the lowercase `names`, in order of precedence.

    A date or a time alone also fits many counters, so it comes last and states no unit.
    """
    has_date_time = False
    for pattern in _DATE_TIME_PATTERNS:
        for values in _parse_clock_times(names, pattern):
            has_date_time = True
            yield NameField(values, 1)
    for pattern in NUMBER_PATTERN, "[0-9]+":
        yield from _parse_numbers(names, pattern, config)
    for pattern in [] if has_date_time else [_TIME_PATTERN, *_DATE_PATTERNS, _HOUR_MINUTE_PATTERN]:
        for values in _parse_clock_times(names, pattern):
            is_time = pattern not in _DATE_PATTERNS
            yield NameField(_unwrap_values(values, _SECONDS_PER_DAY) if is_time else values)
