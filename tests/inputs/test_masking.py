"""Masking of regions with --ignore."""

import cv2
from helpers import DOT_X, assert_dot_positions, render_dot_frames, run_cli_json, write_video


def test_ignore_masks_counter_in_crop_estimate_and_frames(tmp_path):
    frames = render_dot_frames(DOT_X + 60, 60, size=(200, 120))
    for index, frame in enumerate(frames):
        for corner in (4, 18), (84, 52):  # far from the motion, and within its crop
            cv2.putText(frame, str(index), corner, cv2.FONT_HERSHEY_PLAIN, 0.8, (255,) * 3)
    write_video(tmp_path / "a.mp4", frames)
    assert run_cli_json(tmp_path, "prepare", "a.mp4")["crop"][0] < 5
    ignore_flags = ["--ignore", "0,0,40,24", "--ignore", "80,38,30,17"]
    left, top, width, _ = run_cli_json(tmp_path, "prepare", "a.mp4", *ignore_flags)["crop"]
    assert left > 55
    assert_dot_positions(
        tmp_path, (DOT_X + 60 - left) * 64 / width, (60 - top) * 64 / width, atol=0.6
    )
