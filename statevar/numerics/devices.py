"""Device selection, random generator state, memory budgets and transfers to the host."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from statevar.errors import StatevarError

_CPU_BATCH_BYTES = 2**25  # about the size of the last-level cache
_MAX_GPU_BATCH_BYTES = 2**32


@contextmanager
def preserve_torch_state(name: str | None) -> Iterator[None]:
    """Restore the generators and settings that `initialize_device(name, ...)` changes."""
    gpus = [] if name == "cpu" else list(range(torch.cuda.device_count()))
    current_gpu = torch.cuda.current_device() if gpus else -1  # -1 selects no device
    is_deterministic = torch.backends.cudnn.deterministic
    try:
        with torch.random.fork_rng(gpus), torch.cuda.device(current_gpu):
            yield
    finally:
        torch.backends.cudnn.deterministic = is_deterministic


def initialize_device(name: str | None, seed: int) -> torch.device:
    """Return the device `name`, with its generator and the CPU's seeded. None prefers CUDA."""
    torch.default_generator.manual_seed(seed)
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    available = ["cpu", "cuda", *gpus] if gpus else ["cpu"]
    if name not in available:
        raise StatevarError(
            f"--device {name} is not available here. Choose from: {', '.join(available)}."
        )
    device = torch.device(name)
    if device.index is not None:
        torch.cuda.set_device(device)  # CUDA streams and graphs use the current device
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
        torch.backends.cudnn.deterministic = True  # otherwise results vary for a fixed seed
    return device


def get_rng_state(device: torch.device) -> np.ndarray:
    """Return the bytes of the CPU generator's state, followed by those of a CUDA `device`."""
    gpu_states = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return torch.cat([torch.get_rng_state(), *gpu_states]).numpy()


def set_rng_state(state: np.ndarray, device: torch.device) -> None:
    """Restore the `state` that `get_rng_state(device)` returned."""
    cpu_state, gpu_state = map(torch.tensor, np.split(state, [len(torch.get_rng_state())]))
    torch.set_rng_state(cpu_state)
    if device.type == "cuda":
        torch.cuda.set_rng_state(gpu_state, device)


def get_free_bytes(device: torch.device) -> int:
    """Return the free memory of the CUDA `device`."""
    return torch.cuda.mem_get_info(device)[0]


def compute_batch_size(row_bytes: int, device: torch.device) -> int:
    """Return how many rows of `row_bytes` fit the CPU cache, or a quarter of free GPU memory."""
    if device.type == "cuda":
        return max(1, min(_MAX_GPU_BATCH_BYTES, get_free_bytes(device) // 4) // row_bytes)
    return max(1, _CPU_BATCH_BYTES // row_bytes)


def to_numpy(tensor: Tensor) -> np.ndarray:
    """Convert `tensor` to an array. A CPU tensor shares its memory with the result."""
    return tensor.detach().cpu().numpy()


def export_weights(module: nn.Module) -> dict[str, np.ndarray]:
    """Return the `state_dict` of `module` as arrays."""
    return {name: to_numpy(tensor) for name, tensor in module.state_dict().items()}
