"""Selection, order and timing of the frames among the images of a directory, from their names."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np

from statevar.inputs.config import ImageNameConfig
from statevar.inputs.images.name_numbers import (
    NUMBER_PATTERN,
    NameField,
    parse_clock_seconds,
    parse_name_fields,
    parse_whole_seconds,
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageSequence:
    """Image files in frame order. Each array has the shape (frame_count,)."""

    files: list[Path]
    ticks: np.ndarray  # times in frame intervals
    timestamps: np.ndarray | None = None  # seconds, if the names state a unit
    has_counter: bool = False  # whether the names count frames, so that every gap is real

    @property
    def regularity(self) -> float:
        """The fraction of the steps that are one frame interval."""
        return float(np.mean(np.diff(self.ticks) == 1))


def _count_intervals(steps: np.ndarray, resolution: float, config: ImageNameConfig) -> np.ndarray:
    """Round `steps`, which are multiples of `resolution`, to a number of frame intervals."""
    median = np.quantile(steps[steps > 0], 0.5, method="lower")
    # An interval of 2.5 alternates between steps of 2 and 3, but 2 among steps of 1 is a gap.
    tolerance = max(
        config.max_step_jitter * median, 1.01 * resolution * (median > 1.5 * resolution)
    )
    return np.rint(steps / steps[np.abs(steps - median) <= tolerance].mean())


def _sort_by_field(files: list[Path], field: NameField, config: ImageNameConfig) -> ImageSequence:
    """Order `files` by the distinct values of `field`, and keep the gaps between them."""
    values, ordered = zip(*sorted(zip(field.values, files, strict=True)), strict=True)
    exact_steps: list[Decimal] = [later - earlier for earlier, later in pairwise(values)]
    numerators, denominators = zip(*(step.as_integer_ratio() for step in exact_steps), strict=True)
    steps = np.array(exact_steps, float)
    resolution = math.gcd(*numerators) / math.lcm(*denominators)
    has_counter = resolution == 1 and np.mean(steps == 1) >= config.min_counter_step_fraction
    if has_counter and field.seconds_per_unit is None:
        return ImageSequence(list(ordered), np.append(0, steps.cumsum()), has_counter=True)
    ticks = np.append(0, _count_intervals(steps, resolution, config).cumsum())
    if field.seconds_per_unit is None:
        return ImageSequence(list(ordered), ticks)
    times = np.append(0, steps.cumsum())
    interval, offset = np.polyfit(ticks, times, 1)
    is_rounded = np.abs(times - offset - interval * ticks).max() < min(resolution, interval / 2)
    times = interval * ticks if is_rounded and np.diff(ticks).all() else times
    return ImageSequence(list(ordered), ticks, times * field.seconds_per_unit)


def _follow_last_counter(
    files: list[Path], names: list[str], config: ImageNameConfig
) -> Iterator[ImageSequence]:
    """Yield `files` in their order, timed by the last number that varies, if that restarts.

    A restart begins a new clip, unless the counter numbers the frames within a clock's second.
    """
    rows = [list(map(float, re.findall("[0-9]+", name)))[::-1] for name in names]
    counter = next((field for field in zip(*rows, strict=False) if len(set(field)) > 1), ())
    if not ((steps := np.diff(counter)) > 0).any():
        return
    intervals = np.where(steps <= 0, config.restart_gap, _count_intervals(steps, 0, config))
    if seconds := parse_clock_seconds(names):
        elapsed = np.diff(np.array(seconds, float))
        is_optional = len(set(map(len, rows))) > 1  # the first frame of each second has none
        if is_optional:
            intervals = np.where(elapsed > 1, config.restart_gap, 1)
        elif np.median(steps[steps > 0]) == 1:
            intervals[(steps <= 0) & (elapsed == 1)] = 1
    yield ImageSequence(files, np.append(0, intervals.cumsum()))


def _order_files(files: list[Path], config: ImageNameConfig) -> ImageSequence:
    """Order `files` by the interpretation of their names that gives the most regular steps."""
    names = [file.stem.lower() for file in files]
    fields = (f for f in parse_name_fields(names, config) if len(set(f.values)) == len(files))
    candidates = [_sort_by_field(files, field, config) for field in fields]
    fallback = candidates[0] if candidates else ImageSequence(files, np.zeros(len(files)))
    candidates += _follow_last_counter(files, names, config)
    best = max(candidates, key=lambda candidate: candidate.regularity, default=fallback)
    logger.debug("The names from %s have a regularity of %.2f", best.files[0].name, best.regularity)
    if best.regularity >= config.min_unit_step_fraction:
        ticks = np.append(0, np.diff(best.ticks).clip(min=1).cumsum())
        return ImageSequence(best.files, ticks, best.timestamps)
    if fallback.has_counter:
        return fallback
    return ImageSequence(fallback.files, np.arange(len(files)), fallback.timestamps)


def _group_files(files: list[Path], get_key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups = defaultdict(list)
    for file in files:
        groups[get_key(file)].append(file)
    return list(groups.values())


def _get_template(file: Path) -> str:
    """Return the name of `file` without its numbers. After a clock time, their count may vary."""
    name = file.name.lower()
    if parse_whole_seconds([name]):
        return re.sub(r"[ap]m\b|[\W\d_]", "", name)
    return re.sub(NUMBER_PATTERN, "#", name)


def _split_by_template(files: list[Path]) -> list[list[Path]]:
    """Group `files`, which share a prefix, by template, unless they all share one counter."""

    def compute_steps(group: list[Path]) -> np.ndarray:
        return np.diff(sorted(float(re.findall("[0-9]+", file.stem)[0]) for file in group))

    groups, steps = _group_files(files, _get_template), compute_steps(files)
    largest = max(groups, key=len)
    has_outlier = 2 * len(largest) > len(files) > 1 and steps.max() > compute_steps(largest).max()
    return groups if has_outlier or not steps.all() else [files]


def find_image_sequence(
    files: list[Path], config: ImageNameConfig = ImageNameConfig()
) -> ImageSequence | None:
    """Return the numbered frames among `files`, which are in natural order, or None if too few.

    Images whose names follow no frequent template are left out. Each template starts a new clip.
    """
    numbered = [file for file in files if re.search("[0-9]", file.stem)]
    by_prefix = _group_files(numbered, lambda file: re.split("-?[0-9]", file.stem.lower())[0])
    groups = [group for members in by_prefix for group in _split_by_template(members)]
    min_length = config.min_relative_length * max(map(len, groups), default=0)
    groups = [
        group for group in groups if len(group) >= max(min_length, config.min_sequence_length)
    ]
    if 2 * sum(map(len, groups)) <= len(files):
        return None
    sequence, *others = (_order_files(group, config) for group in groups)
    for other in others:
        ticks = np.append(sequence.ticks, sequence.ticks[-1] + config.restart_gap + other.ticks)
        sequence = ImageSequence(sequence.files + other.files, ticks)
    return sequence
