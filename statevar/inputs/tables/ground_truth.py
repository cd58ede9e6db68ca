"""Aligns the measurements in a ground-truth table with the frames of a run."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from statevar.errors import StatevarError
from statevar.inputs.config import GroundTruthConfig

if TYPE_CHECKING:
    from statevar.inputs.tables.reader import TimeSeries

_TIME_TOLERANCE = 1e-4  # seconds; keeps a frame whose time the table has rounded
_MAX_NOTE_ENTRY_COUNT, _MAX_NOTE_ENTRY_LENGTH = 8, 160


@dataclass(frozen=True, kw_only=True)
class FrameTimes:
    """The position of every frame of a run in its video."""

    sources: list[str]  # (frames,) video names
    time: np.ndarray  # (frames,) since the start of the video
    unit: str = "second"
    is_trimmed: bool = False  # whether the videos may continue after the last frames


@dataclass(frozen=True, kw_only=True)
class AlignedColumn:
    """The two samples of a column that enclose each frame. Each array is (frames,)."""

    start: np.ndarray  # the earlier sample; NaN outside the table, and in its long gaps
    step: np.ndarray  # the later sample minus the earlier
    weight: np.ndarray  # of the later sample

    def interpolate_values(self) -> np.ndarray:
        """Return the value at each frame."""
        return self.start + self.weight * self.step

    def interpolate_angles(self, radians_per_unit: float) -> np.ndarray:
        """Return the angle in radians at each frame, along the shorter arc between samples."""
        step = (radians_per_unit * self.step + np.pi) % (2 * np.pi) - np.pi
        return radians_per_unit * self.start + self.weight * step


@dataclass(frozen=True, kw_only=True)
class GroundTruth:
    """The columns of a table at the frames of a run."""

    columns: dict[str, AlignedColumn]
    notes: list[str]  # on the parts of the table that are not in `columns`


def _group_indices(names: Iterable[str]) -> dict[str, np.ndarray]:
    """Return the indices at which each distinct name occurs in `names`."""
    name_codes: dict[str, int] = {}
    codes = np.fromiter((name_codes.setdefault(name, len(name_codes)) for name in names), int)
    groups = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(zip(name_codes, groups, strict=True))


def _list_path_suffixes(name: str) -> list[str]:
    """Return the path `name`, and then each path that omits more of its leading directories."""
    parts = name.replace("\\", "/").split("/")
    return ["/".join(parts[index:]) for index in range(len(parts))]


def _match_sources(path: Path, names: Iterable[str], sources: Iterable[str]) -> dict[str, str]:
    """Map each of the table's `names` that denotes one of the run's `sources` to that source.

    A name may omit the extension, and have fewer or more leading directories than the source.
    """
    exact, aliases = {source: source for source in sources}, defaultdict(set)
    for source in exact:
        for suffix in _list_path_suffixes(source):
            aliases[suffix].add(source)
            aliases[suffix.removesuffix(PurePosixPath(suffix).suffix)].add(source)
    matches: dict[str, str] = {}
    longer_names: dict[str, str] = {}
    for name in names:
        text = name.strip()
        text = text if text in exact else text.removeprefix("'")  # escapes a formula
        suffixes = _list_path_suffixes(text)
        source = next((suffix for suffix in [text, *suffixes] if suffix in exact), "")
        candidates = [source] if source else sorted(aliases.get(suffixes[0], ()))
        if len(candidates) > 1:
            raise StatevarError(
                f"{path}: the source {name!r} matches both {candidates[0]} and {candidates[1]}. "
                "Use these names in the `source` column."
            )
        if source and source != suffixes[0] and longer_names.setdefault(source, name) != name:
            raise StatevarError(
                f"{path}: the sources {longer_names[source]!r} and {name!r} both match {source}. "
                "Keep the rows of one."
            )
        if candidates:
            matches[name] = candidates[0]
    return matches


def _find_source_rows(
    path: Path, series: TimeSeries, sources: list[str]
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Return the timed rows of each of `sources`, sorted by time, and the table's other sources."""
    timed_rows = np.flatnonzero(np.isfinite(series.time))
    timed_rows = timed_rows[series.time[timed_rows].argsort(kind="stable")]
    if series.source is None:
        if len(sources) > 1:
            raise StatevarError(
                f"The run has {len(sources)} videos, so {path} needs a `source` column with the "
                f"video of each row, such as {sources[0]}."
            )
        return {sources[0]: timed_rows}, []
    names = series.source[timed_rows]
    distinct_names = dict.fromkeys(names)
    if not (matches := _match_sources(path, distinct_names, sources)):
        raise StatevarError(
            f"No `source` in {path}, such as {names[0]!r}, names a video of the run, such as "
            f"{sources[0]}."
        )
    is_matched = np.array([name in matches for name in names])
    groups = _group_indices(map(matches.__getitem__, names[is_matched]))
    timed_rows = timed_rows[is_matched]
    source_rows = {source: timed_rows[indices] for source, indices in groups.items()}
    return source_rows, [name for name in distinct_names if name not in matches]


