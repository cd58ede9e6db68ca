"""Training of the outer autoencoder, and encoding of every frame with it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from statevar.errors import InsufficientDataError
from statevar.inputs.frames import Frames
from statevar.keypoints.preprocessing import check_window_count
from statevar.models import losses
from statevar.models.outer import (
    CELL_SIZE,
    KEYPOINT_COUNT,
    KeypointBottleneck,
    OuterAutoencoder,
    fold_into_cells,
)
from statevar.models.results import OuterFit, TrainingHistory
from statevar.numerics.devices import export_weights, to_numpy
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import Split, Timeline
from statevar.reasons import Reason
from statevar.training import distributed
from statevar.training.batches import sample_rows, subsample_by_motion
from statevar.training.config import OuterConfig
from statevar.training.frame_cache import FrameCache
from statevar.training.frame_encoder import FrameEncoder
from statevar.training.loop import minimize_loss

_WINDOW_OFFSETS = (0, 1, 2, 3)  # two input frames, and two target frames


class OuterTrainer(FrameEncoder):
    """A new outer autoencoder with its data and loss. `fit_outer_model` has the arguments."""

    def __init__(
        self,
        frames: Frames,
        timeline: Timeline,
        *,
        has_keypoints: bool,
        device: torch.device,
        config: OuterConfig = OuterConfig(),
    ) -> None:
        def select_windows(split: Split, max_count: int) -> Tensor:
            windows = timeline.find_windows(_WINDOW_OFFSETS, split)
            return torch.as_tensor(subsample_evenly(windows, max_count), device=device)

        self.config, cache = config, FrameCache(frames, device)
        windows = select_windows(Split.TRAIN, config.max_training_windows)
        self.validation_windows = select_windows(Split.VALIDATION, config.max_validation_windows)
        self.test_windows = select_windows(Split.TEST, config.max_test_windows)
        self.reference_indices = sample_rows(windows, config.reference_frame_count)[:, 0]
        cells = fold_into_cells(cache[self.reference_indices])
        background = cells.median(dim=0, keepdim=True).values.float()
        contrast = (cells - background).square_().mean().sqrt().clamp(min=1.0)
        super().__init__(OuterAutoencoder(background, contrast, has_keypoints=has_keypoints), cache)
        # The variance is around the mean frame, so reconstructing the background explains none.
        cells = self.load_cells(self.reference_indices)
        deviations = losses.compute_pixel_error(cells, cells.mean(dim=0), self.lighting_basis)
        self.variance = deviations.mean().clamp(min=1e-3)
        motion = self.map_batches(self._measure_motion, windows)
        self.training_windows = subsample_by_motion(windows, motion)
        self.ramp_steps: float = config.ramp_steps
        self.penalty_weight, self.guidance_weight = torch.zeros(2, device=device)

    def _measure_motion(self, windows: Tensor) -> Tensor:
        """Return the largest change of a cell's color over each window, less the mean (flicker)."""
        first, last = (fold_into_cells(self.cache[windows[:, i]]) for i in (0, -1))
        difference = last.float().sub_(first).permute(0, 2, 3, 1)
        change = (difference @ self.color_masks.T).flatten(1) / CELL_SIZE**2
        return (change - change.mean(dim=1, keepdim=True)).abs().amax(dim=1)

    def _augment_lighting(self, cells: Tensor, noise: Tensor) -> Tensor:
        """Apply a random gain and offset to 3 n frames' `cells`, from normal `noise` (2, 3, n)."""
        gain, offset = noise.flatten(1)[..., None, None, None]
        intensity = cells + self.model.background / self.model.contrast
        cells = intensity.mul_(self.config.lighting_gain_std * gain).add_(cells)
        return cells.add_(self.config.lighting_offset_std * offset / self.model.contrast)

    def prepare_step(self, step: int) -> bool:
        """Ramp the penalties up and then the guidance down. Return whether `step` is guided."""
        progress, bottleneck = step / self.ramp_steps, self.model.bottleneck
        if isinstance(bottleneck, KeypointBottleneck):
            self.penalty_weight.fill_(min(1, progress))
            bottleneck.blob_sigma.fill_(max(1, 2 - progress) * bottleneck.cell_width)
            self.guidance_weight.fill_(self.config.guidance_weight * min(1, 2 - progress))
            self.model.guidance_weight = self.guidance_weight if progress < 2 else None
        return self.model.guidance_weight is not None

    def compute_loss(self) -> Tensor:
        """Return the loss on this process's shard of a batch, which all processes sample alike."""
        config, device, get_shard = self.config, self.device, distributed.get_shard
        size = distributed.round_up_to_world_size(config.batch_size)
        windows = get_shard(sample_rows(self.training_windows, size))
        noise = get_shard(torch.randn(size, 2, 3, device=device)).permute(1, 2, 0)
        # Consecutive frames give similar gradients, so each window decodes only its first input
        # and one of its two targets.
        is_fourth, n = get_shard(torch.arange(size, device=device) % 2 > 0), len(windows)
        first, second, third, fourth = windows.T
        target = torch.where(is_fourth, fourth, third)
        cells = self.load_cells(torch.cat([second, third, first, target]))
        latents, map_variances = self.model.encode(self._augment_lighting(cells[: 3 * n], noise))
        latents = latents.unflatten(0, (3, n)).roll(1, dims=0).transpose(0, 1)  # (n, 3 frames, 32)
        third_latents, fourth_latents = self.model.predict_latents(latents[:, :2]).unbind(dim=1)
        outputs = [latents[:, 0], torch.where(is_fourth[:, None], fourth_latents, third_latents)]
        decoded, expected = self.model.decode(torch.cat(outputs)), cells[2 * n :]
        fvu = self.compute_fvu(decoded, expected).view(2, n)
        batch_fvu = distributed.gather_shards(fvu.T).T
        reconstruction, prediction = losses.compute_clipped_mean(
            fvu, config.max_error_ratio, batch_fvu
        )
        loss = torch.lerp(reconstruction, prediction, config.prediction_weight)
        if not isinstance(bottleneck := self.model.bottleneck, KeypointBottleneck):
            return loss

        keypoints = latents.unflatten(2, (KEYPOINT_COUNT, 2))
        errors = (decoded[:n].detach() - expected[:n]).square_().mean(dim=1).flatten(1)
        acceleration = losses.compute_acceleration_penalty(keypoints)
        separation = losses.compute_separation_penalty(keypoints[:, 0], config.separation_radius)
        centers = bottleneck.compute_cell_centers()
        radius = config.coverage_radius * bottleneck.cell_width
        coverage = losses.compute_coverage_penalty(
            keypoints[:, 0], centers, errors / self.variance, radius, config.coverage_error_ratio
        )
        penalty = map_variances.mean() + config.acceleration_weight * acceleration
        penalty = penalty + config.separation_weight * separation
        return loss + self.penalty_weight * (penalty + config.coverage_weight * coverage)

    def evaluate_windows(self, windows: Tensor) -> Tensor:
        """Return the mean reconstruction FVU and prediction FVU, (2,), over `windows` (n, 4)."""

        def evaluate_batch(batch: Tensor) -> Tensor:
            first, second, *targets = map(self.load_cells, batch.T)
            pair = torch.stack([self.model.encode(cells)[0] for cells in (first, second)], dim=1)
            predicted = map(self.model.decode, self.model.predict_latents(pair).unbind(dim=1))
            third_fvu, fourth_fvu = map(self.compute_fvu, predicted, targets, strict=True)
            first_fvu = self.compute_fvu(self.model.decode(pair[:, 0]), first)
            return torch.column_stack([first_fvu, (third_fvu + fourth_fvu) / 2])

        return self.map_batches(evaluate_batch, windows).mean(dim=0)

    def _group_parameters(self, *rates: float, is_kernel: bool) -> list[dict[str, Any]]:
        """Group the kernels, or all other parameters, by `rates`: the encoder's, and the rest's."""
        groups: list[dict[str, Any]] = [{"params": [], "lr": rate} for rate in rates]
        for name, tensor in self.model.named_parameters():
            if (tensor.ndim == 4) == is_kernel:
                groups[0 if name.startswith("encoder") else 1]["params"].append(tensor)
        return groups

    def train(self, epochs: int | None) -> TrainingHistory:
        """Train for exactly `epochs`, or with None until a plateau or the end of the step budget.

        Chen et al. train for a fixed 1000 epochs. Keypoints converge within a few.
        """
        config = self.config
        batch_size = distributed.round_up_to_world_size(config.batch_size)
        batch_count = len(self.training_windows) / batch_size
        speedup = np.clip(config.budget_frame_size / (CELL_SIZE * self.cell_count**0.5), 1, 2)
        budget = max(config.budget_epochs * batch_count, speedup * config.min_budget_steps)
        schedule = replace(
            config.schedule,
            max_steps=int(min(budget, config.schedule.max_steps)),
            min_steps=2 * config.ramp_steps,
            is_capturable=self.cache.tensor is not None and distributed.get_world_size() == 1,
        ).with_epochs(epochs, batch_count)
        # Even the shortest training must end without guidance, as in inference.
        self.ramp_steps = min(config.ramp_steps, max(1e-9, (schedule.max_steps - 1) / 2))
        adam_rates = config.encoder_learning_rate, schedule.learning_rate
        muon_rates = config.encoder_muon_learning_rate, config.muon_learning_rate
        return minimize_loss(
            "Training the outer autoencoder",
            self._group_parameters(*adam_rates, is_kernel=False),
            distributed.average_gradients(self.model, self.compute_loss),
            schedule,
            validate=lambda: self.evaluate_windows(self.validation_windows).mean(),
            muon_groups=self._group_parameters(*muon_rates, is_kernel=True),
            prepare_step=self.prepare_step,
        )

    def estimate_importance(self, latents: Tensor) -> Tensor:
        """Return the decoder's relative sensitivity (32,) to each column of `latents` (n, 32).

        This is Hutchinson's estimate of the Jacobian's column norms, scaled to a maximum of 1. An
        unused keypoint moves with noise and drift, and would otherwise have the same weight as
        one that tracks a moving part.
        """

        @torch.enable_grad()
        def sample_gradients(batch: Tensor) -> Tensor:
            decoded = self.model.decode(batch := batch.clone().requires_grad_())
            return torch.autograd.grad(decoded, batch, torch.randn_like(decoded))[0]

        power = self.map_batches(sample_gradients, latents).square().mean(dim=0)
        if isinstance(self.model.bottleneck, KeypointBottleneck):  # equal x and y preserve geometry
            power = power.view(KEYPOINT_COUNT, 2).mean(dim=1).repeat_interleave(2)
        return (power / power.max().clamp(min=1e-20)).sqrt()


