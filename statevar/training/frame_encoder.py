"""Batched encoding of frames with an outer autoencoder, and their reconstruction errors."""

from collections.abc import Callable

import torch
from torch import Tensor

from statevar.models.losses import compute_pixel_error
from statevar.models.outer import CELL_SIZE, OuterAutoencoder
from statevar.numerics.devices import compute_batch_size
from statevar.progress import track_items
from statevar.training.distributed import gather_shards, get_shard, round_up_to_world_size
from statevar.training.frame_cache import FrameCache

_BYTES_PER_CELL = 4096  # an upper bound on the activations of all layers


class FrameEncoder:
    """An outer `model` applied to the frames in `cache`, on its device.

    FVUs are relative to `pixel_std`, the standard deviation over frames in gray levels.
    """

    def __init__(self, model: OuterAutoencoder, cache: FrameCache, pixel_std: float = 1.0) -> None:
        self.model, self.cache, self.device = model.to(cache.device), cache, cache.device
        self.variance = (pixel_std / model.contrast) ** 2
        background = model.background
        self.cell_count = background[0, 0].numel()
        self.batch_size = compute_batch_size(_BYTES_PER_CELL * self.cell_count, self.device)
        # Exposure and white balance change the gain and the offset of each color.
        color_count = background.shape[1] // CELL_SIZE**2
        self.color_masks = torch.eye(color_count, device=self.device).repeat(1, CELL_SIZE**2)
        offsets = self.color_masks[:, :, None, None].expand(-1, *background.shape[1:])
        changes = torch.cat([offsets, offsets * background]).permute(0, 2, 3, 1).flatten(1)
        basis, singular_values, _ = torch.linalg.svd(changes.T.double(), full_matrices=False)
        self.lighting_basis = basis[:, singular_values > 1e-6 * singular_values[0]].float()

    def load_cells(self, indices: Tensor) -> Tensor:
        """Return the frames at `indices` (n,) as normalized cells."""
        return self.model.normalize_frames(self.cache[indices])

    def compute_fvu(self, predicted: Tensor, target: Tensor) -> Tensor:
        """Return the FVU (n,) of the `predicted` cells against the `target` cells."""
        return compute_pixel_error(predicted, target, self.lighting_basis) / self.variance

    @torch.no_grad()
    def map_batches(
        self, function: Callable[[Tensor], Tensor], rows: Tensor, description: str | None = None
    ) -> Tensor:
        """Apply `function` to `rows` in batches, sharded over the processes, and concatenate.

        `rows` must not be empty. With a `description`, progress is shown.
        """
        shard = get_shard(rows[torch.arange(round_up_to_world_size(len(rows))) % len(rows)])
        batches = shard.split(self.batch_size)
        for i, batch in enumerate(track_items(batches, description) if description else batches):
            result = function(batch)
            if i == 0:  # one allocation: a list of small results would fragment the heap
                results = result.new_empty(len(shard), *result.shape[1:])
            results[i * self.batch_size :][: len(batch)] = result
        return gather_shards(results)[: len(rows)]

    def encode_frames(self) -> tuple[Tensor, Tensor]:
        """Return the latents (frames, 32) and the reconstruction FVU (frames,) of every frame."""

        def encode_batch(indices: Tensor) -> Tensor:
            cells = self.load_cells(indices)
            latents = self.model.encode(cells)[0]
            fvu = self.compute_fvu(self.model.decode(latents), cells)
            return torch.column_stack([latents, fvu])

        indices = torch.arange(len(self.cache.frames), device=self.device)
        results = self.map_batches(encode_batch, indices, "Encoding frames")
        return results[:, :-1].contiguous(), results[:, -1].contiguous()