def _diagnose_span(
    series: TimeSeries,
    knots: np.ndarray,
    times: np.ndarray,
    is_trimmed: bool,
    config: GroundTruthConfig,
) -> str | None:
    """Return why the sorted `knots` of `series` cannot match the frames' `times`, or None."""
    start, end = times.min(), times.max()
    if series.has_timecodes:
        return "they are time codes of an unstated frame rate, and must be converted to seconds"
    if knots[0] > end + _TIME_TOLERANCE or knots[-1] < start - _TIME_TOLERANCE:
        return "they do not overlap, as with clock times or another recording"
    inside_count = np.sum((knots >= 0) & (knots <= end))
    is_long = knots[-1] > config.max_duration_ratio * end + config.max_extra_duration
    is_sparse = inside_count < min(config.min_sample_count, len(times) / 2, np.sum(knots > end))
    # A log with a stated unit may run on, and so may a trimmed video. Then the sample rate decides.
    if is_long and (is_trimmed or series.has_time_unit):
        is_long = inside_count * config.max_frames_per_sample < np.sum(times >= knots[0])
    if is_long or is_sparse:
        return "they end too late, as with milliseconds, frame numbers or another recording"
    if not series.has_time_unit and np.ptp(knots) < config.min_duration_ratio * (end - start):
        return "they end too early, as with minutes or fractions of a day"
    return None


def _align_column(
    series: TimeSeries,
    values: np.ndarray,
    pairs: list[tuple[np.ndarray, np.ndarray]],
    times: np.ndarray,
) -> AlignedColumn:
    """Align `values` with the frames' `times`. `pairs` holds the rows and frames of each video."""
    start, step, weight = np.full((3, len(times)), np.nan)
    for rows, frames in pairs:
        if len(rows := rows[np.isfinite(values[rows])]) > 1:
            t, knots, samples = times[frames], series.time[rows], values[rows]
            positions = np.interp(t, knots, np.arange(len(knots)))
            earlier = np.minimum(positions.astype(int), len(knots) - 2)
            distance = np.abs(knots[np.rint(positions).astype(int)] - t)
            is_inside = (knots[0] - _TIME_TOLERANCE <= t) & (t <= knots[-1] + _TIME_TOLERANCE)
            is_near = distance < 2 * np.quantile(np.diff(knots), 0.75)
            start[frames] = np.where(is_inside & is_near, samples[earlier], np.nan)
            step[frames], weight[frames] = np.diff(samples)[earlier], positions - earlier
    return AlignedColumn(start=start, step=step, weight=weight)


def _format_skipped_note(path: Path, entries: list[str]) -> str:
    listed = [entry[:_MAX_NOTE_ENTRY_LENGTH] for entry in entries[:_MAX_NOTE_ENTRY_COUNT]]
    remainder = f"; and {len(entries) - len(listed)} more" if len(entries) > len(listed) else ""
    return f"Not scored in {path.name}: {'; '.join(listed)}{remainder}."


def read_ground_truth(
    path: Path, frames: FrameTimes, config: GroundTruthConfig = GroundTruthConfig()
) -> GroundTruth:
    """Read the table at `path`, and align each of its columns with `frames`.

    A run or a video whose times cannot match is left out, with a note. If that leaves no column,
    the error states the time spans of the table and the video.
    """
    from statevar.inputs.tables.reader import read_table  # imports pandas

    table, source_frames = read_table(path), _group_indices(frames.sources)
    columns, skipped, mismatches = {}, list(table.skipped), []
    for series in table.series:
        source_rows, other_sources = _find_source_rows(path, series, list(source_frames))
        skipped += [f"{_list_path_suffixes(name)[-1]!r} (not in the run)" for name in other_sources]
        pairs, spans = [], ""
        for source, rows in source_rows.items():
            knots, times = series.time[rows], frames.time[source_frames[source]]
            video_name = PurePosixPath(source).name
            spans = (
                f"{series.time_name!r} spans {knots[0]:.10g} to {knots[-1]:.10g} {frames.unit}s, "
                f"and {video_name} {times.min():.4g} to {times.max():.4g} {frames.unit}s"
            )
            if cause := _diagnose_span(series, knots, times, frames.is_trimmed, config):
                skipped.append(f"times that do not match ({spans})")
                mismatches.append(f"{spans}: {cause}")
            elif (count := np.sum(np.diff(knots) == 0)) > config.max_repeat_fraction * len(rows):
                raise StatevarError(
                    f"{path} repeats the same times in {count} of {len(rows)} rows (limit "
                    f"{config.max_repeat_fraction:.0%}). Add decimals, keep one run or, for "
                    "several videos, add a `source` column with their names."
                )
            else:
                pairs.append((rows, source_frames[source]))
        for name, values in series.columns.items():
            column = _align_column(series, values, pairs, frames.time)
            if (count := np.isfinite(column.start).sum()) >= config.min_frame_count:
                columns[name] = column
            else:
                skipped.append(f"{name!r} (covers {count} frames)")
                cause = (
                    f"{name!r} covers {count} frames, below the minimum of {config.min_frame_count}"
                )
                mismatches.append(f"{spans}: {cause}")
    if not columns:
        raise StatevarError(
            f"The times in {path} do not match the video. {mismatches[0]}. Count time from the "
            "video's first frame, state its unit as in `time (ms)`, and delete rows long after "
            "the video's end."
        )
    notes = [_format_skipped_note(path, list(dict.fromkeys(skipped)))] if skipped else []
    return GroundTruth(columns=columns, notes=notes)
