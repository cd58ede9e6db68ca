"""Writes 1920 x 1080 pendulum videos of any duration, and decodes them as a timing baseline."""

from pathlib import Path

import av
import cv2
import numpy as np

_SIZE, _FPS = (1920, 1080), 30
_LOOP_SECONDS, _PERIODS_PER_LOOP = 10, 7
_BIT_RATE = 10_000_000  # bits per second, typical of a phone
_SUBPIXEL_BITS = 4  # of OpenCV's fixed-point drawing coordinates


def write_loop(path: Path, rng: np.random.Generator, *, length: int, noise_std: int) -> None:
    """Write a seamless loop of an undamped pendulum on a string of `length` pixels to `path`.

    `noise_std` is in gray levels. If it is 0, the encoder chooses the bit rate, which is then low.
    """
    texture = cv2.resize(rng.uniform(160, 210, (18, 32, 3)), _SIZE, interpolation=cv2.INTER_CUBIC)
    shape = (*texture.shape[:2], 1)
    backgrounds = [(texture + rng.normal(0, noise_std, shape)).astype(np.uint8) for _ in range(7)]
    options = {"preset": "superfast", "g": str(_FPS)} | ({"b": str(_BIT_RATE)} if noise_std else {})
    phases = np.linspace(0, 2 * np.pi * _PERIODS_PER_LOOP, _FPS * _LOOP_SECONDS, endpoint=False)
    pivot, radius = np.array([_SIZE[0] / 2, 100]), length * 2**_SUBPIXEL_BITS // 12
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", _FPS, options, width=_SIZE[0], height=_SIZE[1])
        for phase in phases:
            angle = 0.6 * np.sin(phase)
            ends = pivot, pivot + length * np.array([np.sin(angle), np.cos(angle)])
            top, bob = (np.rint(end * 2**_SUBPIXEL_BITS).astype(int).tolist() for end in ends)
            image = backgrounds[rng.integers(len(backgrounds))].copy()
            cv2.line(image, top, bob, (90, 90, 90), 4, cv2.LINE_AA, _SUBPIXEL_BITS)
            cv2.circle(image, bob, radius, (190, 60, 35), -1, cv2.LINE_AA, _SUBPIXEL_BITS)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        file.mux(stream.encode())


def repeat_loop(loop_path: Path, output_path: Path, seconds: int) -> None:
    """Repeat the video `loop_path` for `seconds` into `output_path`, without re-encoding."""
    with av.open(str(loop_path)) as source, av.open(str(output_path), "w") as file:
        stream = file.add_stream_from_template(source.streams.video[0])
        for start in range(0, seconds, _LOOP_SECONDS):
            source.seek(0)
            for packet in source.demux(video=0):
                if packet.size:
                    offset = round(start / packet.time_base)
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    packet.stream = stream
                    file.mux(packet)


def decode_video(path: Path) -> None:
    """Decode every frame of `path` with multithreading, and discard it."""
    with av.open(str(path)) as file:
        file.streams.video[0].codec_context.thread_type = "AUTO"
        for _ in file.decode(video=0):
            pass
