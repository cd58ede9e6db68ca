"""The reimplementation of Chen et al.'s outer network."""

import chen
import pytest
import torch
from throughput import count_flops


def test_network_has_original_parameter_and_flop_counts():
    trainer = chen.Trainer(torch.device("cpu"))
    assert sum(tensor.numel() for tensor in trainer.network.parameters()) == 985_866
    windows = torch.zeros(2, 4, 128, 128, 3, dtype=torch.uint8)
    assert count_flops(lambda: trainer.train_batch(windows)) / 2 == pytest.approx(1.49e9, rel=0.005)


def test_predict_frames_inverts_input_layout():
    trainer, pairs = chen.Trainer(torch.device("cpu")), torch.randint(256, (1, 2, 128, 128, 3))
    trainer.network = torch.nn.Identity()
    torch.testing.assert_close(trainer.predict_frames(pairs.byte()), pairs.float())
