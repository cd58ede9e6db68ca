"""Upgrades the contents of files from released format versions. Files on disk are not changed.

A format-1 analysis has no pose decoder or backtest. Those need training, so they are read as
absent, and `stages.inspect.complete_analysis` computes them.
"""

import json
from collections.abc import Callable
from functools import reduce

import numpy as np

from statevar.keypoints.config import DroppedFrameConfig, PreprocessingConfig, TimeShiftConfig
from statevar.numerics.timeline import Split, Timeline
from statevar.reasons import Reason
from statevar.storage.filenames import OUTER_FILE
from statevar.storage.schema import SCHEMA, Tree, decode_arrays, decode_record, encode_record

TreeLoader = Callable[[str], Tree]  # reads another file of the same run directory

# Format 1 did not record which optional values were None. Group path to their stored names.
_FORMAT_1_OPTIONAL_NAMES = {
    (): "truth physics equations beta sweep evidence velocity_interval estimate scores "
    "true_dimension backtest pose_decoder",
    ("fit",): "beta sweep evidence hamiltonian",
    ("count",): "dimension",
    ("physics",): "dynamics chaos",
    ("physics", "dynamics"): "encoder network_weights",
}
# Format 1 stored its reasons only as notes. A fragment that identifies each.
_FORMAT_1_REASONS = {
    "coordinates can be predicted": Reason.UNPREDICTABLE_COORDINATES,
    "changes with beta": Reason.BETA_SENSITIVITY,
    "poses fill only": Reason.DEPENDENT_COORDINATES,
    "further, faint coordinate": Reason.WEAK_MODE,
    "A longer history": Reason.HISTORY_DEPENDENCE,
    "coordinates are in use": Reason.ALL_LATENTS_ACTIVE,
    "motion unexplained": Reason.UNEXPLAINED_MOTION,
    "cannot be redrawn": Reason.RECURRING_OUTLIERS,
    "A part looks different": Reason.APPEARANCE_CHANGE,
    "One frame nearly predicts": Reason.NEARLY_FIRST_ORDER,
    "Nothing moves": Reason.NO_MOTION,
    "differ only by noise": Reason.NOISE_ONLY,
    "Each frame is unrelated": Reason.UNCORRELATED_FRAMES,
    "The motion is too fast": Reason.UNDERSAMPLED_MOTION,
    "Too few frames": Reason.TOO_FEW_FRAMES,
    "Held-out frames cannot": Reason.UNPREDICTABLE_MOTION,
}


def _add_preprocessing(outer: Tree) -> None:
    from statevar.keypoints.preprocessing import fit_preprocessing  # imports SciPy

    arrays = [outer["fit"][name][...] for name in ("latents", "importance", "frame_error")]
    timeline = decode_record(outer["timeline"], Timeline)
    # The stored inner models' timestamps were corrected without the search for time shifts.
    dropped_frames = DroppedFrameConfig(
        time_shifts=TimeShiftConfig(orders=(), refinement_orders=())
    )
    config = PreprocessingConfig(dropped_frames=dropped_frames)
    outer["preprocessing"] = encode_record(
        fit_preprocessing(arrays[0], arrays[1], arrays[2], timeline, config)
    )


def _add_inner_measurements(inner: Tree, outer: Tree) -> None:
    import torch

    from statevar.keypoints.preprocessing import Projection, stack_frame_pairs
    from statevar.models.inference import compute_outlier_limit, encode_latents, load_inner_model

    fit, timeline = inner["fit"], decode_record(inner["timeline"], Timeline)
    x = decode_record(fit["projection"], Projection)(outer["fit"]["latents"][...])
    if inner["variant"] == "baseline":
        x = stack_frame_pairs(x, timeline)[0]
    model = load_inner_model(decode_arrays("weights", fit["weights"]))
    fit["outlier_limit"] = compute_outlier_limit(
        encode_latents(model, x)[1], min_fvu=0.1, ratio=30.0
    )
    windows = timeline.find_windows((0, inner["lag"]), Split.TRAIN)
    fit["velocity_variances"] = model.compute_variances(*torch.as_tensor(x[windows.T]))[
        0, 1
    ].numpy()


