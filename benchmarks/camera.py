"""A simulated phone camera: a textured background, flicker, sensor noise and H.264 compression."""

import math
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from statevar.simulation.base import OdeSystem
from statevar.simulation.rendering import Rod, render_rods

FRAME_SIZE = 128  # pixels
_GAIN_STD = 0.015  # of the flicker
_NOISE_STD = 3.0  # in gray levels
_SHADOW_COLOR = (150, 148, 150)
_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "23", "threads": "1"}
_NO_DISTORTIONS = {
    "shake": 0.0,  # the camera's random displacement, as a fraction of the frame
    "drift": 0.0,  # the camera's total linear displacement, as a fraction of the frame
    "shadow": 0.0,  # the offset of the rods' shadows, as a fraction of half the frame
    "shading": 0.0,  # the relative darkening by a band of shade that crosses the frame
    "extra_noise": 0.0,  # added to the sensor noise, in gray levels
    "view_angle": 0.0,  # between the optical axis and the normal of the motion's plane, in degrees
}


@dataclass(frozen=True, kw_only=True)
class Scene:
    """Rods to record, in the square within `half_extent` metres of the origin.

    Rod positions are (clip_count, frame_count). An optional third axis holds the subframes that
    are averaged into one exposure.
    """

    rods: list[Rod]
    half_extent: float
    fps: float
    distortions: dict[str, float] = field(default_factory=dict)  # see _NO_DISTORTIONS
    system: OdeSystem | None = None  # the ground truth, for scoring
    trajectories: np.ndarray | None = None  # (variable_count, clip_count, frame_count)


def _generate_background(size: int, rng: np.random.Generator) -> np.ndarray:
    def generate_texture(grid_size: int, channel_count: int, contrast: float) -> np.ndarray:
        values = contrast * rng.uniform(-1, 1, (grid_size, grid_size, channel_count))
        return np.atleast_3d(cv2.resize(values, (size, size), interpolation=cv2.INTER_CUBIC))

    return 185 + generate_texture(6, 3, 20) + generate_texture(24, 1, 16)


def _generate_shake(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Sample handheld motion along axis 1: low-pass plus white noise, with unit variance."""
    low_pass = gaussian_filter1d(rng.normal(size=shape), 4, axis=1, mode="wrap")
    return 0.9 * low_pass / low_pass.std() + 0.44 * rng.normal(size=shape)


def _apply_perspective(image: np.ndarray, view_angle: float) -> np.ndarray:
    """Project `image` onto a pinhole camera two frame widths away, at `view_angle` degrees."""
    size = len(image)
    angle, center = np.radians(view_angle), (size - 1) / 2
    centering = np.array([[1, 0, -center], [0, 1, -center], [0, 0, 1]])
    projection = np.array([[np.cos(angle), 0, 0], [0, 1, 0], [np.sin(angle) / (2 * size), 0, 1]])
    homography = np.linalg.inv(centering) @ projection @ centering
    return cv2.warpPerspective(image, homography, (size, size), borderMode=cv2.BORDER_REPLICATE)


def _apply_camera_pose(image: np.ndarray, x: float, y: float, roll: float) -> np.ndarray:
    """Translate `image` by (x, y) frame widths, and rotate it by `roll` / 2 radians."""
    size = len(image)
    transform = cv2.getRotationMatrix2D((size / 2, size / 2), np.degrees(roll) / 2, 1)
    transform[:, 2] += x * size, y * size
    return cv2.warpAffine(image, transform, (size, size), borderMode=cv2.BORDER_REFLECT)


def record_scene(scene: Scene, directory: Path, rng: np.random.Generator) -> None:
    """Write each clip of `scene` to `directory`, as 0.mp4, 1.mp4 and so on."""
    distortions, rods, size = _NO_DISTORTIONS | scene.distortions, scene.rods, FRAME_SIZE
    if offset := distortions["shadow"] * scene.half_extent * (1 - 0.6j):
        rods = [Rod(r.start + offset, r.end + offset, r.width, _SHADOW_COLOR) for r in rods] + rods
    clip_count, frame_count, *subframe_shape = np.broadcast_shapes(*(np.shape(r.end) for r in rods))
    batches = render_rods(rods, scene.half_extent, size, _generate_background(size, rng))
    subframes = chain.from_iterable(batches)
    progress = np.linspace(-0.5, 0.5, clip_count * frame_count).reshape(clip_count, frame_count)
    poses = distortions["shake"] * _generate_shake((clip_count, frame_count, 3), rng)
    poses[..., 1] += distortions["drift"] * progress
    columns = np.linspace(-1, 1, size, dtype=np.float32)[:, None]
    noise_std = _NOISE_STD + distortions["extra_noise"]

    def capture_frame(pose: np.ndarray, progress: float) -> np.ndarray:
        exposure = list(islice(subframes, math.prod(subframe_shape)))
        image = np.mean(exposure, axis=0, dtype=np.float32)
        if distortions["view_angle"]:
            image = _apply_perspective(image, distortions["view_angle"])
        if pose[:2].any():
            image = _apply_camera_pose(image, *pose)
        image *= 1 - distortions["shading"] * np.exp(-4 * (columns - 3 * progress) ** 2)
        image *= rng.normal(1, _GAIN_STD)
        image += noise_std * rng.standard_normal(image.shape, np.float32)
        return image.clip(0, 255).astype(np.uint8)

    directory.mkdir(parents=True, exist_ok=True)
    for clip in range(clip_count):
        with av.open(str(directory / f"{clip}.mp4"), "w") as file:
            fps = round(scene.fps)
            stream = file.add_stream(
                "libx264", fps, dict(_ENCODER_OPTIONS), width=size, height=size
            )
            for image in map(capture_frame, poses[clip], progress[clip].tolist(), strict=True):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            file.mux(stream.encode())
    batches.close()  # ends the progress bar
