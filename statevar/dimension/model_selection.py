"""Training of an ensemble of inner autoencoders, and selection of a member by the verdict rule."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from statevar.dimension.config import DimensionConfig
from statevar.dimension.results import BetaSweep, RecordingScores, ScoreTable
from statevar.dimension.scoring import ModelScorer
from statevar.dimension.verdict import (
    check_sampling,
    decide_verdict,
    find_rival_model,
    select_model,
)
from statevar.keypoints.preprocessing import PreprocessedLatents
from statevar.models.ensemble import select_members
from statevar.models.inner import InnerAutoencoder
from statevar.numerics.devices import to_numpy
from statevar.reasons import Reason
from statevar.training.inner import InnerTrainer
from statevar.variants import LATENT_COUNT, WIDE_LATENT_COUNT

logger = logging.getLogger(__name__)


class ScoredEnsemble:
    """An ensemble that `trainer` trains on `latents` at each of `betas`, and its score table."""

    def __init__(
        self,
        latents: PreprocessedLatents,
        trainer: InnerTrainer,
        betas: Sequence[float],
        recording: RecordingScores,
        config: DimensionConfig,
    ) -> None:
        self.latents, self.trainer, self.betas, self.config = latents, trainer, betas, config
        self.ensemble, self.history = trainer.train_ensemble(betas)
        self.variances = to_numpy(trainer.measure_variances(self.ensemble))  # that decide the size
        if len(betas) > 1:
            self.history = trainer.fine_tune(self.ensemble, trainer.config.fine_tuning_schedule)
        indices = range(len(self.ensemble.beta))
        models = [self.create_scorer(i).score_model(betas[i % len(betas)]) for i in indices]
        table = ScoreTable(
            recording=recording, models=models, max_position_count=trainer.position_count
        )
        self._set_table(table)

    def _set_table(self, table: ScoreTable) -> None:
        self.table = replace(table, selected_index=select_model(table, self.config.verdict))

    def create_scorer(self, index: int) -> ModelScorer:
        """Return the scorer of a copy of the member at `index`."""
        model = select_members(self.ensemble, [index])
        return ModelScorer(model, to_numpy(model.is_enabled[0, 0]), self.latents, self.config)

    def copy_selected_model(self) -> InnerAutoencoder:
        """Return a copy of the selected member."""
        return select_members(self.ensemble, [self.table.selected_index])

    def summarize_sweep(self) -> BetaSweep:
        """Return the sizes of the members that were initialized as the selected one was."""
        models, count = self.table.models, len(self.betas)
        start = self.table.selected_index // count * count
        sizes = range(1, 1 + max(model.position_count for model in models))
        return BetaSweep(
            beta=np.array(self.betas),
            position_counts=np.array([m.position_count for m in models[start : start + count]]),
            motion_fvu=np.array(
                [
                    min((m.motion_fvu for m in models if m.position_count == size), default=np.nan)
                    for size in sizes
                ]
            ),
        )

    def check_selection(self) -> list[Reason]:
        """Measure the dynamics of the models that the rule reads. Return the verdict's reasons.

        A measurement may reject the selected model, and then the next is measured.
        """
        config = self.config.verdict
        while self.table.selected.position_count and not check_sampling(
            self.table.recording, config
        ):
            index: int | None = self.table.selected_index
            if self.table.selected.dynamics:
                index = find_rival_model(self.table, config)
            if index is None or self.table.models[index].dynamics:
                break
            dynamics = self.create_scorer(index).score_dynamics(self.trainer.x.device)
            self._set_table(self.table.add_dynamics(index, dynamics))
        logger.debug("%s; limits: %s", self.table, config)
        return decide_verdict(self.table, config).reasons


def select_beta_and_model(
    latents: PreprocessedLatents,
    train_ensemble: Callable[[PreprocessedLatents, int], ScoredEnsemble],
) -> ScoredEnsemble:
    """Return a checked ensemble. `train_ensemble` takes latents and a position count.

    The paper has ten latents. Here twenty are trained if all ten are selected. A result that fails
    a check is trained once more where that may help, and replaced only by one that passes them all.
    """
    for latent_count in LATENT_COUNT, WIDE_LATENT_COUNT:
        result = train_ensemble(latents, latent_count // 2)
        if Reason.ALL_LATENTS_ACTIVE not in (reasons := result.check_selection()):
            break
    size = result.table.selected.position_count
    if Reason.DEPENDENT_COORDINATES in reasons:  # other landmarks may give the missed angle
        expected_sizes = range(1, size)
    elif Reason.WEAK_MODE in reasons:
        residuals = result.create_scorer(result.table.selected_index).residuals
        latents = latents.apply_linear_map(residuals.compute_amplifier())
        expected_sizes = range(size + 1, size + 2)
    else:
        return result
    retry = train_ensemble(latents, latent_count // 2)
    is_resolved = (
        not retry.check_selection() and retry.table.selected.position_count in expected_sizes
    )
    return retry if is_resolved else result
