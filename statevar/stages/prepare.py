"""Stage 1: input files or a simulation to data.h5."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

import numpy as np
from PIL.PngImagePlugin import PngInfo

from statevar.errors import InvalidArgumentError, StatevarError
from statevar.inputs.config import InputConfig
from statevar.inputs.cropping import Box, MotionRegionEstimator, pad_frames
from statevar.inputs.discovery import find_sources
from statevar.inputs.frames import FrameStore, check_frame_count
from statevar.inputs.loading import CropParameters, PreparedFrames, load_frames
from statevar.inputs.source import SIGNATURE, Source
from statevar.numerics.timeline import assign_splits
from statevar.options import DEFAULT_CLIP_COUNT, DEFAULT_CLIP_LENGTH, PrepareOptions
from statevar.simulation import SYSTEMS, simulate_system
from statevar.storage.dataset import DatasetArtifact, DatasetMetadata, SimulationTruth
from statevar.storage.filenames import DATA_FILE, OUTER_FILE, PREVIEW_FILE
from statevar.storage.frame_writer import FrameWriter
from statevar.storage.hdf5 import create_file, write_record
from statevar.storage.header import describe_configs
from statevar.storage.outputs import check_outputs, write_atomically
from statevar.storage.run_directory import RunDirectory
from statevar.storage.signatures import OutputKind

_MAX_PREVIEW_FRAMES = 1000  # of a simulation


def _compute_digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.data if isinstance(part, np.ndarray) else json.dumps(part).encode())
    return digest.hexdigest()[:32]


def _check_inputs_outside(directory: RunDirectory, sources: list[Source]) -> None:
    """Reject an input that the run's files could replace or be mistaken for."""
    for source in sources:
        file = source.list_files()[0].resolve()
        can_collide = file.suffix.lower() == ".h5" or source.path.is_dir()
        if can_collide and file.parent == directory.path.resolve():
            raise StatevarError(
                f"The run's files would mix with {source.path}. Choose another --dir."
            )


def _simulate_frames(
    system: str, options: PrepareOptions, seed: int, store: FrameStore
) -> tuple[PreparedFrames, SimulationTruth]:
    clip_count, size = options.clips or DEFAULT_CLIP_COUNT, options.size
    clip_length = options.frames or DEFAULT_CLIP_LENGTH
    check_frame_count(clip_count * clip_length, (size, size), "Lower --clips, --frames or --size.")
    simulation = simulate_system(
        system,
        lambda batches: store(map(pad_frames, batches)),
        clips=clip_count,
        frames=clip_length,
        size=size,
        seed=seed,
    )
    first_clip = simulation.frames[: min(clip_length, _MAX_PREVIEW_FRAMES)][:, :size, :size]
    estimator, box = MotionRegionEstimator((size, size)), Box(0, 0, size, size)
    for frame in first_clip:
        estimator.add_frame(frame)
    clip, frame_index = np.divmod(np.arange(clip_count * clip_length), clip_length)
    prepared = PreparedFrames(
        frames=simulation.frames,
        time=frame_index * simulation.interval,
        clip=clip,
        source_index=clip,
        frame_index=frame_index,
        has_frame_rate=True,
        duplicate_counts=np.zeros_like(clip),
        is_stabilized=False,
        crop=CropParameters(
            source_size=[size, size],
            box=list(box),
            ignored_boxes=[],
            frame_size=size,
            intensity_range=[0, 255],
            reference_frame=first_clip[0],
        ),
        preview=estimator.render_preview(box, simulation.frames),
        notes=[],
    )
    return prepared, SimulationTruth(
        system=system,
        variables={name: values.ravel() for name, values in simulation.truth.items()},
        angles=simulation.angles,
        overlays={name: values.ravel() for name, values in simulation.overlays.items()},
    )


def prepare_dataset(
    directory: RunDirectory,
    options: PrepareOptions,
    *,
    seed: int = 0,
    overwrite: bool = False,
    reuse: bool = False,
    config: InputConfig = InputConfig(),
) -> DatasetArtifact:
    """Read or simulate the frames, and assign them to splits.

    A run that was trained on other inputs is replaced only with `overwrite`. With `reuse`, a
    data.h5 of the same options and seed, whose inputs are unmodified, is returned without reading.
    """
    if options.system is not None and options.system not in SYSTEMS:
        raise InvalidArgumentError(
            f"--system must be one of {', '.join(SYSTEMS)}, not {options.system}."
        )
    sources = find_sources(options.inputs, output_directory=directory.path)
    _check_inputs_outside(directory, sources)
    check_outputs(*directory.list_outputs(DATA_FILE, PREVIEW_FILE))
    dependencies = {str(source.path): source.compute_revision() for source in sources}
    fingerprint = _compute_digest(options.system, sorted(s.compute_fingerprint() for s in sources))
    settings = json.loads(json.dumps(asdict(options), default=str))
    if not overwrite and (previous := directory.read_if_current(DATA_FILE, DatasetArtifact)):
        if previous.fingerprint != fingerprint and directory.read_header(OUTER_FILE):
            raise StatevarError(
                f"{directory.path} holds a run trained on other footage "
                f"({previous.source_names[0]}). Choose another --dir, or give --overwrite."
            )
        is_same = (previous.settings, previous.seed) == (settings, seed)
        if reuse and is_same and previous.dependencies == dependencies:
            return previous
        del previous  # closes data.h5, which Windows cannot replace while it is open

    with (
        write_atomically(directory.path / PREVIEW_FILE, OutputKind.PREVIEW) as preview_path,
        create_file(directory.path / DATA_FILE) as file,
    ):
        writer, truth, names = FrameWriter(file), None, [source.name for source in sources]
        if options.system:
            prepared, truth = _simulate_frames(options.system, options, seed, writer)
            names = [f"{options.system}-{clip}" for clip in range(prepared.clip[-1] + 1)]
        else:
            prepared = load_frames(
                sources,
                writer,
                frame_size=options.size,
                fps=options.fps,
                crop=Box(*map(int, options.crop)) if options.crop else None,
                ignore=[Box(*map(int, box)) for box in options.ignore],
                start=options.start,
                end=options.end,
                config=config,
            )
        time, clip, has_frame_rate = prepared.time, prepared.clip, prepared.has_frame_rate
        split = assign_splits(clip, seed)
        metadata = DatasetMetadata(
            # The id depends only on the content, so preparing again leaves later stages current.
            id=_compute_digest(writer.digest.hexdigest(), time, clip, split, has_frame_rate),
            settings=settings,
            seed=seed,
            dependencies=dependencies,
            config=describe_configs(config),
            time=time,
            clip=clip,
            split=split,
            source_index=prepared.source_index,
            frame_index=prepared.frame_index,
            source_names=names,
            fingerprint=fingerprint,
            time_unit="second" if has_frame_rate else "frame",
            duplicate_counts=prepared.duplicate_counts,
            is_stabilized=prepared.is_stabilized,
            crop=prepared.crop,
            truth=truth,
            notes=prepared.notes,
        )
        write_record(file, metadata)
        (png_info := PngInfo()).add_text("Software", SIGNATURE)
        prepared.preview.save(preview_path, "PNG", pnginfo=png_info)
    return directory.read(DATA_FILE, DatasetArtifact)
