"""Fitting of any of the four variants of the inner autoencoder, including model selection."""

from collections.abc import Sequence

import numpy as np
import torch

from statevar.dimension.config import DimensionConfig
from statevar.dimension.model_selection import ScoredEnsemble, select_beta_and_model
from statevar.dimension.results import InnerFit
from statevar.dimension.scoring import score_recording
from statevar.dimension.verdict import check_sampling, decide_verdict
from statevar.keypoints.preprocessing import PreprocessedLatents, stack_frame_pairs
from statevar.models.inference import compute_outlier_limit, encode_latents
from statevar.models.results import OuterFit
from statevar.numerics.devices import export_weights, to_numpy
from statevar.numerics.timeline import Split
from statevar.reasons import Reason
from statevar.training.config import InnerConfig
from statevar.training.hamiltonian_loss import train_with_hamiltonian
from statevar.training.inner import InnerTrainer
from statevar.variants import LATENT_COUNT, Variant

_MAX_LATENT_COUNT = 32  # bounds the estimated dimension


def fit_inner_model(
    outer: OuterFit,
    latents: PreprocessedLatents,
    variant: Variant,
    *,
    beta: float | None,
    dimension: int | None,
    epochs: int | None,
    device: torch.device,
    inner_config: InnerConfig = InnerConfig(),
    config: DimensionConfig = DimensionConfig(),
) -> InnerFit:
    """Train the inner autoencoder of `variant` on the `latents` of `outer`, and encode every frame.

    In a variational variant the KL term selects the size, and the verdict rule selects beta if
    `beta` is None. The others have `dimension` latents. `epochs`, if given, is the length of each
    training phase.
    """
    training = latents.remove_test_frames()

    def create_trainer(latents: PreprocessedLatents, size: int) -> InnerTrainer:
        values, timeline = latents.values, latents.timeline
        if not variant.is_paired:
            values, _, timeline = stack_frame_pairs(values, timeline)
        x = torch.as_tensor(values, device=device)
        return InnerTrainer(x, timeline, latents.lag, variant, size, epochs, inner_config)

    size = min(dimension or LATENT_COUNT, _MAX_LATENT_COUNT)
    selects_beta = variant.is_variational and beta is None
    betas: Sequence[float] = [beta or inner_config.fine_tuning_beta]
    table = None
    if not variant.is_paired:
        trainer = create_trainer(training, size)
        model, history = trainer.train_ensemble(betas)
    else:
        recording = score_recording(latents, outer, config)
        if selects_beta and not check_sampling(recording, config.verdict):
            betas = config.betas  # otherwise the verdict is a refusal, whatever the model

        def train_ensemble(latents: PreprocessedLatents, size: int) -> ScoredEnsemble:
            return ScoredEnsemble(latents, create_trainer(latents, size), betas, recording, config)

        if selects_beta:
            result = select_beta_and_model(training, train_ensemble)
            table, training = result.table, result.latents
        else:
            result = train_ensemble(training, size // 2)
        trainer, model, history = result.trainer, result.copy_selected_model(), result.history

    if variant.is_variational:
        variances, velocity_variances = result.variances[result.table.selected_index]
    else:
        history = trainer.fine_tune(model, inner_config.fixed_size_schedule)
        variances, velocity_variances = to_numpy(trainer.measure_variances(model))[0]
    is_active, hamiltonian = to_numpy(model.is_enabled[0, 0]), None
    verdict = table and decide_verdict(table, config.verdict)
    if variant.has_hamiltonian and is_active.any() and (not verdict or verdict.is_second_order):
        hamiltonian, history = train_with_hamiltonian(model, trainer, inner_config.hamiltonian)

    x, is_valid, timeline = training.projection(outer.latents), latents.is_inlier, latents.timeline
    if not variant.is_paired:
        x, is_valid, timeline = stack_frame_pairs(x, timeline)
    positions, errors = encode_latents(model, torch.as_tensor(x, device=device))
    limit = compute_outlier_limit(
        errors, inner_config.min_outlier_fvu, inner_config.outlier_fvu_ratio
    )
    return InnerFit(
        projection=training.projection,
        weights=export_weights(model),
        positions=np.where(is_valid[:, None], positions, np.nan),
        outliers=is_valid & (errors > limit),
        outlier_limit=limit,
        is_angle=to_numpy(model.is_angle[0, 0]),
        variances=variances,
        velocity_variances=velocity_variances,
        is_active=is_active,
        beta=table.selected.beta if table else beta,
        score_table=table,
        sweep=result.summarize_sweep() if table else None,
        has_weak_mode=bool(verdict and Reason.WEAK_MODE in verdict.reasons),
        is_nonplanar=bool(verdict and verdict.is_nonplanar),
        hamiltonian=hamiltonian,
        reconstruction_fvu=float(errors[timeline.split == Split.TEST].mean()),
        history=history,
    )
