"""Selects the frames for the report's video player, and builds their images and keypoints."""

import math
from dataclasses import dataclass

import numpy as np

from statevar.models.inference import render_latents
from statevar.models.outer import OuterAutoencoder
from statevar.numerics.timeline import Split
from statevar.report import sprite_sheets
from statevar.report.context import ReportContext

_MAX_FRAME_COUNT, _FRAMES_PER_LAG = 400, 4
_MIN_KEYPOINT_IMPORTANCE = 0.1  # a keypoint at or below this tracks no object, and is hidden


@dataclass(frozen=True, kw_only=True)
class PlaybackData:
    """The input frames with their keypoints, and the outer autoencoder's reconstructions."""

    inputs: sprite_sheets.SpriteSheet
    reconstructions: sprite_sheets.SpriteSheet
    keypoints: np.ndarray  # (frames, keypoints, 2) fractions of width and height, from the top left
    importance: np.ndarray  # (keypoints,) sensitivity of the reconstruction to each; at most 1


def select_playback_frames(run: ReportContext) -> np.ndarray:
    """Return the dataset indices of a strided segment that fits in one sprite sheet.

    The segment is in the clip with the most test frames, centered on its median test frame.
    """
    dataset, is_test = run.dataset, run.dataset.split == Split.TEST
    clip = np.bincount(dataset.clip[is_test], minlength=1).argmax()
    indices = np.flatnonzero(dataset.clip == clip)
    lag = run.inner.lag * run.inner.timeline.strides[indices[0]]
    indices = indices[:: max(1, lag // _FRAMES_PER_LAG)]
    tile_pixels = math.prod(sprite_sheets.compute_tile_size(dataset.frames[0]))
    max_count = min(_MAX_FRAME_COUNT, sprite_sheets.MAX_SHEET_PIXELS // tile_pixels)
    center = np.searchsorted(np.cumsum(is_test[indices]), is_test[indices].sum() / 2)
    return indices[max(0, min(center - max_count // 2, len(indices) - max_count)) :][:max_count]


def build_playback_data(
    run: ReportContext, frame_indices: np.ndarray, model: OuterAutoencoder
) -> PlaybackData:
    """Read the dataset frames at `frame_indices`, and decode their outer latents with `model`."""
    frames = [run.dataset.frames[index] for index in frame_indices]
    latents, importance = run.outer.fit.latents[frame_indices], run.outer.fit.importance[::2]
    reconstructions = list(render_latents(latents, model))
    frame_size = np.array(frames[0].shape[1::-1])  # (width, height)
    keypoints = 0.5 + latents.reshape(len(frames), -1, 2) * frame_size.max() / frame_size / 2
    is_visible = (importance > _MIN_KEYPOINT_IMPORTANCE) & run.outer.has_keypoints
    return PlaybackData(
        inputs=sprite_sheets.build_sprite_sheet(frames),
        reconstructions=sprite_sheets.build_sprite_sheet(reconstructions),
        keypoints=keypoints[:, is_visible],
        importance=importance[is_visible],
    )
