"""One optimization step with Adam and Muon, and the state that a checkpoint stores for it."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim.adam import adam

from statevar.numerics.devices import get_rng_state, set_rng_state, to_numpy
from statevar.numerics.schedule import Schedule
from statevar.training import cuda_graphs
from statevar.training.checkpointing import CheckpointEntries
from statevar.training.muon import Muon

_ADAM_OPTIONS: dict[str, Any] = {"eps": 1e-8, "weight_decay": 0, "amsgrad": False}
_ADAM_OPTIONS |= {"maximize": False, "fused": True, "capturable": True}


def _encode_shapes(tensors: list[Tensor]) -> np.ndarray:
    """Concatenate the number of dimensions and the shape of each of `tensors`."""
    return np.array([size for tensor in tensors for size in (tensor.ndim, *tensor.shape)])


class TrainingStep:
    """The forward pass, backward pass and parameter update. `minimize_loss` has the arguments.

    Learning rates are tensors, so that a captured CUDA graph reads their current values. Adam is
    called as a function, because its class imports torch's compiler, which takes a second.
    """

    def __init__(
        self,
        parameters: Iterable[Any],
        muon_groups: list[dict[str, Any]],
        compute_loss: Callable[[], Tensor],
        schedule: Schedule,
    ) -> None:
        self.compute_loss, self.schedule = compute_loss, schedule
        parameters = list(parameters)
        adam_groups = parameters if isinstance(parameters[0], dict) else [{"params": parameters}]
        self.groups = [
            {"params": [*group["params"]], "base_lr": group.get("lr", schedule.learning_rate)}
            for group in adam_groups + muon_groups
        ]
        self.parameters = [tensor for group in self.groups for tensor in group["params"]]
        self.device = self.parameters[0].device
        for group in self.groups:
            group["lr"] = torch.tensor(group["base_lr"], device=self.device)
        self.adam_groups = self.groups[: len(adam_groups)]
        muon_groups = self.groups[len(adam_groups) :]
        self.adam_state = {  # the first and second moments, and the step count
            p: (torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=self.device))
            for group in self.adam_groups
            for p in group["params"]
        }
        self.muon = Muon(muon_groups, schedule.muon_momentum) if muon_groups else None
        self.state = [*self.parameters, *chain(*self.adam_state.values())]
        self.state += [self.muon.momenta] if self.muon else []
        self.replays: dict[Hashable, Iterator[Tensor]] = {}

    def __call__(self, multiplier: float, graph_key: Hashable) -> Tensor:
        """Take one step at `multiplier` times the learning rates, and return the loss.

        A change in `graph_key` discards the captured CUDA graph.
        """
        for group in self.groups:
            group["lr"].fill_(group["base_lr"] * multiplier)
        if not (self.schedule.is_capturable and cuda_graphs.supports_cuda_graphs(self.device)):
            return self._run_eagerly()
        if graph_key not in self.replays:
            self.replays = {graph_key: cuda_graphs.replay_step(self._run_eagerly)}
        return next(self.replays[graph_key])

    def _run_eagerly(self) -> Tensor:
        loss = self.compute_loss()
        loss.backward()
        if self.schedule.max_gradient_norm:
            clip_grad_norm_(self.parameters, self.schedule.max_gradient_norm)
        self._update_parameters()
        return loss.detach()

    @torch.no_grad()
    def _update_parameters(self) -> None:
        betas = {"beta1": self.schedule.adam_beta1, "beta2": self.schedule.adam_beta2}
        options: dict[str, Any] = _ADAM_OPTIONS | betas
        for group in self.adam_groups:
            rows = [(p, p.grad, *self.adam_state[p]) for p in group["params"] if p.grad is not None]
            if rows:
                tensors, gradients, m, v, steps = map(list, zip(*rows, strict=True))
                adam(tensors, gradients, m, v, [], steps, lr=group["lr"], **options)
        if self.muon:
            self.muon.step()
        for parameter in self.parameters:
            parameter.grad = None

    def export_state(self, *, is_final: bool) -> CheckpointEntries:
        """Copy the parameters, the generator state and, unless `is_final`, the optimizer state."""
        tensors = self.parameters if is_final else self.state
        values = to_numpy(torch.cat([tensor.detach().flatten() for tensor in tensors]))
        rng_state = get_rng_state(self.device)
        return {"values": values, "shapes": _encode_shapes(tensors), "rng_state": rng_state}

    @torch.no_grad()
    def restore_state(self, checkpoint: CheckpointEntries, *, is_final: bool) -> bool:
        """Restore an exported `checkpoint`. Return False, with no change, if any shape differs."""
        tensors = self.parameters if is_final else self.state
        if not np.array_equal(checkpoint["shapes"], _encode_shapes(tensors)):
            return False
        chunks = torch.as_tensor(checkpoint["values"]).split([tensor.numel() for tensor in tensors])
        for tensor, chunk in zip(tensors, chunks, strict=True):
            tensor.copy_(chunk.view(tensor.shape))
        set_rng_state(checkpoint["rng_state"], self.device)
        return True