def fit_outer_model(
    frames: Frames,
    timeline: Timeline,
    *,
    has_keypoints: bool,
    epochs: int | None,
    device: torch.device,
    config: OuterConfig = OuterConfig(),
) -> OuterFit:
    """Train an outer autoencoder on uint8 `frames` (n, height, width, colors), and encode them.

    `has_keypoints` selects the keypoint bottleneck over the dense one. `epochs` fixes the length
    of training, and None enables early stopping. Raises InsufficientDataError if a split of
    `timeline` is too short, or if all frames are identical.
    """
    check_window_count(timeline)
    first = frames[0]
    if all(np.array_equal(frames[index], first) for index in range(len(frames))):
        raise InsufficientDataError(Reason.NO_MOTION, f"All {len(frames)} frames are identical.")
    trainer = OuterTrainer(
        frames, timeline, has_keypoints=has_keypoints, device=device, config=config
    )
    history = trainer.train(epochs)
    latents, frame_fvu = trainer.encode_frames()
    reconstruction_fvu, prediction_fvu = trainer.evaluate_windows(trainer.test_windows).tolist()
    return OuterFit(
        weights=export_weights(trainer.model),
        latents=to_numpy(latents),
        importance=to_numpy(trainer.estimate_importance(latents[trainer.reference_indices])),
        frame_fvu=to_numpy(frame_fvu),
        pixel_std=float(trainer.variance.sqrt() * trainer.model.contrast),
        reconstruction_fvu=reconstruction_fvu,
        prediction_fvu=prediction_fvu,
        history=history,
    )
