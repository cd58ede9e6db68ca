"""Ensembles of small networks, evaluated together as batched matrix products.

Per-operation overhead dominates at this size, so several members cost little more than one. The
first axis of every parameter and buffer is the member.
"""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HIDDEN_SIZE = 64


class EnsembleLinear(nn.Module):
    """One linear layer per member, with initial weights of variance `gain`^2 / `input_size`."""

    def __init__(self, member_count: int, input_size: int, output_size: int, gain: float) -> None:
        super().__init__()
        # Members share their initial weights, so that they differ by their settings alone.
        weight = gain * torch.randn(input_size, output_size) / input_size**0.5
        self.weight = nn.Parameter(weight.repeat(member_count, 1, 1))
        self.bias = nn.Parameter(torch.zeros(member_count, 1, output_size))

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` (members, n, input_size) to (members, n, output_size)."""
        return torch.baddbmm(self.bias, x, self.weight)


class EnsembleNetwork(nn.Module):
    """One perceptron per member, with two hidden layers and a linear skip connection.

    The output is initially zero and the linear term converges first, which keeps the learned
    coordinates linear wherever the data allow.
    """

    def __init__(self, member_count: int, input_size: int, output_size: int) -> None:
        super().__init__()
        self.first = EnsembleLinear(member_count, input_size, _HIDDEN_SIZE, gain=1.0)
        self.second = EnsembleLinear(member_count, _HIDDEN_SIZE, _HIDDEN_SIZE, gain=1.5)
        self.last = EnsembleLinear(member_count, input_size + _HIDDEN_SIZE, output_size, gain=0.0)

    def compute_features(self, x: Tensor) -> Tensor:
        """Return the last layer's input: `x` (members, n, input_size) and the hidden units."""
        return torch.cat([x, F.silu(self.second(F.silu(self.first(x))))], dim=-1)

    def forward(self, x: Tensor) -> Tensor:
        """Map `x` (members, n, input_size) to (members, n, output_size)."""
        return self.last(self.compute_features(x))


def select_members[M: nn.Module](ensemble: M, indices: list[int]) -> M:
    """Copy the members of `ensemble` at `indices`, which may repeat, into a new ensemble."""
    result = copy.deepcopy(ensemble)
    for tensor in result.state_dict(keep_vars=True).values():
        tensor.data, tensor.grad = tensor.data[indices], None
    return result
