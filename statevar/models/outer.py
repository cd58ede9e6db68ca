"""The outer autoencoder, which predicts two frames from the previous two through 64 latents.

Chen et al. encode the two frames jointly. Here each is encoded separately, to 32 latents, so that
positions and velocities are separable. A small transition network advances the 64 in time.

Frames are processed as cells: 4 x 4 pixel blocks folded into channels. A 1 x 1 convolution on
cells is a 4 x 4 convolution of stride 4 on pixels, and no layer runs at full resolution.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

CELL_SIZE = 4  # pixels
KEYPOINT_COUNT = 16
FRAME_LATENT_SIZE = 2 * KEYPOINT_COUNT
_HIDDEN_CHANNELS = 32
_IS_UNANCHORED = [0, 1, 0, 1, 1, 0, 1, 0] * 2  # per keypoint: a checkerboard on the anchor grid
_SPATIAL_PRIOR_SCALE = 4.0  # the initial logit penalty at half the frame's side from an anchor


def fold_into_cells(frames: Tensor) -> Tensor:
    """Fold uint8 `frames` (n, height, width, colors) to cells (n, 16 * colors, rows, columns).

    The result is uint8, in channels-last memory format.
    """
    n, height, width, color_count = frames.shape
    shape = n, height // CELL_SIZE, CELL_SIZE, width // CELL_SIZE, CELL_SIZE * color_count
    # A row of a cell is a whole number of 4-byte words, which are much faster to copy than bytes.
    words = frames.reshape(shape).view(torch.int32)
    return words.transpose(2, 3).flatten(3).view(torch.uint8).permute(0, 3, 1, 2)


class KeypointBottleneck(nn.Module):
    """A spatial softmax from each heat map to a keypoint (x, y). The longer side spans -1 to 1.

    Keypoints on a rigid part are nearly linear in the cosine and sine of its angle, so the latent
    manifold is far less curved than that of the paper's dense bottleneck.
    """

    x: Tensor  # (columns,) cell centers
    y: Tensor  # (rows,)
    blob_sigma: Tensor  # of a rendered keypoint; larger early in training, for long-range gradients

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.cell_width = 2 / max(rows, columns)
        self.register_buffer("blob_sigma", torch.tensor(self.cell_width), persistent=False)
        self.register_buffer("x", (torch.arange(columns) - (columns - 1) / 2) * self.cell_width)
        self.register_buffer("y", (torch.arange(rows) - (rows - 1) / 2) * self.cell_width)
        # Half of the keypoints have a Gaussian prior around an anchor, to distinguish parts that
        # look alike. The others can follow a part across the whole frame.
        grid = torch.linspace(-0.75, 0.75, round(KEYPOINT_COUNT**0.5))
        anchors = torch.cartesian_prod(grid * self.x[-1], grid * self.y[-1])
        coefficients = torch.cat([2 * anchors, -torch.ones(KEYPOINT_COUNT, 1)], dim=1)
        is_anchored = 1 - torch.tensor(_IS_UNANCHORED)[:, None]
        self.spatial_prior = nn.Parameter(is_anchored * coefficients)  # of x, y and x^2 + y^2

    def compute_cell_centers(self) -> Tensor:
        """Return (x, y) of each cell in row-major order, (cells, 2)."""
        return torch.cartesian_prod(self.y, self.x).flip(1)

    def encode_maps(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Reduce `maps` (n, 16, rows, columns) to latents (n, 32) and spatial variances (n, 16)."""
        centers = self.compute_cell_centers()
        monomials = torch.cat([centers, centers.square().sum(dim=1, keepdim=True)], dim=1)
        logits = maps.flatten(2) + _SPATIAL_PRIOR_SCALE * self.spatial_prior @ monomials.T
        moments = logits.softmax(dim=-1) @ monomials
        keypoints = moments[..., :2]
        return keypoints.flatten(1), moments[..., 2] - keypoints.square().sum(dim=-1)

    def decode_maps(self, latents: Tensor) -> Tensor:
        """Render `latents` (n, 32) as Gaussian blobs, (n, 16, rows, columns)."""
        x, y = latents.reshape(-1, 1, KEYPOINT_COUNT, 2).unbind(dim=-1)

        def compute_profile(offsets: Tensor) -> Tensor:
            # The clamp avoids denormal numbers in the tails, which are slow on a CPU.
            return (-0.5 * (offsets / self.blob_sigma) ** 2).clamp(min=-15).exp()

        vertical = compute_profile(self.y[:, None] - y)[:, :, None]
        return (vertical * compute_profile(self.x[:, None] - x)[:, None]).permute(0, 3, 1, 2)


class DenseBottleneck(nn.Module):
    """The paper's fully connected bottleneck, applied to one frame."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.shape, size = (rows, columns, KEYPOINT_COUNT), rows * columns * KEYPOINT_COUNT
        self.down = nn.Linear(size, FRAME_LATENT_SIZE)
        self.up = nn.Sequential(nn.Linear(FRAME_LATENT_SIZE, 128), nn.SiLU(), nn.Linear(128, size))

    def encode_maps(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Reduce `maps` (n, 16, rows, columns) to latents (n, 32) and zero variances (n, 16)."""
        latents = self.down(maps.permute(0, 2, 3, 1).flatten(1))
        return F.layer_norm(latents, (FRAME_LATENT_SIZE,)) / 3, maps.new_zeros(maps.shape[:2])

    def decode_maps(self, latents: Tensor) -> Tensor:
        """Expand `latents` (n, 32) to feature maps (n, 16, rows, columns)."""
        return self.up(latents).reshape(-1, *self.shape).permute(0, 3, 1, 2)


