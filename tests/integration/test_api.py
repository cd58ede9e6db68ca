"""Tests of the Python API, and of reading the analysis file with xarray."""

import numpy as np
import pendulum_video as demo
import pytest
import xarray
from helpers import get_column, read_csv, read_datasets, render_dot_frames

import statevar


@pytest.fixture(scope="module")
def api_result(pendulum_run):
    return statevar.open_run(pendulum_run[0] / "statevar-run")


def test_open_run_matches_cli_output(pendulum_run, api_result):
    directory, cli_result = pendulum_run
    assert (api_result.dimension, api_result.verdict) == (2, "determined")
    assert api_result.model == "hpi-vae"
    assert api_result.units == {"q1": "pixel", "dq1": "pixel/second", "energy": "arbitrary"}
    assert api_result.frequencies.tolist() == cli_result["frequencies_hz"]
    assert api_result.equations == cli_result["equations"]
    rows = read_csv(directory / cli_result["csv"])
    columns = api_result.variables | {"time": api_result.time, "frame": api_result.frame}
    for name, values in columns.items():
        np.testing.assert_allclose(values, get_column(rows, name), rtol=1e-6)


def test_hamiltonian_gives_energy_and_satisfies_hamiltons_equations(api_result):
    hamiltonian = api_result.hamiltonian()
    q, dq = (api_result.variables[name][:, None] for name in ("q1", "dq1"))
    p = hamiltonian.momentum(q, dq)
    np.testing.assert_allclose(hamiltonian(q, dq=dq), api_result.variables["energy"])
    np.testing.assert_allclose(hamiltonian(q, p=p), api_result.variables["energy"])
    step = 1e-4 * p.std()
    velocity = (hamiltonian(q, p=p + step) - hamiltonian(q, p=p - step)) / (2 * step)
    np.testing.assert_allclose(velocity, dq[:, 0], atol=0.01)
    stiffness = np.diff(hamiltonian([[-1], [0], [1]]), 2) / hamiltonian.mass([0])
    assert stiffness.item() == pytest.approx(9.81 / demo.LENGTH, rel=0.005)
    with pytest.raises(ValueError, match=r"\(\.\.\., 1\)"):
        hamiltonian(q[:, 0])


def test_apply_accepts_arrays_and_forecast_returns_arrays(api_result):
    frames = np.array(list(demo.render_frames(demo.compute_angles(np.arange(60) / 30))))
    inference = api_result.apply([frames[:30], frames[30:]], fps=30)
    assert inference.source[29:31] == ["array-0.npy", "array-1.npy"]
    np.testing.assert_allclose(inference.variables["q1"], api_result.variables["q1"][:60], atol=3)
    forecast = api_result.forecast(1, frame=100)
    np.testing.assert_allclose(
        forecast.variables["q1"], api_result.variables["q1"][100:131], atol=2
    )
    with pytest.raises(statevar.StatevarError, match="--frame -1"):
        api_result.forecast(1, frame=-1)


def test_run_accepts_array_and_reports_undetermined(tmp_path):
    frames = render_dot_frames(np.linspace(10, 50, 12))
    result = statevar.run(frames, tmp_path / "statevar-run", fps=10, crop=(0, 0, 64, 48))
    assert (result.dimension, result.verdict, result.variables) == (None, "undetermined", {})
    np.testing.assert_allclose(result.time, np.arange(12) / 10)
    np.testing.assert_array_equal(*read_datasets(tmp_path, "data.h5", "frames"), frames)
    with pytest.raises(statevar.StatevarError, match="Too few frames"):
        result.hamiltonian()


@pytest.mark.parametrize(
    "arguments",
    [
        {"fps": 0},
        {"size": 4},
        {"crop": (0, 0, 0, 5)},
        {"ignore": (0, 0, 5, 5)},
        {"beta": -1},
        {"variant": "vae"},
        {"clips": 3},
        {"start": -1},
    ],
)
def test_run_rejects_invalid_argument_before_writing(tmp_path, arguments):
    with pytest.raises(statevar.StatevarError, match=f"--{next(iter(arguments))}"):
        statevar.run(render_dot_frames(np.arange(10, 50)), tmp_path / "run", **arguments)
    assert not list(tmp_path.iterdir())


def test_open_run_selects_variant_without_hamiltonian(variants_run):
    result = statevar.open_run(variants_run / "statevar-run", variant="baseline")
    assert list(result.variables) == ["z1", "z2"]
    with pytest.raises(statevar.StatevarError, match="--variant hpi-vae"):
        result.hamiltonian()


@pytest.mark.filterwarnings("error::UserWarning")
def test_analysis_opens_in_xarray_with_named_dimensions(api_result):
    with xarray.open_dataset(api_result.directory / "analysis-hpi-vae.h5") as dataset:
        assert dict(dataset.sizes) == {"frame": 480, "input": 1, "latent": 10, "mode": 1, "end": 2}
        assert set(dataset.q1.coords) == {"frame", "time", "clip", "source", "number"}
        assert (dataset.dq1.units, dataset.dimension) == ("pixel/second", 2)
        np.testing.assert_array_equal(dataset.energy, api_result.variables["energy"])
        np.testing.assert_array_equal(dataset.time, api_result.time)
        assert dataset.variance.sel(latent="q1") > 0.01 > dataset.variance.sel(latent="q2")
        assert dataset.frequency_intervals.sel(mode=1, end="high") > api_result.frequencies[0]
