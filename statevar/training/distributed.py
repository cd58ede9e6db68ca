"""Data parallelism over the processes that torchrun starts. Each function also works with one."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn

from statevar import torchrun
from statevar.errors import StatevarError
from statevar.numerics.devices import initialize_device


@contextmanager
def join_process_group(device_name: str | None, seed: int) -> Iterator[torch.device]:
    """Yield the result of `initialize_device`, as a member of torchrun's process group, if any.

    In a group, each process uses the GPU of its local rank.
    """
    device = initialize_device(device_name, seed)
    if torchrun.get_process_count() == 1:
        yield device
        return
    if device.type == "cuda":
        if device.index is not None:
            raise StatevarError(f"torchrun assigns the GPUs: use --device cuda, not {device}.")
        device = initialize_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}", seed)
    try:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        yield device
    except RuntimeError as error:  # gloo has no specific exception for a lost peer
        raise StatevarError(f"Distributed training failed: {error}") from error
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()


def get_world_size() -> int:
    """Return the number of processes in the group, or 1 outside a group."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_equal_across_processes(value: str) -> bool:
    """Return whether every process passed the same `value`."""
    values = [value] * get_world_size()
    if get_world_size() > 1:
        distributed.all_gather_object(values, value)
    return len(set(values)) == 1


def round_up_to_world_size(count: int) -> int:
    """Round `count` up to a multiple of the world size."""
    return get_world_size() * math.ceil(count / get_world_size())


def get_shard(rows: Tensor) -> Tensor:
    """Return this process's shard of `rows`, whose length is a multiple of the world size."""
    return rows.chunk(get_world_size())[distributed.get_rank()] if get_world_size() > 1 else rows


def gather_shards(shard: Tensor) -> Tensor:
    """Concatenate every process's `shard` in rank order, without gradients."""
    if get_world_size() == 1:
        return shard.detach()
    shards = [shard.new_empty(shard.shape) for _ in range(get_world_size())]
    distributed.all_gather(shards, shard.detach().contiguous())
    return torch.cat(shards)


class _LossModule(nn.Module):
    """A loss function as a module, because DistributedDataParallel tracks only `forward`."""

    def __init__(self, model: nn.Module, compute_loss: Callable[[], Tensor]) -> None:
        super().__init__()
        self.model, self.forward = model, compute_loss


def average_gradients(model: nn.Module, compute_loss: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Wrap `compute_loss` so that the gradients of `model` are averaged over the processes."""
    if get_world_size() == 1:
        return compute_loss
    return nn.parallel.DistributedDataParallel(_LossModule(model, compute_loss))
