"""The identified ODE model, as it is stored."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from statevar.models.hamiltonian import Hamiltonian
from statevar.models.hamiltonian_network import HamiltonianNetwork
from statevar.models.ode_model import FirstOrderOde, OdeModel, VectorField


def build_ode_model(is_angle: np.ndarray, order: int, degree: int, frequency: float) -> OdeModel:
    """Return a float64 model of `order` 1 or 2, scaled to the angular `frequency`."""
    model_class = Hamiltonian if order == 2 else FirstOrderOde
    return model_class(is_angle.tolist(), degree, frequency).double()


@dataclass(frozen=True, kw_only=True)
class Dynamics:
    """A fitted ODE model, the coordinates in which it holds, and its uncertainty."""

    poses: np.ndarray  # (frames, n) in the model's coordinates; NaN for an excluded frame
    is_angle: np.ndarray  # (n,)
    order: int
    degree: int
    frequency_scale: float  # radians per unit of time
    network_weights: dict[str, np.ndarray] | None  # the hidden layer of a `HamiltonianNetwork`
    coefficients: np.ndarray
    bootstrap_coefficients: np.ndarray  # (resamples, coefficients)
    block_count: int  # the clips, or blocks of time, that were resampled
    is_frictionless: bool  # whether the friction is statistically insignificant
    has_single_amplitude: bool
    residual_scale: np.ndarray  # (n,) of the model's trajectories on the test frames
    encoder_weights: dict[str, np.ndarray] | None  # of the inner model that outputs `poses`

    @property
    def has_encoder(self) -> bool:
        """Whether an encoder was distilled. If not, the model is only a linear approximation."""
        return self.encoder_weights is not None

    @property
    def has_uncoupled_modes(self) -> bool:
        """Whether the model is linear and has several modes."""
        is_linear = (self.order, self.degree) == (2, 2) and not self.is_angle.any()
        return is_linear and len(self.is_angle) > 1

    def build_model(self) -> OdeModel:
        """Return the model that `coefficients` parameterize."""
        if self.network_weights is None:
            return build_ode_model(self.is_angle, self.order, self.degree, self.frequency_scale)
        network = HamiltonianNetwork(self.is_angle.tolist(), self.frequency_scale).double()
        state = {name: torch.as_tensor(values) for name, values in self.network_weights.items()}
        network.basis.load_state_dict(state)
        return network.requires_grad_(False)

    def build_effective_model(self) -> tuple[OdeModel, Tensor]:
        """Return the model and its coefficients, with insignificant friction set to zero."""
        model, coefficients = self.build_model(), torch.as_tensor(self.coefficients)
        return model, coefficients * ~(model.is_friction & self.is_frictionless)

    def build_vector_field(self) -> VectorField:
        """Return the effective model's right-hand side, on float64 states (..., order * n)."""
        model, coefficients = self.build_effective_model()
        return model.build_vector_field(coefficients)
