"""Tests of sprite sheet packing."""

import numpy as np

from statevar.report.sprite_sheets import MAX_SHEET_PIXELS, build_sprite_sheet


def test_build_sprite_sheet_keeps_largest_noise_sheet_under_2_mb():
    noise = np.random.default_rng(0).integers(0, 256, (400, 64, 64, 3), dtype=np.uint8)
    assert noise[..., 0].size > MAX_SHEET_PIXELS
    assert len(build_sprite_sheet(list(noise)).jpeg) < 2e6
