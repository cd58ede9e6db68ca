"""Capture of a training step as a CUDA graph. Kernel launches otherwise dominate small networks."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

_WARMUP_STEPS = 3  # eager steps before the capture


def supports_cuda_graphs(device: torch.device) -> bool:
    """Return whether steps on `device` can be captured."""
    return device.type == "cuda"


def replay_step(step: Callable[[], Tensor]) -> Iterator[Tensor]:
    """Run `step` once per iteration and yield its loss, by torch's whole-network capture.

    `step` must launch the same kernels on the same tensors every time, and must not synchronize
    with the host.
    """
    main_stream, side_stream = torch.cuda.current_stream(), torch.cuda.Stream()
    for _ in range(_WARMUP_STEPS):
        side_stream.wait_stream(main_stream)
        with torch.cuda.stream(side_stream):
            loss = step()
        main_stream.wait_stream(side_stream)
        yield loss.clone()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()
    while True:
        graph.replay()
        yield loss.clone()
