"""User-facing notes on the corrections and exclusions that were applied to the input frames."""

import numpy as np

from statevar.keypoints.dropped_frames import DroppedFrames
from statevar.keypoints.preprocessing import Preprocessing
from statevar.storage.artifacts import InnerArtifact
from statevar.storage.dataset import DatasetMetadata

_MIN_REPORTED_DRIFT_FRACTION = 0.05  # of the variance


def _describe_drops(dropped: DroppedFrames) -> str:
    """Return what was assumed about `dropped`, and the alternative if the drops are periodic."""
    if not (period := dropped.period):
        return (
            f"Frames were dropped in at least {dropped.count} place{'s' * (dropped.count > 1)}, "
            "with no sign in the time stamps. The times are corrected for them."
        )
    total = period + dropped.span - 1
    if dropped.is_rate_conversion:
        assumption = "That was taken for a frame-rate conversion, so the duration is unchanged."
        alternative, factor = "the frames were lost", f"{period}/{total}"
    else:
        assumption = "They were taken as lost, so their time was added."
        alternative, factor = "the frame rate was converted", f"{total}/{period}"
    return (
        f"Frames are missing evenly, {total - period} in every {total}, with no sign in the time "
        f"stamps. {assumption} If {alternative} instead, multiply every frequency by {factor}, or "
        f"give --fps as {factor} of the frame rate."
    )


def describe_timing(duplicate_counts: np.ndarray, dropped: DroppedFrames) -> list[str]:
    """Return notes on per-frame `duplicate_counts` and on `dropped` frames, if there are any."""
    notes = []
    if duplicate_count := duplicate_counts.sum():
        notes.append(f"Frames left out because they repeat the one before: {duplicate_count}.")
    if dropped.count:
        notes.append(_describe_drops(dropped))
    return notes


def describe_preprocessing(
    dataset: DatasetMetadata, inner: InnerArtifact, preprocessed: Preprocessing
) -> list[str]:
    """Return notes on timing, stabilization, drift removal, outliers, cuts and the time unit."""
    notes = dataset.notes + describe_timing(dataset.duplicate_counts, preprocessed.dropped_frames)
    if dataset.is_stabilized:
        notes.append("The whole picture moves a little. That was taken out, as a camera's shake.")
    if preprocessed.drift_fraction > _MIN_REPORTED_DRIFT_FRACTION:
        advice = " If it belongs to the system, film several of its periods."
        notes.append(
            f"A slow change, {preprocessed.drift_fraction:.0%} of the variance, was taken out as "
            f"drift.{'' if preprocessed.has_slow_oscillation else advice}"
        )
    if outlier_count := inner.outliers.sum():
        notes.append(f"Frames left out because they look unlike the rest: {outlier_count}.")
    if len(cuts := inner.find_cuts(dataset.clip)):
        notes.append(
            f"Jumps in the footage: {len(cuts)}, the first at frame {dataset.frame_index[cuts[0]]} "
            f"of {dataset.source_names[dataset.source_index[cuts[0]]]}. No velocity spans one."
        )
    if dataset.time_unit == "frame":
        notes.append(
            "The footage has no frame rate, so times count frames. Give --fps for seconds."
        )
    return notes
