"""The dimension and verdict of a stored inner model."""

from dataclasses import replace

import torch

from statevar.dimension.appearance import measure_appearance_change
from statevar.dimension.config import DimensionConfig
from statevar.dimension.results import DimensionResult, InnerFit, ScoreTable, Verdict
from statevar.dimension.scoring import ModelScorer, score_recording
from statevar.dimension.verdict import decide_verdict
from statevar.inputs.frames import Frames
from statevar.keypoints.preprocessing import PreprocessedLatents
from statevar.models.inference import load_inner_model
from statevar.models.results import OuterFit
from statevar.numerics.circular import embed_angles
from statevar.reasons import Reason
from statevar.variants import Variant


def assess_dimension(
    fit: InnerFit,
    variant: Variant,
    outer: OuterFit,
    latents: PreprocessedLatents,
    frames: Frames | None,
    device: torch.device,
    config: DimensionConfig = DimensionConfig(),
) -> tuple[DimensionResult, ScoreTable | None]:
    """Return the dimension and verdict of `fit`, and the complete table that they follow from.

    `frames` is None for a dense bottleneck. A fit without a score table is `unchecked`.
    """
    if not (table := fit.score_table):
        result = DimensionResult(
            dimension=fit.count_active_latents(variant),
            verdict=Verdict.UNCHECKED,
            is_second_order=variant.is_paired,
            reasons=[Reason.NO_MODEL_SELECTION],
            notes=[],
        )
        return result, None
    if table.selected.beta is None:  # format 1 stored only each size's motion FVU
        latents = replace(latents, values=fit.projection(outer.latents))
        table = replace(table, recording=score_recording(latents, outer, config))
        if fit.is_active.any():
            model, training = load_inner_model(fit.weights), latents.remove_test_frames()
            dynamics = ModelScorer(model, fit.is_active, training, config).score_dynamics(device)
            table = table.add_dynamics(table.selected_index, dynamics)
    if frames is not None and table.selected.dynamics:
        poses = embed_angles(*fit.get_coordinates())
        change = measure_appearance_change(frames, outer, poses, latents, config.appearance)
        table = replace(table, recording=replace(table.recording, appearance_change=change))
    return decide_verdict(table, config.verdict), table
