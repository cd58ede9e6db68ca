"""Training of the inner autoencoder: windows, objective, initialization and fine-tuning."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from statevar.keypoints.preprocessing import compute_whitening_scale
from statevar.keypoints.topology import compute_geodesic_coordinate, find_candidate_angles
from statevar.models.ensemble import select_members
from statevar.models.inner import InnerAutoencoder
from statevar.models.losses import compute_clipped_mean
from statevar.models.results import TrainingHistory
from statevar.numerics.devices import to_numpy
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.schedule import Schedule
from statevar.numerics.timeline import Split, Timeline
from statevar.training.batches import sample_rows, subsample_by_motion
from statevar.training.config import InnerConfig
from statevar.training.loop import minimize_loss
from statevar.variants import ACTIVE_VARIANCE_THRESHOLD, Variant


class InnerTrainer:
    """The data and losses that train inner autoencoders with `position_count` positions.

    `x` (frames, width) has a total variance of 1 and is on the training device. `lag` is in frames.
    `timeline` must have no test frames. `epochs`, if given, replaces the length of each
    schedule except the initializations.
    """

    def __init__(
        self,
        x: Tensor,
        timeline: Timeline,
        lag: int,
        variant: Variant,
        position_count: int,
        epochs: int | None,
        config: InnerConfig = InnerConfig(),
    ) -> None:
        self.x, self.timeline, self.lag, self.variant = x, timeline, lag, variant
        self.position_count, self.epochs, self.config = position_count, epochs, config
        self.training_windows = self.find_training_windows([0, 1, 2])
        validation = torch.as_tensor(
            timeline.find_windows([0, 1, 2], Split.VALIDATION), device=x.device
        )
        self.validation_frames = self._list_frames(
            sample_rows(validation, config.validation_window_count)
        )
        self.reference_windows = subsample_evenly(
            self.find_training_windows([0, lag]), config.max_reference_frame_count
        )
        self.scale = x.new_tensor(
            compute_whitening_scale(to_numpy(x[self.reference_windows[:, 0]]))
        )

        # Topology uses the validation frames too, since the only full turn may be among them.
        pairs = subsample_evenly(timeline.find_windows((0, 1)), config.max_topology_frame_count)
        frames, steps = np.unique(pairs, return_inverse=True)
        topology_frames = torch.as_tensor(frames, device=x.device)
        steps = steps.reshape(-1, 2)  # indices into `frames`
        self.initial_frames = topology_frames[timeline.split[frames] == Split.TRAIN]
        whitened = to_numpy(x[topology_frames] / self.scale)
        angles = np.empty((len(frames), 0))
        topology = replace(config.topology, first_landmark=float(torch.rand(())))
        if variant.is_paired:
            max_count = min(position_count, config.max_angle_count)
            angles = find_candidate_angles(whitened, steps, max_count, topology)
        self.angle_count = angles.shape[1]
        # The encoder's initial output for the first positions: the angles, or else an arc length.
        targets = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
        if variant.is_paired and not self.angle_count:
            arc_length = compute_geodesic_coordinate(whitened, steps, topology)
            targets = arc_length[:, None, None] * [1, 0]
        self.target_count = targets.shape[1]
        self.targets = x.new_zeros(len(x), position_count, 2)
        self.targets[topology_frames, : self.target_count] = x.new_tensor(targets)

    def find_training_windows(self, offsets: list[int]) -> Tensor:
        """Return frame indices (windows, offsets), with stationary windows subsampled."""
        windows = torch.as_tensor(
            self.timeline.find_windows(offsets, Split.TRAIN), device=self.x.device
        )
        displacements = (self.x[windows[:, -1]] - self.x[windows[:, 0]]).norm(dim=1)
        return subsample_by_motion(windows, displacements)

    def _list_frames(self, windows: Tensor) -> Tensor:
        """Return the first frame of each of `windows`, and then the other frames of the first few.

        Consecutive frames nearly repeat each other, so only the continuity penalty reads them.
        """
        return torch.cat([windows[:, 0], windows[: self.config.continuity_count, 1:].T.flatten()])

    def _compute_objective(self, model: InnerAutoencoder, q: Tensor, x: Tensor) -> Tensor:
        """Return beta times the FVU, plus the regularization if variational, as (members,).

        `x` (rows, width) is ordered as by `_list_frames`, and `q` is (members, rows, positions).
        """
        count, is_variational = self.config.continuity_count, self.variant.is_variational
        first, second, third = q.split([len(x) - 2 * count, count, count], dim=1)
        samples = model.sample_posterior(first) if is_variational else first
        errors = model.compute_errors(samples, x[: -2 * count])
        loss = model.beta * compute_clipped_mean(errors, self.config.max_error_to_median_ratio)
        return loss + model.compute_regularization(first, second, third) if is_variational else loss

    def compute_batch_loss(self, model: InnerAutoencoder) -> Tensor:
        """Return the objective plus the angle penalty on a random batch, summed over members."""
        config = self.config
        frames = self._list_frames(sample_rows(self.training_windows, config.batch_size))
        x, (cos, sin) = self.x[frames], self.targets[frames].unbind(dim=-1)
        u, v = model.encode_cartesian(x)
        q = model.convert_to_positions(u, v)
        # Preserve each angle's winding number. The deviation is zero within 60 degrees of the
        # target, and a vector (u, v) of nearly unit length cannot cross the origin.
        deviation = ((cos**2 + sin**2) / 2 - cos * q.cos() - sin * q.sin()).relu()
        radius_error = (u**2 + v**2 + 1e-6).log().square()
        cost = config.angle_deviation_weight * deviation + config.angle_radius_weight * radius_error
        angle_penalty = (model.is_angle * cost).mean(dim=1).sum()
        return self._compute_objective(model, q, x).sum() + angle_penalty

    @torch.no_grad()
    def compute_validation_loss(self, model: InnerAutoencoder) -> Tensor:
        """Return the objective (members,) on validation windows."""
        x = self.x[self.validation_frames]
        return self._compute_objective(model, model.encode(x), x)

    def _initialize_ensemble(self) -> InnerAutoencoder:
        """Return an ensemble whose member m has m enabled positions, fitted to their targets.

        From a random start, gradient descent seldom finds an angle's winding number, and it spends
        two latents on a wide arc.
        """
        is_enabled = (
            torch.arange(self.position_count) < torch.arange(self.target_count + 1)[:, None]
        )
        model = InnerAutoencoder(self.scale, is_enabled & (self.angle_count > 0))
        model.is_enabled.copy_(is_enabled[:, None])

        def compute_loss() -> Tensor:
            frames = sample_rows(self.initial_frames, self.config.initialization_batch_size)
            x, targets = self.x[frames], self.targets[frames]
            errors = (torch.stack(model.encode_cartesian(x), dim=-1) - targets).square().sum(dim=-1)
            q = model.convert_to_positions(*targets.unbind(dim=-1))
            encoder_loss = (model.is_enabled * errors).mean(dim=1).sum()
            return encoder_loss + model.compute_errors(q, x).mean(dim=1).sum()

        if self.target_count:
            schedule = self.config.initialization_schedule
            minimize_loss("Initializing the positions", model.parameters(), compute_loss, schedule)
        return model

    def train_ensemble(self, betas: Sequence[float]) -> tuple[InnerAutoencoder, TrainingHistory]:
        """Train a member for each initialization and each of `betas`.

        Every position trains from the start. A variational member's inactive positions are then
        disabled, so that its decoder reads only the positions that are counted.
        """
        members = range(self.target_count + 1)
        model = select_members(self._initialize_ensemble(), [m for m in members for _ in betas])
        model.beta.copy_(torch.tensor([*betas] * len(members)))
        model.enable_remaining_positions(self.config.initial_gain, self.config.initial_log_sigma)
        history = self._train_model(model, self.config.schedule, "Training the inner autoencoder")
        if self.variant.is_variational:
            model.is_enabled.copy_(self.measure_variances(model)[:, :1] > ACTIVE_VARIANCE_THRESHOLD)
        return model, history

    def measure_variances(self, model: InnerAutoencoder) -> Tensor:
        """Return the latents' variances (members, 2, positions), with velocities per lag."""
        return model.compute_variances(*self.x[self.reference_windows.T])

    def fine_tune(self, model: InnerAutoencoder, schedule: Schedule) -> TrainingHistory:
        """Train the enabled positions of every member of `model` in place, at one beta.

        The beta that selects a size may be too low for accurate coordinates, and the errors of
        members at different betas are not comparable.
        """
        # At the optimum, the posterior precision minus 1 is proportional to beta.
        excess_precision = (-2 * model.log_sigma.detach()).expm1().clamp(min=0)
        ratio = self.config.fine_tuning_beta / model.beta[:, None, None]
        log_sigma = -torch.log1p(excess_precision * ratio) / 2
        model.set_log_sigma(model.is_enabled, log_sigma)
        model.beta.fill_(self.config.fine_tuning_beta)
        return self._train_model(model, schedule, "Fine-tuning the active latents")

    def apply_epochs(self, schedule: Schedule) -> Schedule:
        """Return `schedule`, with its length set to `epochs` if that is given."""
        batch_count = len(self.training_windows) / self.config.batch_size
        return schedule.with_epochs(self.epochs, batch_count)

    def _train_model(
        self, model: InnerAutoencoder, schedule: Schedule, description: str
    ) -> TrainingHistory:
        """Train all members of `model` in place, under the progress label `description`."""
        return minimize_loss(
            description,
            model.parameters(),
            lambda: self.compute_batch_loss(model) / len(model.beta),
            self.apply_epochs(schedule),
            validate=lambda: self.compute_validation_loss(model).mean(),
        )
