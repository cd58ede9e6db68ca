"""The input pipeline: decodes sources into stabilized, cropped and timed frames, split in clips."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from PIL import Image

from statevar.errors import StatevarError
from statevar.inputs.config import InputConfig
from statevar.inputs.cropping import Box
from statevar.inputs.decode_pass import DecodeOptions, DecodePass
from statevar.inputs.duplicate_frames import compute_thumbnails, detect_duplicate_frames
from statevar.inputs.frames import Frames, FrameStore, check_frame_count, store_in_memory
from statevar.inputs.intensity import select_intensity_range
from statevar.inputs.slow_motion import SlowSpan, find_slow_span
from statevar.inputs.source import Size, Source, format_size
from statevar.inputs.stabilization import CameraMotionEstimator
from statevar.inputs.timestamps import concatenate_times, find_clip_starts, normalize_timestamps

logger = logging.getLogger(__name__)

_TIME_EPSILON = 1e-6  # keeps a frame at exactly --start or --end
_ASPECT_RATIO_RTOL = 0.01


@dataclass(frozen=True, kw_only=True)
class CropParameters:
    """The transform from source images to prepared frames, stored for reuse on other inputs."""

    source_size: list[int]  # width, height
    box: list[int]  # x, y, width, height, in source pixels
    ignored_boxes: list[list[int]]  # masked with black
    frame_size: int  # the longer side of a prepared frame, in pixels
    intensity_range: list[float]  # the values that map to black and white
    reference_frame: np.ndarray  # the first image, downscaled, for stabilization

    @property
    def pixel_size(self) -> float:
        """The side of a pixel of a prepared frame, in source pixels."""
        return max(self.box[2:]) / self.frame_size


@dataclass(frozen=True, kw_only=True)
class PreparedFrames:
    """Prepared frames and their metadata. Each array has the shape (frame_count,)."""

    frames: Frames
    time: np.ndarray  # since its clock started: seconds if `has_frame_rate`, otherwise frames
    clip: np.ndarray
    source_index: np.ndarray
    frame_index: np.ndarray  # within the source
    has_frame_rate: bool
    duplicate_counts: np.ndarray  # of the duplicates that followed each frame, and were removed
    is_stabilized: bool  # whether camera motion was detected and removed
    crop: CropParameters
    preview: Image.Image
    notes: list[str]  # for the user, on how the inputs were interpreted; no paths


def _check_geometry(source: Source, size: Size, crop: Box | None, ignore: Sequence[Box]) -> None:
    """Require that `source` has the aspect ratio of `size`, and contains the boxes."""
    width, height = source.size
    description = f"{source.path}, which is {width} x {height}"
    if abs(width / height * size[1] / size[0] - 1) > _ASPECT_RATIO_RTOL:
        raise StatevarError(
            f"Cannot apply the model to {description}: it was trained on {format_size(size)}. "
            "Use the same scene, camera position and aspect ratio."
        )
    for flag, box in [*(("--ignore", box) for box in ignore), ("--crop", crop)]:
        if box and any(box.corners[2:] > source.size):
            raise StatevarError(f"{flag} {','.join(map(str, box))} extends outside {description}.")


def _compute_times(decoded: DecodePass, config: InputConfig) -> tuple[list[list[np.ndarray]], bool]:
    """Return the frame times of each clock of each source, and whether they are in seconds."""
    pairs = list(zip(decoded.sources, decoded.timestamps, strict=True))
    if not (untimed := [source.path for source, t in pairs if np.isnan(t).any()]):
        clocks = map(np.split, map(np.array, decoded.timestamps), decoded.restarts, strict=True)
        return [[normalize_timestamps(t, config) for t in segments] for segments in clocks], True
    if len(untimed) < len(pairs):
        raise StatevarError(f"{untimed[0]} has no frame rate, but other inputs do. Give --fps.")
    ticks = [np.arange(len(t)) if s.ticks is None else s.ticks[: len(t)] for s, t in pairs]
    return [[source_ticks.astype(float)] for source_ticks in ticks], False


def _describe_slow_span(
    source: Source, span: SlowSpan, indices: np.ndarray, times: np.ndarray
) -> str:
    """Explain `span`, of a clip with the frame `indices`. `times` are those of all of `source`."""
    first, last = indices[span.first], indices[span.last]
    return (
        f"{source.path} is slow motion whose start and end play at normal speed: frames {first} "
        f"to {last} move about {span.factor:.0f} times slower than the rest, so no single frame "
        f"rate fits. Select them with --start {times[first]:.4g} --end {times[last]:.4g}. If you "
        "add the capture rate with --fps, give those frame numbers divided by it. If the system "
        "itself changes speed, give --start 0."
    )


def load_frames(
    sources: list[Source],
    store: FrameStore = store_in_memory,
    *,
    frame_size: int,
    fps: float | None = None,
    crop: Box | None = None,
    ignore: Sequence[Box] = (),
    start: float | None = None,
    end: float | None = None,
    reference: CropParameters | None = None,
    config: InputConfig = InputConfig(),
) -> PreparedFrames:
    """Decode `sources` into `store`, as frames whose longer side is `frame_size` pixels.

    `fps` overrides the timestamps. `crop` (estimated if None) and the masked boxes `ignore` are in
    source pixels. `start` and `end` bound the time in each source: seconds, or frames if there is
    no frame rate. They count on where a clock restarts. `reference` imposes the boxes, intensity
    range and camera position of an earlier dataset. The paper uses its datasets' frames as they
    are; this preprocessing is an addition.
    """
    size = (reference.source_size[0], reference.source_size[1]) if reference else sources[0].size
    _check_geometry(sources[0], size, crop, ignore)
    if reference:
        crop, ignore = Box(*reference.box), [Box(*box) for box in reference.ignored_boxes]
    if is_whole_input := start is None and end is None:
        check_frame_count(sum(s.frame_count or 0 for s in sources), (frame_size, frame_size))
    start, end = (start or 0) - _TIME_EPSILON, (np.inf if end is None else end) + _TIME_EPSILON
    intensity_range = select_intensity_range(
        sources, reference.intensity_range if reference else None
    )
    options = DecodeOptions(size, crop, ignore, frame_size, intensity_range, fps, (start, end))

    camera = CameraMotionEstimator(reference.reference_frame, config) if reference else None
    decoded = DecodePass(sources, options, camera, config)
    frames = store(decoded.read_batches("Reading frames"))
    if (camera := decoded.camera) and camera.needs_stabilization():
        decoded = DecodePass(sources, options, camera, config, stabilize=True)
        frames = store(decoded.read_batches("Stabilizing frames"))

    clocks, has_frame_rate = _compute_times(decoded, config)
    times, playback_times = list(map(np.concatenate, clocks)), list(map(concatenate_times, clocks))
    selection = [np.flatnonzero((start <= t) & (t <= end)) for t in playback_times]
    if camera is None or not any(decoded.indices) or not (count := sum(map(len, selection))):
        raise StatevarError(
            f"--start and --end select no frames: the input runs from 0 to "
            f"{max(t[-1] for t in playback_times):.4g} {'seconds' if has_frame_rate else 'frames'}."
        )
    check_frame_count(count, (frame_size, frame_size))
    if not (box := decoded.validate_box(selection)):
        box = crop or decoded.region.compute_box()
        logger.debug("Decoding again for %s; the provisional box: %s", box, decoded.provisional_box)
        frames = store(decoded.reread_batches(selection, box, "Cropping frames"))

    start_masks = [
        find_clip_starts(t[indices], config) | (indices % (source.clip_length or len(t)) == 0)
        for source, t, indices in zip(sources, times, selection, strict=True)
    ]
    is_clip_start, frame_index = np.concatenate(start_masks), np.concatenate(selection)
    time = np.concatenate([t[indices] for t, indices in zip(times, selection, strict=True)])
    source_index = np.repeat(np.arange(len(sources)), list(map(len, selection)))
    is_unique = np.ones(count, dtype=bool)
    for first, stop in pairwise([*np.flatnonzero(is_clip_start), count]):
        rows = range(first, stop)
        thumbnails = compute_thumbnails(frames, rows, config.thumbnail_size)
        is_kept, time[rows] = detect_duplicate_frames(thumbnails, time[rows], config)
        is_unique[rows], index = is_kept, source_index[first]
        is_checked = is_whole_input and has_frame_rate
        if is_checked and (
            span := find_slow_span(thumbnails[is_kept], time[rows][is_kept], config)
        ):
            indices, source_times = frame_index[rows][is_kept], playback_times[index]
            raise StatevarError(_describe_slow_span(sources[index], span, indices, source_times))
    if not is_unique.all():
        selection = [frame_index[is_unique & (source_index == i)] for i in range(len(sources))]
        frames = store(decoded.reread_batches(selection, box, "Removing duplicate frames"))
    return PreparedFrames(
        frames=frames,
        time=time[is_unique],
        clip=np.cumsum(is_clip_start)[is_unique] - 1,
        source_index=source_index[is_unique],
        frame_index=frame_index[is_unique],
        has_frame_rate=has_frame_rate,
        duplicate_counts=np.diff(np.flatnonzero(is_unique), append=count) - 1,
        is_stabilized=decoded.is_stabilized,
        crop=CropParameters(
            source_size=list(size),
            box=list(box),
            ignored_boxes=list(map(list, ignore)),
            frame_size=frame_size,
            intensity_range=list(map(float, intensity_range)),
            reference_frame=camera.reference_frame,
        ),
        preview=decoded.region.render_preview(box, frames),
        notes=list(dict.fromkeys(note for source in sources for note in source.notes)),
    )
