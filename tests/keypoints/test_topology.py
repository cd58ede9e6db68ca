"""Detection of circular coordinates, on synthetic keypoints."""

import numpy as np
import pytest
from helpers import build_timeline, mix_into_latents

from statevar.analysis.scoring import compute_correlation
from statevar.keypoints.topology import find_candidate_angles


@pytest.mark.parametrize(("amplitude", "expected_count"), [(2.8, 0), (4.0, 1)])
def test_find_candidate_angles_requires_full_turn(amplitude, expected_count):
    timeline = build_timeline(1, 2000)
    keypoints = np.exp(1j * amplitude * np.sin(3 * timeline.time))[:, None].view(float)
    steps = timeline.find_windows((0, 1))
    angles = find_candidate_angles(mix_into_latents(keypoints), steps, max_count=4)
    assert angles.shape[1] == expected_count


def test_find_candidate_angles_rejects_second_harmonic_of_symmetric_arm():
    timeline, rng = build_timeline(100, 100), np.random.default_rng(0)
    initial_angles, speeds = rng.uniform(-np.pi, np.pi, (2, 100, 2))[:, timeline.clip]
    true_angles = initial_angles + speeds * timeline.time[:, None]
    first, second = np.exp(1j * true_angles.T)
    keypoints = np.column_stack([first, 0.5 * second, 0.65 * second**2]).view(float)
    angles = find_candidate_angles(keypoints, timeline.find_windows((0, 1)), max_count=2)
    for angle, expected in zip(angles.T, true_angles.T, strict=True):
        # The second harmonic would give a correlation of 0.
        assert compute_correlation(angle, expected, a_is_angle=True, b_is_angle=True) > 0.6
