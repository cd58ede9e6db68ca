"""Conversion between records and trees of stored values."""

import json
from dataclasses import dataclass

import numpy as np
import pytest

from statevar.dimension.results import PredictionScores
from statevar.storage.artifacts import ReportArtifact
from statevar.storage.schema import decode_record, encode_record


def build_report(estimate):
    return ReportArtifact(
        settings={"names": ["θ", "\udce9"]},
        seed=0,
        dependencies={},
        models=["pi-vae"],
        verdicts=[],
        table={"beta": np.ones(1)},
        estimate=estimate,
        true_dimension=None,
    )


@pytest.mark.parametrize("estimate", [None, 0.0, 2.5])
def test_decode_record_inverts_encode_record(estimate):
    report = build_report(estimate)
    assert decode_record(encode_record(report), ReportArtifact) == report


def test_encode_record_uses_stored_names_and_lists_absent_fields():
    tree = encode_record(build_report(2.5))
    assert "made_from" in tree
    assert "dependencies" not in tree
    assert json.loads(tree["absent"]) == ["true_dimension"]


@pytest.mark.parametrize("stored_name", ["estimate", "table"])
def test_decode_record_rejects_lost_field(stored_name):
    tree = encode_record(build_report(2.5))
    del tree[stored_name]
    with pytest.raises(ValueError, match=f"/{stored_name} is missing"):
        decode_record(tree, ReportArtifact)


def test_decode_record_rejects_required_field_listed_as_absent():
    with pytest.raises(ValueError, match="/lag is missing"):
        decode_record({"absent": '["lag"]'}, PredictionScores)


def test_decode_record_rejects_field_renamed_without_schema():
    @dataclass
    class DimensionEstimate:
        value: float
        deviation: float | None

    with pytest.raises(AssertionError, match="deviation"):
        decode_record({"value": 1.0, "spread": 0.1}, DimensionEstimate)
