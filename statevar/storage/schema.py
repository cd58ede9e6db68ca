"""The stored name of every field, and conversion between records and trees of stored values.

Python names can change freely, as long as this table follows. A change to a stored name, to the
set of fields, or to a field's type changes the format: raise `FORMAT_VERSION` and add a migration.

An array is a dataset. A record, or a dictionary of arrays, is a group. So is a list of records,
whose members are named by index. A scalar is an attribute, and so is any other list or dictionary,
as JSON. A field that is None is listed in its group's `absent` attribute, so that it can be told
from one that was lost.
"""

import json
import types
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import EnumType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from statevar.inputs.frames import Frames

FORMAT_VERSION = 2

Tree = dict[str, Any]  # stored name to attribute value, array (possibly unread) or subtree

# Record class to its own fields, each as `name` or `python_name:stored_name`.
SCHEMA = {
    "Artifact": "settings seed dependencies:made_from config id created versions",
    "CheckpointArtifact": "trainer entries",
    # data.h5
    "DatasetMetadata": "time clip split source_index:source frame_index:number fingerprint truth "
    "duplicate_counts:repeats source_names:sources time_unit is_stabilized:steadied crop:view "
    "notes",
    "DatasetArtifact": "frames",
    "CropParameters": "source_size:size box ignored_boxes:ignored frame_size:side "
    "intensity_range:levels reference_frame:scenery",
    "SimulationTruth": "system variables angles overlays",
    # outer.h5
    "OuterArtifact": "fit preprocessing process_count:processes resumed",
    "Preprocessing": "is_inlier outlier_limit timeline projection lag drift_fraction "
    "has_slow_oscillation dropped_frames has_recurring_outliers",
    "DroppedFrames": "count span period is_rate_conversion",
    "OuterFit": "weights latents importance frame_fvu:frame_error pixel_std:variation "
    "reconstruction_fvu prediction_fvu history",
    "TrainingHistory": "step training validation",
    "Timeline": "time clip split",
    # dimension.h5
    "DimensionArtifact": "pairs single_frames",
    "DimensionEstimates": "levina_bickel two_nn moments point_count:points",
    "DimensionEstimate": "value spread",
    # inner-V.h5
    "InnerArtifact": "variant fit timeline outer_outliers:left_out lag resumed",
    "InnerFit": "projection weights positions outliers:misfit is_angle variances:variance beta "
    "velocity_variances is_active:active score_table:evidence sweep hamiltonian history "
    "reconstruction_fvu outlier_limit has_weak_mode:faint is_nonplanar:mixing",
    "Projection": "mean:centre matrix",
    "LearnedHamiltonian": "degree frequency_scale coefficients",
    "BetaSweep": "beta position_counts:positions motion_fvu",
    "ScoreTable": "recording models max_position_count selected_index",
    "RecordingScores": "autoregression_fvu roughness autocorrelation period_count pixel_fvu "
    "nonplanar_fraction pixel_std has_slow_oscillation has_recurring_outliers appearance_change",
    "ModelScores": "beta position_count angle_count has_full_turns motion_fvu dynamics",
    "DynamicsScores": "predictions pose_dimension orbit_distance residual_periodicity fills_torus",
    "PredictionScores": "lag from_position from_state from_history noise_floor:jitter "
    "position_spectrum history_spectrum noise_spectrum sample_count",
    # analysis-V.h5
    "AnalysisArtifact": "model result:count coordinate_kinds:kinds variables time time_unit "
    "physics equations notes latent_names:latents latent_variances:variance velocity_interval beta "
    "score_table:evidence sweep reconstruction_fvu estimate scores backtest "
    "pose_decoder_weights:pose_decoder",
    "DimensionResult": "dimension verdict is_second_order:second_order reasons notes "
    "is_closed_orbit is_nonplanar",
    "Physics": "states transform:chart dynamics modes lyapunov:chaos notes",
    "CoordinateTransform": "origin matrix is_angle length_unit",
    "Dynamics": "poses is_angle order degree frequency_scale:pace coefficients block_count:blocks "
    "bootstrap_coefficients:resampled is_frictionless:frictionless residual_scale:noise "
    "has_single_amplitude:one_amplitude encoder_weights:encoder network_weights",
    "Modes": "frequencies frequency_intervals decay_rates decay_intervals equilibria "
    "is_stable:stable notes",
    "LyapunovEstimate": "exponent horizon is_chaotic:chaotic start_frames:frames",
    "Backtest": "frames poses errors horizon",
    "ForecastHorizon": "duration is_lower_bound",
    "Equations": "terms fvu",
    "Scores": "true_names:truths learned_names:variables correlation angle_errors",
    # report.h5
    "ReportArtifact": "models verdicts table estimate true_dimension",
}

