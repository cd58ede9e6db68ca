"""The speed baseline: the outer autoencoder of Chen et al. (arXiv:2112.10755) and its training.

Their code reads one image file per frame. Here the frames are in memory, which is faster.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FRAME_SIZE, BATCH_SIZE, LEARNING_RATE = 128, 32, 1e-3
_ENCODER_CHANNELS = 3, 32, 32, 64, 64, 64, 64, 64, 64
_DECODER_CHANNELS = 64, 64, 64, 64, 64, 64, 32, 16
_STRIDE_2: dict[str, Any] = {"kernel_size": 4, "stride": 2, "padding": 1}
# Converts between feature maps of 1 x 2 and 1 x 1.
_STRIDE_1X2: dict[str, Any] = {"kernel_size": (3, 4), "stride": (1, 2), "padding": 1}


def _build_block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU())


class Network(nn.Module):
    """A convolutional autoencoder with a latent vector of 64 values."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential()
        layers = zip(pairwise(_ENCODER_CHANNELS), [_STRIDE_2] * 7 + [_STRIDE_1X2], strict=True)
        for (in_channels, channels), options in layers:
            self.encoder += _build_block(nn.Conv2d(in_channels, channels, **options))
            self.encoder += _build_block(nn.Conv2d(channels, channels, 3, padding=1))
        # Each decoder level upsamples the features, and a 3-channel prediction made from them.
        self.feature_branches, self.image_branches = nn.ModuleList(), nn.ModuleList()
        in_channels, *out_channels = _DECODER_CHANNELS
        for channels, options in zip(out_channels, [_STRIDE_1X2] + [_STRIDE_2] * 6, strict=True):
            self.feature_branches.append(
                _build_block(nn.ConvTranspose2d(in_channels, channels, **options))
            )
            projection = nn.Conv2d(in_channels, 3, 3, padding=1)
            upsampling = nn.ConvTranspose2d(3, 3, **options, bias=False)
            self.image_branches.append(nn.Sequential(projection, upsampling, nn.Sigmoid()))
            in_channels = channels + 3
        self.output_layer = nn.ConvTranspose2d(in_channels, 3, **_STRIDE_2)

    def forward(self, pairs: Tensor) -> Tensor:
        """Map `pairs` of frames, (n, 3, 128, 256) in [0, 1], to the next two frames."""
        features = self.encoder(pairs)
        for branches in zip(self.feature_branches, self.image_branches, strict=True):
            features = torch.cat([branch(features) for branch in branches], dim=1)
        return self.output_layer(features).sigmoid()


def _concatenate_frames(pairs: Tensor) -> Tensor:
    """Convert uint8 (n, 2, 128, 128, 3) to (n, 3, 128, 256) in [0, 1]."""
    return pairs.permute(0, 4, 2, 1, 3).flatten(3).contiguous() / 255


class Trainer:
    """A `Network` on `device`, and its Adam optimizer."""

    def __init__(self, device: torch.device) -> None:
        self.network = Network().to(device)
        self.optimizer = torch.optim.Adam(self.network.parameters(), LEARNING_RATE)

    def train_batch(self, windows: Tensor) -> None:
        """Take one optimizer step on `windows`, uint8 (n, 4, 128, 128, 3)."""
        inputs, targets = map(_concatenate_frames, windows.chunk(2, dim=1))
        self.network.train()
        self.optimizer.zero_grad()
        F.mse_loss(self.network(inputs), targets).backward()
        self.optimizer.step()

    @torch.no_grad()
    def predict_frames(self, pairs: Tensor) -> Tensor:
        """Predict the two frames after `pairs`, uint8 (n, 2, 128, 128, 3), as floats up to 255."""
        predicted = self.network.eval()(_concatenate_frames(pairs))
        return 255 * predicted.unflatten(3, (2, -1)).permute(0, 3, 2, 4, 1)
