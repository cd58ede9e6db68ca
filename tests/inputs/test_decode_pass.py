"""The provisional crop and the buffer of the first decoding pass."""

import resource

import numpy as np
import pytest
from helpers import DOT_FRAMES, render_dot_frames, run_cli, write_video

from statevar.inputs.discovery import find_sources
from statevar.inputs.frames import store_in_memory
from statevar.inputs.loading import load_frames


@pytest.mark.parametrize(("amplitude_ratio", "pass_count"), [(1.0, 1), (2.5, 2), (0.0, 1)])
def test_decode_pass_repeats_only_if_motion_leaves_provisional_box(
    tmp_path, monkeypatch, amplitude_ratio, pass_count
):
    x = 15 * np.sin(np.arange(40) / 3)
    np.save(
        tmp_path / "a.npy", render_dot_frames(48 + np.append(x, amplitude_ratio * x), size=(96, 48))
    )
    sources, store_calls = find_sources([tmp_path / "a.npy"], output_directory=tmp_path), []
    expected = load_frames(sources, frame_size=32)
    monkeypatch.setattr("statevar.inputs.decode_pass._BUFFER_BYTES", 40 * 96 * 48 * 3)
    actual = load_frames(
        sources, lambda b: store_calls.append(b) or store_in_memory(b), frame_size=32
    )
    assert (actual.crop.box, len(store_calls)) == (expected.crop.box, pass_count)
    np.testing.assert_array_equal(actual.frames, expected.frames)


def test_prepare_allocates_buffer_only_for_decoded_frames(tmp_path):
    write_video(tmp_path / "a.mp4", DOT_FRAMES)
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")
    run_cli(tmp_path, "prepare", "a.mp4", limits={resource.RLIMIT_DATA: 2**29}, **threads)
