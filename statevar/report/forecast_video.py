"""Composes the frames of a forecast's video."""

from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from statevar.inputs.frames import Frames

_PANEL_SIZE, _LABEL_HEIGHT, _GAP = 256, 20, 4  # pixels


def render_side_by_side(
    frames: Frames, indices: np.ndarray, predictions: Iterator[np.ndarray]
) -> Iterator[np.ndarray]:
    """Yield each predicted image beside its input frame, labelled, as uint8 (height, width, 3).

    `indices` has the index into `frames` for each prediction, or -1 past the end of the clip.
    """
    zoom = max(1, _PANEL_SIZE // max(frames.shape[1:3]))
    size = width, height = zoom * frames.shape[2], zoom * frames.shape[1]
    for index, prediction in zip(indices, predictions, strict=True):
        canvas = Image.new("RGB", (2 * width + _GAP, height + _LABEL_HEIGHT), "black")
        if index >= 0:
            canvas.paste(Image.fromarray(frames[index]).resize(size), (0, _LABEL_HEIGHT))
        canvas.paste(Image.fromarray(prediction).resize(size), (width + _GAP, _LABEL_HEIGHT))
        draw = ImageDraw.Draw(canvas)
        draw.text((_GAP, _GAP), "Footage" if index >= 0 else "Footage (ended)")
        draw.text((width + 2 * _GAP, _GAP), "Forecast")
        yield np.asarray(canvas)
