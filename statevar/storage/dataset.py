"""The contents of data.h5. This module does not import torch, so that `prepare` starts quickly."""

from dataclasses import dataclass

import numpy as np

from statevar.inputs.frames import Frames
from statevar.inputs.loading import CropParameters
from statevar.numerics.timeline import Timeline
from statevar.storage.header import Artifact


@dataclass(frozen=True, kw_only=True)
class SimulationTruth:
    """The true variables of a simulation, each (frames,). Only scores and figures read them."""

    system: str
    variables: dict[str, np.ndarray]
    angles: list[str]  # the names of the variables that are angles
    overlays: dict[str, np.ndarray]  # the quantities that the paper's figures show


@dataclass(frozen=True, kw_only=True)
class DatasetMetadata(Artifact):
    """data.h5, without its frames. Every array is (frames,)."""

    time: np.ndarray
    clip: np.ndarray
    split: np.ndarray
    source_index: np.ndarray  # into `source_names`
    frame_index: np.ndarray  # within that source
    duplicate_counts: np.ndarray  # the excluded duplicates that follow each frame
    source_names: list[str]
    fingerprint: str  # identifies the inputs, whatever their crop or time range
    time_unit: str  # second or frame
    is_stabilized: bool  # whether camera motion was removed
    crop: CropParameters
    truth: SimulationTruth | None
    notes: list[str]  # on how the inputs were interpreted

    @property
    def frame_source_names(self) -> list[str]:
        """The name of each frame's source."""
        return [self.source_names[index] for index in self.source_index]

    @property
    def timeline(self) -> Timeline:
        """The times, clips and splits as they were prepared."""
        return Timeline(time=self.time, clip=self.clip, split=self.split)


@dataclass(frozen=True, kw_only=True)
class DatasetArtifact(DatasetMetadata):
    """data.h5."""

    frames: Frames
