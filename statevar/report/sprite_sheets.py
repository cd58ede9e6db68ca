"""Packs image sequences into JPEG sprite sheets, in which any browser can seek instantly."""

import io
import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

# These two limits keep a sheet of pure noise to about 2 MB.
_MAX_TILE_SIDE, MAX_SHEET_PIXELS = 96, 1_600_000


@dataclass(frozen=True, kw_only=True)
class SpriteSheet:
    """One JPEG that holds images as tiles, in row-major order."""

    jpeg: bytes
    layout: dict[str, int]  # tile `width` and `height` in pixels, and `columnCount`, for page.js


def compute_tile_size(image: np.ndarray) -> tuple[int, int]:
    """Return the (width, height) to which `image` (height, width, 3) is downscaled in a sheet."""
    height, width, _ = image.shape
    scale = min(1, _MAX_TILE_SIDE / max(width, height))
    return math.ceil(scale * width), math.ceil(scale * height)


def build_sprite_sheet(images: list[np.ndarray]) -> SpriteSheet:
    """Pack uint8 `images`, each (height, width, 3), into a nearly square grid."""
    width, height = compute_tile_size(images[0])
    column_count = math.ceil(len(images) ** 0.5)
    sheet = Image.new("RGB", (column_count * width, math.ceil(len(images) / column_count) * height))
    for index, image in enumerate(images):
        row, column = divmod(index, column_count)
        sheet.paste(Image.fromarray(image).resize((width, height)), (column * width, row * height))
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=90)
    layout = {"width": width, "height": height, "columnCount": column_count}
    return SpriteSheet(jpeg=buffer.getvalue(), layout=layout)