# Components of `state_dict` keys, Python name to stored name. The others are stored unchanged.
_WEIGHT_NAMES = {
    "spatial_prior": "leaning",
    "transition": "stepper",
    "is_enabled": "is_open",
    "scaled_log_sigma": "paced_log_sigma",
}
_ARRAYS = dict[str, np.ndarray]


def _list_fields(record_type: type) -> Iterator[tuple[str, str, Any, bool]]:
    """Yield each field's Python name, stored name and type, and whether it may be None."""
    entries = [
        entry.split(":")
        for base in record_type.__mro__[:-1]
        for entry in SCHEMA[base.__name__].split()
    ]
    stored_names, hints = {entry[0]: entry[-1] for entry in entries}, get_type_hints(record_type)
    if mismatch := stored_names.keys() ^ {field.name for field in fields(record_type)}:
        raise AssertionError(f"SCHEMA and {record_type.__name__} differ in {sorted(mismatch)}")
    for name, stored_name in stored_names.items():
        is_optional = isinstance(hint := hints[name], types.UnionType)
        yield name, stored_name, get_args(hint)[0] if is_optional else hint, is_optional


def _rename_weights(field_name: str, arrays: Tree, names: dict[str, str]) -> Tree:
    if not field_name.endswith("weights"):
        return arrays
    return {
        ".".join(names.get(part, part) for part in key.split(".")): array
        for key, array in arrays.items()
    }


def _is_scalar(field_type: Any) -> bool:
    return not get_origin(field_type) and issubclass(field_type, int | float | str)


def _get_item_type(field_type: Any) -> Any:
    return get_args(field_type)[0] if get_origin(field_type) is list else None


def encode_record(record: Any) -> Tree:
    """Convert a dataclass instance that `SCHEMA` lists to a tree of stored values."""
    tree: Tree = {}
    absent = []
    for name, stored_name, field_type, _ in _list_fields(type(record)):
        if (value := getattr(record, name)) is None:
            absent.append(stored_name)
        elif field_type is np.ndarray:
            tree[stored_name] = np.asarray(value)
        elif field_type == _ARRAYS:
            tree[stored_name] = _rename_weights(name, value, _WEIGHT_NAMES)
        elif is_dataclass(field_type):
            tree[stored_name] = encode_record(value)
        elif is_dataclass(_get_item_type(field_type)):
            tree[stored_name] = {str(i): encode_record(item) for i, item in enumerate(value)}
        elif _is_scalar(field_type):
            tree[stored_name] = (str if issubclass(field_type, str) else field_type)(value)
        else:
            tree[stored_name] = json.dumps(value)
    return tree | ({"absent": json.dumps(absent)} if absent else {})


def decode_arrays(field_name: str, tree: Tree) -> dict[str, np.ndarray]:
    """Read the dictionary of arrays that is stored for the field `field_name`."""
    python_names = {stored: python for python, stored in _WEIGHT_NAMES.items()}
    return {key: a[...] for key, a in _rename_weights(field_name, tree, python_names).items()}


def decode_record[Record](tree: Tree, record_type: type[Record], group: str = "") -> Record:
    """Read the fields of `record_type`, which may be a base class of what was stored.

    Raises ValueError, with the path below `group`, for a field that is missing and is not both
    optional and listed as absent.
    """
    values: dict[str, Any] = {}
    for name, stored_name, field_type, is_optional in _list_fields(record_type):
        if (value := tree.get(stored_name)) is None:
            if not (is_optional and stored_name in json.loads(tree.get("absent", "[]"))):
                raise ValueError(f"{group}/{stored_name} is missing")
        elif field_type is np.ndarray:
            value = value[...]
        elif field_type == _ARRAYS:
            value = decode_arrays(name, value)
        elif isinstance(field_type, type) and is_dataclass(field_type):
            value = decode_record(value, field_type, f"{group}/{stored_name}")
        elif isinstance(item_type := _get_item_type(field_type), type) and is_dataclass(item_type):
            indices = map(str, range(len(value)))
            value = [
                decode_record(value[i], item_type, f"{group}/{stored_name}/{i}") for i in indices
            ]
        elif isinstance(item_type, EnumType):
            value = list(map(item_type, json.loads(value)))
        elif field_type is not Frames:  # frames stay on disk
            value = field_type(value) if _is_scalar(field_type) else json.loads(value)
        values[name] = value
    return record_type(**values)
