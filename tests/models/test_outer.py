"""The shapes and pixel layout of the outer autoencoder."""

import pytest
import torch

from statevar.models.outer import OuterAutoencoder, fold_into_cells


@pytest.mark.parametrize("has_keypoints", [True, False])
def test_outer_autoencoder_maps_two_frames_to_two_through_64_latents(has_keypoints):
    frames = torch.randint(256, (5, 2, 16, 24, 3), dtype=torch.uint8)
    background = fold_into_cells(frames[0, :1]).float()
    model = OuterAutoencoder(background, torch.tensor(50.0), has_keypoints=has_keypoints)
    assert model.encode(model.normalize_frames(frames[0]))[0].numel() == 64
    for parameter in model.decoder[-1].parameters():
        parameter.data.zero_()
    torch.testing.assert_close(model(frames), frames[0, 0].float().expand(5, 2, -1, -1, -1))