class OuterAutoencoder(nn.Module):
    """A convolutional encoder and decoder of single frames, and a latent transition network."""

    background: Tensor  # (1, channels, rows, columns) the median frame, as cells
    contrast: Tensor  # the root mean square deviation from the background, in gray levels
    guidance_mask: Tensor  # (16, 1, 1) selects the unanchored keypoints

    def __init__(self, background: Tensor, contrast: Tensor, *, has_keypoints: bool) -> None:
        super().__init__()
        _, channels, rows, columns = background.shape
        self.register_buffer("background", background)
        self.register_buffer("contrast", contrast)
        self.bottleneck = (KeypointBottleneck if has_keypoints else DenseBottleneck)(rows, columns)
        self.encoder = nn.Sequential(
            nn.Conv2d(channels, _HIDDEN_CHANNELS, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(_HIDDEN_CHANNELS, _HIDDEN_CHANNELS, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(_HIDDEN_CHANNELS, _HIDDEN_CHANNELS // 2, 3, padding=2, dilation=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(_HIDDEN_CHANNELS // 2, _HIDDEN_CHANNELS, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(_HIDDEN_CHANNELS, KEYPOINT_COUNT, 1),
        )
        self.decoder = nn.Sequential(
            nn.Conv2d(KEYPOINT_COUNT, _HIDDEN_CHANNELS, 3, padding=1),
            nn.LeakyReLU(0.1, inplace=True),  # plain ReLUs can all die on low-contrast motion
            nn.Conv2d(_HIDDEN_CHANNELS, _HIDDEN_CHANNELS, 3, padding=1),
            nn.LeakyReLU(0.1, inplace=True),
            nn.Conv2d(_HIDDEN_CHANNELS, channels, 1),
        )
        mask = torch.tensor(_IS_UNANCHORED)[:, None, None]
        self.register_buffer("guidance_mask", mask, persistent=False)
        self.guidance_weight: Tensor | None = None  # set only early in training; see `encode`
        self.transition = nn.Sequential(
            nn.Linear(2 * FRAME_LATENT_SIZE, 128),
            nn.SiLU(),
            nn.Linear(128, 128),
            nn.SiLU(),
            nn.Linear(128, 2 * FRAME_LATENT_SIZE),
        )
        for layer in [*self.encoder][:-1] + [*self.decoder][:-1]:
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.to(memory_format=torch.channels_last)

    def normalize_frames(self, frames: Tensor) -> Tensor:
        """Convert uint8 `frames` (n, height, width, colors) to background-subtracted cells."""
        return fold_into_cells(frames).float().sub_(self.background).div_(self.contrast)

    def encode(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Encode normalized `cells` to latents (n, 32) and heat-map variances (n, 16).

        Guidance adds each cell's log power to the unanchored heat maps, which attracts their
        keypoints to any foreground, however small. It quantizes keypoints to cells, so it is
        removed once the network can track.
        """
        maps = self.encoder(cells)
        if self.guidance_weight is not None:
            power = torch.linalg.vecdot(cells, cells, dim=1)[:, None]
            power = power / (power.mean(dim=(2, 3), keepdim=True) + 1e-6)
            maps = maps + self.guidance_weight * self.guidance_mask * (power + 0.1).log()
        return self.bottleneck.encode_maps(maps)

    def decode(self, latents: Tensor) -> Tensor:
        """Decode `latents` (n, 32) to normalized cells (n, channels, rows, columns)."""
        return self.decoder(self.bottleneck.decode_maps(latents))

    def decode_frames(self, latents: Tensor) -> Tensor:
        """Decode `latents` (n, 32) to float frames (n, height, width, colors), in gray levels."""
        cells = self.decode(latents) * self.contrast + self.background
        blocks = cells.unflatten(1, (CELL_SIZE, CELL_SIZE, -1)).permute(0, 4, 1, 5, 2, 3)
        return blocks.flatten(3, 4).flatten(1, 2)

    def predict_latents(self, pair: Tensor) -> Tensor:
        """Predict the next two frames' latents (n, 2, 32) from `pair`, of the same shape."""
        position, velocity = pair[:, 1], pair[:, 1] - pair[:, 0]
        extrapolated = torch.stack([position + velocity, position + 2 * velocity], dim=1)
        correction = self.transition(torch.cat([position, 4 * velocity], dim=1))
        return extrapolated + 0.1 * correction.view_as(extrapolated)

    def forward(self, frames: Tensor) -> Tensor:
        """Predict the two float frames that follow uint8 `frames` (n, 2, height, width, colors)."""
        pair = self.encode(self.normalize_frames(frames.flatten(0, 1)))[0].unflatten(0, (-1, 2))
        return self.decode_frames(self.predict_latents(pair).flatten(0, 1)).reshape(frames.shape)