def _add_score_table(parent: Tree) -> None:
    """Build the score table of an inner fit or of an analysis, from its sweep and evidence.

    Format 1 trained one model of each size, and none at the betas that it lists.
    """
    sweep, evidence = parent["sweep"], parent.get("evidence", {})
    fvus = sweep["motion_fvu"][...].tolist()
    if "active" in parent:
        is_angle = parent["is_angle"][...][parent["active"][...]].tolist()
    else:
        is_angle = [kind == "angle" for kind in json.loads(parent["kinds"]).values()]
    absent = json.dumps(["beta", "angle_count", "dynamics"])
    models = [
        {"position_count": size, "has_full_turns": True, "motion_fvu": fvu, "absent": absent}
        for size, fvu in enumerate([1.0, *fvus])
        if size or not is_angle
    ]
    selected_index = max(0, len(is_angle) - 1)
    models[selected_index]["angle_count"] = sum(is_angle)
    if evidence:
        horizons = [evidence[name] for name in ("near", "far") if name in evidence]
        spectra = (f"{name}_spectrum" for name in ("position", "history", "noise"))
        unmeasured = dict.fromkeys(spectra, np.full(len(is_angle), np.nan)) | {
            "sample_count": np.nan
        }
        models[selected_index]["dynamics"] = {
            "predictions": {str(i): scores | unmeasured for i, scores in enumerate(horizons)},
            "pose_dimension": evidence.get("filled", np.nan),
            "orbit_distance": np.nan,
            "residual_periodicity": np.nan,
            "fills_torus": False,
        }
    recording = dict.fromkeys(SCHEMA["RecordingScores"].split(), np.nan) | {
        "has_slow_oscillation": False,
        "has_recurring_outliers": evidence.get("recurring_misses", False),
        "appearance_change": evidence.get("changing_look", np.nan),
    }
    parent["evidence"] = {
        "recording": recording,
        "models": {str(i): model for i, model in enumerate(models)},
        "max_position_count": len(parent["variance"]) // (1 if "active" in parent else 2),
        "selected_index": selected_index,
    }


def _migrate_format_1(tree: Tree, load_tree: TreeLoader) -> None:
    tree["config"] = "{}"  # not recorded
    tree.setdefault("notes", "[]")  # data.h5 had none
    for path, names in _FORMAT_1_OPTIONAL_NAMES.items():
        group = reduce(lambda parent, name: parent.get(name, {}), path, tree)
        group["absent"] = json.dumps(names.split())
    if "latents" in tree.get("fit", {}):
        _add_preprocessing(tree)
    if "positions" in tree.get("fit", {}):
        _add_inner_measurements(tree, load_tree(OUTER_FILE))
    if result := tree.get("count"):
        notes = json.loads(result["notes"])
        reasons = [
            code for note in notes for text, code in _FORMAT_1_REASONS.items() if text in note
        ]
        is_unchecked = result["verdict"] == "unchecked"
        result["reasons"] = json.dumps([Reason.NO_MODEL_SELECTION] if is_unchecked else reasons)
        result["is_closed_orbit"] = tree.get("evidence", {}).get("closed_orbit", False)
        result["is_nonplanar"] = any("the paths mix" in note for note in notes)
    if "sweep" in (parent := tree.get("fit", tree)):
        _add_score_table(parent)


_MIGRATIONS = {1: _migrate_format_1}  # from each version to the next


def migrate_tree(tree: Tree, load_tree: TreeLoader) -> None:
    """Upgrade `tree`, the contents or only the root attributes of a file, in place."""
    for version, migrate in _MIGRATIONS.items():
        if tree["format_version"] <= version:
            migrate(tree, load_tree)
