"""Tests of each stage's command on a small simulated run."""

import numpy as np
import pytest
from helpers import get_column, read_csv, read_datasets, run_cli, run_cli_json


def test_estimate_id_reports_three_estimators(variants_run_copy):
    result = run_cli_json(variants_run_copy, "estimate-id")
    assert result["dimension"] == 2
    assert result["estimate"] == result["pairs"]["levina_bickel"]["value"]
    for name in ("levina_bickel", "two_nn", "moments"):
        assert 0 < result["pairs"][name]["spread"] < 1
    assert result["single_frames"]["levina_bickel"]["value"] == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize(
    ("variant", "verdict", "columns"),
    [
        ("baseline", "unchecked", ["z1", "z2"]),
        ("pi-ae", "unchecked", ["q1", "dq1", "energy"]),
        ("pi-vae", "determined", ["q1", "dq1", "energy"]),
        ("hpi-vae", "determined", ["q1", "dq1", "energy"]),
    ],
)
def test_inspect_reports_variables_of_each_variant(variants_run_copy, variant, verdict, columns):
    result = run_cli_json(variants_run_copy, "inspect", "--variant", variant, "--csv", "out.csv")
    assert (result["dimension"], result["verdict"]) == (2, verdict)
    assert sum(variance > 0.01 for variance in result["variances"].values()) == 2
    assert result["reconstruction_fvu"] < 0.05
    rows = read_csv(variants_run_copy / "out.csv")
    assert list(rows[0]) == ["source", "frame", "time", *columns]
    assert len(rows) == 30 * 60
    if variant == "baseline":  # it encodes frame pairs, so each clip's last frame has no latent
        assert np.isnan(get_column(rows, "z1")).nonzero()[0].tolist() == list(range(59, 1800, 60))
    else:
        assert result["coordinates"] == [{"name": "q1", "kind": "angle"}]
        assert result["correlations"]["theta"]["r"] > 0.7  # training is only 8 epochs
        assert result["correlations"]["dtheta"]["variable"] == "dq1"


@pytest.mark.parametrize("variant", ["baseline", "pi-vae", "hpi-vae"])
def test_apply_on_training_frames_matches_inspect(variants_run_copy, variant):
    (frames,) = read_datasets(variants_run_copy, "data.h5", "frames")
    float_clips = frames[:240].reshape(4, 60, 32, 32, 3) / 255
    np.save(variants_run_copy / "again.npy", float_clips)
    flags = ["--variant", variant, "--fps", 60, "--csv", "again.csv"]
    assert run_cli_json(variants_run_copy, "apply", "again.npy", *flags)["frames"] == 240
    rows = read_csv(variants_run_copy / "again.csv")
    names = list(rows[0])[3:]
    expected = read_datasets(
        variants_run_copy, f"analysis-{variant}.h5", *(f"variables/{name}" for name in names)
    )
    for name, values in zip(names, expected, strict=True):
        np.testing.assert_allclose(get_column(rows, name), values[:240], rtol=1e-3, atol=1e-3)


def test_forecast_requires_ode_model(variants_run_copy):
    command = ["forecast", "--seconds", 1, "--variant", "baseline"]
    assert "--variant hpi-vae" in run_cli(variants_run_copy, *command, status=1).stderr


def test_explicit_beta_is_unchecked_and_inspect_defaults_to_latest_model(variants_run_copy):
    flags = ["--variant", "pi-vae", "--beta", 30, "--tag", "b30"]
    assert run_cli_json(variants_run_copy, "train-inner", *flags)["beta"] == 30
    assert (variants_run_copy / "statevar-run/inner-pi-vae-b30.h5").exists()
    result = run_cli_json(variants_run_copy, "inspect")
    assert (result["model"], result["verdict"]) == ("pi-vae-b30", "unchecked")
    assert (result["dimension"], len(result["variances"])) == (2, 10)
    text = run_cli(variants_run_copy, "inspect", "--variant", "pi-vae").stdout
    for expected in ("Above 0.01", "reconstruction loss", "Correlation", "has 2 state variables"):
        assert expected in text


@pytest.mark.parametrize("bottleneck", ["points", "dense"])
def test_train_outer_converges_and_is_deterministic(variants_run_copy, bottleneck):
    command = ["train-outer", "--bottleneck", bottleneck, "--epochs", 2, "--device", "cpu"]
    result = run_cli_json(variants_run_copy, *command)
    assert (result["processes"], result["resumed"]) == (1, False)
    assert result["prediction_fvu"] < 0.6
    (first_latents,) = read_datasets(variants_run_copy, "outer.h5", "fit/latents")
    assert first_latents.shape == (1800, 32)
    run_cli(variants_run_copy, *command)
    np.testing.assert_array_equal(
        read_datasets(variants_run_copy, "outer.h5", "fit/latents")[0], first_latents
    )
