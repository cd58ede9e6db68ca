"""Random access to frames from a device."""

import math

import numpy as np
import torch
from torch import Tensor

from statevar.inputs.frames import Frames
from statevar.numerics.devices import get_free_bytes, to_numpy

_MAX_HOST_BYTES = 3 * 2**29  # larger datasets rely on the operating system's file cache
_UPLOAD_BYTES = 2**25  # per copy to the GPU


class FrameCache:
    """uint8 `frames`, held in `tensor` on `device` if they fit, and otherwise read on demand."""

    def __init__(self, frames: Frames, device: torch.device) -> None:
        self.frames, self.device = frames, device
        self.tensor: Tensor | None = None
        byte_count = math.prod(frames.shape)
        if device.type == "cpu" and byte_count < _MAX_HOST_BYTES:
            self.tensor = torch.from_numpy(frames[:])
        elif device.type == "cuda" and byte_count < get_free_bytes(device) // 2:
            self.tensor = torch.empty(frames.shape, dtype=torch.uint8, device=device)
            step = math.ceil(len(frames) * _UPLOAD_BYTES / byte_count)
            for start in range(0, len(frames), step):
                self.tensor[start : start + step] = torch.from_numpy(frames[start : start + step])

    def __getitem__(self, indices: Tensor) -> Tensor:
        """Return the frames at `indices` (n,) on the device, as (n, height, width, colors)."""
        if self.tensor is not None:
            return self.tensor.index_select(0, indices)
        unique, inverse = np.unique(to_numpy(indices), return_inverse=True)
        runs = np.split(unique, np.flatnonzero(np.diff(unique) > 1) + 1)
        frames = np.concatenate([self.frames[run[0] : run[-1] + 1] for run in runs])
        return torch.from_numpy(frames[inverse]).to(self.device)
