"""Joint training of the inner autoencoder and a Hamiltonian: the paper's inductive bias."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from statevar.models.hamiltonian import Hamiltonian
from statevar.models.hamiltonian_network import HamiltonianNetwork
from statevar.models.inner import InnerAutoencoder
from statevar.models.losses import compute_robust_log_error
from statevar.models.mechanical_model import MechanicalModel
from statevar.models.ode_model import VectorField
from statevar.models.results import LearnedHamiltonian, TrainingHistory
from statevar.numerics.circular import wrap_angles
from statevar.numerics.devices import to_numpy
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.schedule import Schedule
from statevar.numerics.timeline import Split, Timeline
from statevar.training.batches import sample_rows, subsample_by_motion
from statevar.training.config import HamiltonianLossConfig
from statevar.training.inner import InnerTrainer
from statevar.training.loop import minimize_loss
from statevar.variants import LATENT_COUNT


def compute_second_differences(
    vector_field: VectorField, q: Tensor, time: Tensor, is_angle: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each window's observed and predicted mean acceleration, both (windows, n).

    `q` is (windows, frames, n), with an odd number of frames. `time` is (windows, frames), and
    `is_angle` is (n,).

    The paper matches time derivatives frame by frame, where noise dominates an acceleration. A
    second difference over the whole window equals the acceleration averaged under a triangular
    kernel, so matching those two has little noise and almost no bias.
    """
    steps, intervals = wrap_angles(q.diff(dim=1), is_angle), time.diff(dim=1)[..., None]
    half = steps.shape[1] // 2
    before, after = intervals[:, :half].sum(dim=1), intervals[:, half:].sum(dim=1)
    observed = steps[:, half:].sum(dim=1) / after - steps[:, :half].sum(dim=1) / before
    widths = (intervals[:, 1:] + intervals[:, :-1]) / 2
    dq = (steps[:, 1:] + steps[:, :-1]) / (2 * widths)
    elapsed, total = intervals.cumsum(dim=1)[:, :-1], (before + after)[:, None]
    kernel = torch.minimum(elapsed / before[:, None], (total - elapsed) / after[:, None]) * widths
    accelerations = vector_field(torch.cat([q[:, 1:-1], dq], dim=-1)).chunk(2, dim=-1)[1]
    predicted = (kernel * accelerations).sum(dim=1)
    area = kernel.sum(dim=1)
    return observed / area, predicted / area


