"""The interface of ODE models, and the model of a first-order system."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable

import torch
from torch import Tensor, nn

from statevar.models.basis import TermBasis

VectorField = Callable[[Tensor], Tensor]  # from states (..., order * n) to their time derivatives


class OdeModel(nn.Module, ABC):
    """A family of ODEs, parameterized by a coefficient vector. Zero coefficients give no forces.

    A state is the n coordinates, followed in a second-order model by their velocities.
    `frequency_scale` is a characteristic angular frequency, which keeps the coefficients near 1.
    """

    order: int
    coefficient_names: list[Hashable]  # a coefficient has the same name at every degree
    is_force: Tensor  # (coefficients,) those that act at zero velocity
    is_friction: Tensor  # (coefficients,)

    def __init__(self, coordinate_count: int, degree: int, frequency_scale: float) -> None:
        super().__init__()
        self.degree, self.frequency_scale = degree, frequency_scale
        self.coordinate_count = coordinate_count

    @property
    def coefficient_count(self) -> int:
        """The length of the coefficient vector."""
        return len(self.coefficient_names)

    def get_coefficient_units(self) -> Tensor:
        """Return each coefficient's unit, as a power of the frequency scale."""
        return self.frequency_scale ** (self.order * self.is_force + self.is_friction).double()

    def convert_coefficients(self, source: OdeModel, coefficients: Tensor) -> Tensor:
        """Convert the `coefficients` of `source` to this model's, dropping terms that it lacks."""
        scaled = (coefficients * source.get_coefficient_units()).tolist()
        values = dict(zip(source.coefficient_names, scaled, strict=True))
        converted = [values.get(name, 0.0) for name in self.coefficient_names]
        return torch.tensor(converted, dtype=torch.float64) / self.get_coefficient_units()

    def initialize_coefficients(self, states: Tensor) -> Tensor:
        """Return force-free coefficients that initialize a fit to `states` (rows, order * n)."""
        return states.new_zeros(self.coefficient_count)

    @abstractmethod
    def build_vector_field(self, coefficients: Tensor) -> VectorField:
        """Return the right-hand side of the ODE for `coefficients` (coefficient_count,)."""


class FirstOrderOde(OdeModel):
    """dq = frequency_scale * basis(q) C, where the coefficients are C (terms, n), row by row."""

    order = 1

    def __init__(self, is_angle: list[bool], degree: int, frequency_scale: float) -> None:
        super().__init__(len(is_angle), degree, frequency_scale)
        self.basis = TermBasis(is_angle, degree, degree - 1)
        self.coefficient_names = list(itertools.product(self.basis.terms, range(len(is_angle))))
        self.is_force = torch.ones(self.coefficient_count, dtype=torch.bool)
        self.is_friction = ~self.is_force

    def build_vector_field(self, coefficients: Tensor) -> VectorField:
        """Return the function from q (..., n) to dq (..., n)."""
        weights = self.frequency_scale * coefficients.view(-1, self.coordinate_count)
        return lambda q: self.basis(q) @ weights
