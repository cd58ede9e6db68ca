"""The unit, order and sign of the reported coordinates."""

import numpy as np
import pytest
from identification.synthetic_data import add_noise

from statevar.analysis.calibration import fit_coordinate_transform
from statevar.analysis.config import AnalysisConfig

CONFIG = AnalysisConfig()


@pytest.mark.parametrize("seed", range(4))
def test_fit_coordinate_transform_unmixes_parts_in_pixels(seed):
    rng, is_angle = np.random.default_rng(seed), np.zeros(3, bool)
    x = rng.normal(size=(2000, 3)) * [12, 5, 8] + 4 * rng.normal(size=(2000, 1))
    loadings = np.vstack(
        [np.eye(3), 0.8 * rng.dirichlet([1, 1, 1], 13)]
    )  # most keypoints are mixed
    keypoint_x = (x + np.array([-40, 0, 40])) @ loadings.T
    keypoints = add_noise(np.stack([keypoint_x, 0 * keypoint_x], axis=-1), 0.1)
    q = x @ rng.normal(size=(3, 3)) + 1
    transform = fit_coordinate_transform(q, is_angle, np.ones(3), keypoints, CONFIG)
    assert transform.length_unit == "pixel"
    np.testing.assert_allclose(transform.to_positions(q), x, atol=0.1)
    np.testing.assert_allclose(transform.scale_to_metres(0.01).to_positions(q), x / 100, atol=0.001)
    noise = add_noise(0 * keypoints, 1)
    assert fit_coordinate_transform(q, is_angle, None, noise, CONFIG).length_unit == "arbitrary"


@pytest.mark.parametrize("sign", [1, -1])
def test_fit_coordinate_transform_orients_angle_counterclockwise(sign):
    angle = np.random.default_rng(0).uniform(-3, 3, (500, 1))
    q, keypoints = sign * angle + 2, 20 * np.stack([np.sin(angle), -np.cos(angle)], axis=-1)
    transform = fit_coordinate_transform(q, np.array([True]), np.array([2.0]), keypoints, CONFIG)
    np.testing.assert_allclose(transform.to_positions(q), angle, atol=1e-9)