class AccelerationLoss:
    """The error of Hamilton's equations for `hamiltonian` on windows of frames, in nats.

    `encode_frames` maps frame indices (rows,) to poses (rows, n). The `coefficients` start at zero,
    and the model's frequency scale is set from the training windows.
    """

    def __init__(
        self,
        hamiltonian: MechanicalModel,
        encode_frames: Callable[[Tensor], Tensor],
        is_angle: Tensor,
        timeline: Timeline,
        lag: int,
        config: HamiltonianLossConfig,
    ) -> None:
        self.hamiltonian, self.encode_frames = hamiltonian, encode_frames
        self.is_angle, self.config, device = is_angle, config, is_angle.device
        self.time = torch.as_tensor(timeline.time, device=device)
        half = min(lag, config.max_half_window)
        offsets = [i * (lag // half) for i in range(-half, half + 1)]
        training, validation = (
            torch.as_tensor(timeline.find_windows(offsets, split), device=device)
            for split in (Split.TRAIN, Split.VALIDATION)
        )
        self.validation_windows = subsample_evenly(validation, config.max_scored_window_count)
        count = hamiltonian.coefficient_count
        self.coefficients = torch.zeros(count, device=device, requires_grad=True)
        with torch.no_grad():
            steps = encode_frames(training[:, -1]) - encode_frames(training[:, 0])
            displacements = wrap_angles(steps, is_angle).norm(dim=1)
            self.training_windows = subsample_by_motion(training, displacements)
            reference = subsample_evenly(training, config.max_scored_window_count)
            observed = self._compute_accelerations(reference)[1]
            hamiltonian.frequency_scale = float(observed.square().mean(dim=0).min() ** 0.25)

    def _compute_accelerations(self, windows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the poses (windows, frames, n), and the observed and predicted accelerations."""
        q = self.encode_frames(windows.flatten()).unflatten(0, windows.shape)
        elapsed = (self.time[windows] - self.time[windows[:, :1]]).float()
        vector_field = self.hamiltonian.build_vector_field(self.coefficients)
        return q, *compute_second_differences(vector_field, q, elapsed, self.is_angle)

    def compute_loss(self, windows: Tensor | None = None) -> Tensor:
        """Return the loss on `windows` (windows, frames), or by default on a training batch.

        Like the KL term, it is averaged over the paper's ten latents.
        """
        if windows is None:
            windows = sample_rows(self.training_windows, self.config.batch_size)
        q, observed, predicted = self._compute_accelerations(windows)
        # Make the loss invariant to the scale of a linear coordinate. Dividing by the magnitude of
        # the acceleration would do that too, but would reward a warp that increases it.
        scale = torch.where(self.is_angle, 1.0, q.flatten(0, 1).var(dim=0))
        residuals = (observed - predicted) / self.hamiltonian.frequency_scale**2
        centers = q[:, q.shape[1] // 2].detach()
        penalty = self.hamiltonian.compute_definiteness_penalty(self.coefficients, centers)
        loss = compute_robust_log_error(residuals, scale)
        return (loss + self.config.definiteness_weight * penalty) / LATENT_COUNT


def train_with_hamiltonian(
    model: InnerAutoencoder,
    trainer: InnerTrainer,
    config: HamiltonianLossConfig = HamiltonianLossConfig(),
) -> tuple[LearnedHamiltonian, TrainingHistory]:
    """Train the one-member `model` in place, with a Hamiltonian of its enabled positions.

    The Hamiltonian is first fitted to the frozen encoder. Return it, and the history of the joint
    training.
    """
    indices = model.is_enabled[0, 0].nonzero()[:, 0]
    is_angle = model.is_angle[0, 0, indices]
    degree = config.single_coordinate_degree if (~is_angle).sum() == 1 else config.degree
    hamiltonian = Hamiltonian(is_angle.tolist(), degree, 1.0).to(indices.device)

    def encode_frames(frames: Tensor) -> Tensor:
        return model.encode(trainer.x[frames])[0, :, indices]

    loss = AccelerationLoss(
        hamiltonian, encode_frames, is_angle, trainer.timeline, trainer.lag, config
    )
    coefficients, schedule = loss.coefficients, config.initial_schedule
    model.requires_grad_(False)
    minimize_loss("Initializing the Hamiltonian", [coefficients], loss.compute_loss, schedule)
    model.requires_grad_(True)
    coefficient_group = {"params": [coefficients], "lr": config.joint_coefficient_learning_rate}
    history = minimize_loss(
        "Training with the Hamiltonian",
        [{"params": model.parameters()}, coefficient_group],
        lambda: trainer.compute_batch_loss(model) + loss.compute_loss(),
        trainer.apply_epochs(config.joint_schedule),
        validate=lambda: (
            trainer.compute_validation_loss(model)[0] + loss.compute_loss(loss.validation_windows)
        ),
    )
    learned = LearnedHamiltonian(
        degree=degree,
        frequency_scale=hamiltonian.frequency_scale,
        coefficients=to_numpy(coefficients.detach()),
    )
    return learned, history


def train_hamiltonian_network(
    q: np.ndarray,
    is_angle: np.ndarray,
    timeline: Timeline,
    lag: int,
    schedule: Schedule,
    config: HamiltonianLossConfig = HamiltonianLossConfig(),
) -> tuple[HamiltonianNetwork, Tensor]:
    """Fit a network to the fixed poses `q` (frames, n). Return it, frozen, and its coefficients."""
    network, poses = HamiltonianNetwork(is_angle.tolist(), 1.0), torch.as_tensor(q).float()
    network.basis.initialize_weights()
    loss = AccelerationLoss(
        network, poses.__getitem__, torch.as_tensor(is_angle), timeline, lag, config
    )
    parameters = [loss.coefficients, *network.parameters()]
    minimize_loss("Training the Hamiltonian network", parameters, loss.compute_loss, schedule)
    return network.requires_grad_(False), loss.coefficients.detach()
