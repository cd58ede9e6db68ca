"""Measures the FLOP rate of each training loop, and the device's peak rate."""

import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from convergence import read_clock
from torch.utils.flop_counter import FlopCounterMode

from statevar.training.loop import minimize_loss


def measure_peak_flop_rate(device: torch.device) -> float:
    """Return the FLOP/s of the fastest of ten large float32 matrix products on `device`."""
    n = 8192 if device.type == "cuda" else 2048
    matrix, durations = torch.randn(n, n, device=device), []
    for _ in range(10):
        start = read_clock(device)
        matrix @ matrix
        durations.append(read_clock(device) - start)
    return 2 * n**3 / min(durations)


def count_flops(function: Callable[[], object]) -> int:
    """Call `function`, and return the FLOP count of its matrix products and convolutions."""
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()


@dataclass
class LoopProfile:
    """The totals over all calls of one training loop."""

    step_count: int = 0
    seconds: float = 0.0  # includes validation
    flop_count: int = 0  # excludes validation


@contextmanager
def profile_training_loops(device: torch.device) -> Iterator[dict[str, LoopProfile]]:
    """Profile every call of `minimize_loss` in the block, by patching statevar's loaded modules.

    Yields the profiles by progress label. Labels that differ only in a number share a profile.
    """
    profiles: dict[str, LoopProfile] = defaultdict(LoopProfile)

    def profile_loop(label: str, parameters: Any, loss: Callable, *args: Any, **kwargs: Any) -> Any:
        # Parameters may be iterators, which can be read only once.
        groups = [{**g, "params": [*g["params"]]} if isinstance(g, dict) else g for g in parameters]
        call = inspect.signature(minimize_loss).bind(label, groups, loss, *args, **kwargs)
        call.apply_defaults()
        trainable = [
            tensor
            for group in [*groups, *(call.arguments["muon_groups"] or [])]
            for tensor in (group["params"] if isinstance(group, dict) else [group])
            if tensor.requires_grad
        ]
        profile, start = profiles[re.sub(r"\d.*", "N", label)], read_clock(device)
        history = minimize_loss(*call.args, **call.kwargs)
        profile.seconds += read_clock(device) - start
        step_count = int(history.step[-1])
        step_flops = count_flops(lambda: torch.autograd.grad(loss(), trainable, allow_unused=True))
        profile.step_count += step_count
        profile.flop_count += step_count * step_flops
        return history

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("statevar.") and "minimize_loss" in vars(module):
                stack.enter_context(patch.object(module, "minimize_loss", profile_loop))
        yield profiles
