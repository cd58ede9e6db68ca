"""Conversion of HLG and PQ images to standard dynamic range, after ITU-R BT.2100 and BT.2408.

HDR reference white maps to SDR white, so a scene looks as it does in an SDR recording. The curve
is fixed: one that adapted to each frame would make the background flicker.
"""

from functools import cache

import cv2
import numpy as np

HLG, PQ = 18, 16  # transfer characteristics, as numbered by ITU-T H.273
_BT2020, _DISPLAY_P3 = 9, 12  # color primaries, likewise
_MATRICES_TO_BT709 = {
    _BT2020: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    _DISPLAY_P3: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
# HLG encodes scene light, as an SDR camera does with about a square root. PQ encodes display light.
_SDR_GAMMAS = {HLG: 2.0, PQ: 2.4}
_HLG_WHITE_SIGNAL, _PQ_WHITE_NITS = 0.75, 203
_LIGHT_STEP = 2**-13  # of reference white; light above 8 times that white is clipped
_KNEE = 0.9  # the SDR signal above which highlights are compressed instead of clipped


def _invert_hlg(signal: np.ndarray | float) -> np.ndarray:
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, upper)


@cache
def _build_light_table(transfer: int) -> np.ndarray:
    """Return the linear light (65536,) of each 16-bit signal, relative to reference white."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == HLG:
        return (_invert_hlg(signal) / _invert_hlg(_HLG_WHITE_SIGNAL)).astype(np.float32)
    power = signal ** (1 / 78.84375)
    light = ((power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
    return (light * 10_000 / _PQ_WHITE_NITS).astype(np.float32)


@cache
def _build_signal_table(transfer: int) -> np.ndarray:
    """Return the uint8 SDR signal (65536,) of each multiple of `_LIGHT_STEP`."""
    light = np.arange(2**16) * _LIGHT_STEP
    signal = light ** (1 / _SDR_GAMMAS[transfer])
    excess = (signal - _KNEE).clip(min=0)
    return np.rint(255 * (signal - excess**2 / (excess + 1 - _KNEE))).astype(np.uint8)


def tone_map_image(values: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """Convert uint16 RGB `values` (height, width, 3) to uint8 BT.709.

    `transfer` is HLG or PQ, and `primaries` is an H.273 code.
    """
    light = _build_light_table(transfer).take(values)
    if matrix := _MATRICES_TO_BT709.get(primaries):
        light = cv2.transform(light, np.array(matrix))
    return _build_signal_table(transfer).take((light / _LIGHT_STEP).astype(np.int32), mode="clip")
