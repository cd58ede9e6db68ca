"""Migration of format-1 files."""

import json
from pathlib import Path

import numpy as np
import pytest

from statevar.storage.artifacts import load_trained_model
from statevar.storage.migrations import migrate_tree
from statevar.storage.run_directory import RunDirectory

RELEASED_RUN = RunDirectory(Path(__file__).parent.parent / "data/format-1/points")


def migrate_reasons(verdict, notes):
    tree = {"format_version": 1, "count": {"verdict": verdict, "notes": json.dumps(notes)}}
    migrate_tree(tree, load_tree=None)
    return json.loads(tree["count"]["reasons"])


@pytest.mark.parametrize(
    ("verdict", "notes", "expected"),
    [
        ("determined", ["Only one closed orbit was seen. The count is 2."], []),
        ("determined", ["One frame already predicts the next, so velocities are not state"], []),
        ("unchecked", [], ["no-model-selection"]),
        ("undetermined", ["Nothing moves in this footage."], ["no-motion"]),
        (
            "lower-bound",
            [
                "Only 1 of the 2 coordinates can be predicted on held-out frames.",
                "The count changes with beta.",
            ],
            ["unpredictable-coordinates", "beta-sensitivity"],
        ),
    ],
)
def test_migrate_tree_derives_reasons_from_notes(verdict, notes, expected):
    assert migrate_reasons(verdict, notes) == expected


def test_migrated_preprocessing_equals_what_inner_model_was_trained_on():
    model = load_trained_model(RELEASED_RUN, "hpi-vae")
    preprocessing, inner = model.outer.preprocessing, model.inner
    assert preprocessing.lag == inner.lag
    np.testing.assert_array_equal(preprocessing.is_inlier, ~inner.outer_outliers)
    np.testing.assert_array_equal(preprocessing.timeline.clip, inner.timeline.clip)
    np.testing.assert_allclose(preprocessing.projection.mean, inner.fit.projection.mean)
    assert inner.fit.outlier_limit >= 0.1
