"""Prediction errors from the position, the state and the history."""

import numpy as np
import torch

from statevar.dimension.prediction import evaluate_prediction
from statevar.numerics.timeline import Timeline, assign_splits


def test_evaluate_prediction_gains_nothing_from_history_at_mixed_frame_rates():
    clip, frame_index = np.divmod(np.arange(900), 300)
    time = frame_index / np.array([24, 30, 60])[clip]
    timeline = Timeline(time=time, clip=clip, split=assign_splits(clip, 0))
    q = (1.5 - 0.2 * clip) * np.exp(-0.06 * time) * np.cos(4.5 * time)
    torch.manual_seed(0)
    scores = evaluate_prediction(q[:, None], np.array([False]), timeline, 8, torch.device("cpu"))
    assert scores.from_position > 0.3
    assert scores.from_state < min(0.005, 2 * scores.from_history)
