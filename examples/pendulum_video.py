"""Writes a video of a pendulum, with a textured background, sensor noise, flicker and H.264.

    python examples/pendulum_video.py pendulum.mp4

The bob is released once, at 0.6 rad, on a string of 0.4 m. It swings at about 0.78 Hz, and its
amplitude decays by 0.05 per second.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw
from scipy.integrate import solve_ivp

FPS, SECONDS, WIDTH, HEIGHT = 30, 16, 320, 240
LENGTH, DECAY, INITIAL_ANGLE = 0.4, 0.05, 0.6


def compute_angles(times: np.ndarray) -> np.ndarray:
    """Return the string's angle in radians at each of `times`, in seconds from the release."""

    def compute_derivative(_: float, state: np.ndarray) -> list[float]:
        return [state[1], -9.81 / LENGTH * np.sin(state[0]) - 2 * DECAY * state[1]]

    span, state = (0, times[-1]), [INITIAL_ANGLE, 0]
    return solve_ivp(compute_derivative, span, state, t_eval=times, rtol=1e-9, atol=1e-9).y[0]


def render_frames(angles: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a uint8 frame (HEIGHT, WIDTH, 3) for each of `angles`, in radians."""
    rng = np.random.default_rng(0)
    texture = rng.integers(170, 215, (12, 16, 3), dtype=np.uint8)
    background = Image.fromarray(texture).resize((3 * WIDTH, 3 * HEIGHT), Image.Resampling.BICUBIC)
    for angle in angles:
        image = background.copy()  # supersampled three times, for anti-aliasing
        pivot = 1.5 * WIDTH, 40
        bob = pivot[0] + 560 * np.sin(angle), pivot[1] + 560 * np.cos(angle)
        draw = ImageDraw.Draw(image)
        draw.line([pivot, bob], fill=(70, 70, 70), width=5)
        draw.circle(bob, 48, fill=(170, 40, 40))
        pixels = np.asarray(image.reduce(3)) * rng.normal(1, 0.01)
        yield (pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)


def write_video(path: Path) -> None:
    """Write `SECONDS` of the pendulum to the video file `path`."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", rate=FPS, width=WIDTH, height=HEIGHT)
        for pixels in render_frames(compute_angles(np.arange(FPS * SECONDS) / FPS)):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        file.mux(stream.encode())


if __name__ == "__main__":
    write_video(Path(sys.argv[1]))
