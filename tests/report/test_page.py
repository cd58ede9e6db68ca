"""Tests of the rendered HTML pages, in Chromium."""

import io
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import get_column, read_csv, read_datasets, run_cli_json
from PIL import Image
from playwright.sync_api import expect, sync_playwright

LAPTOP_WIDTH, PHONE_WIDTH = 1280, 375


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def open_page(browser, path, width=LAPTOP_WIDTH):
    """Yield the page at `path`. Assert that it makes no request, logs nothing and fits `width`."""
    errors = []
    with browser.new_context(viewport={"width": width, "height": 800}, offline=True) as context:
        page = context.new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url == path.as_uri() or errors.append(request))
        page.goto(path.as_uri())
        yield page
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert not errors
    assert path.stat().st_size < 10e6


def measure_bob_x(page, selector):
    """Return the x centroid of the red bob in the canvas `selector`, as a fraction of its width."""
    pixels = np.asarray(Image.open(io.BytesIO(page.locator(selector).screenshot())), dtype=float)
    redness = (pixels[..., 0] - pixels[..., 1] - 60).clip(min=0).sum(axis=0)
    return np.average(np.linspace(0, 1, len(redness)), weights=redness)


def read_dimension_table(page):
    return [row.split("\t") for row in page.locator("#dimensions tr").all_inner_texts()]


@pytest.mark.parametrize("width", [LAPTOP_WIDTH, PHONE_WIDTH])
def test_player_synchronizes_input_reconstruction_and_cursor(browser, pendulum_run, width):
    directory, result = pendulum_run
    rows = read_csv(directory / result["csv"])
    with open_page(browser, directory / result["report"], width) as page:
        seek_bar = page.locator("#seek-bar")
        expect(seek_bar).not_to_have_value("0")  # autoplay
        page.get_by_role("button", name="Pause").click()
        samples = []
        for frame_index in "0", "8", "19", "200":
            seek_bar.fill(frame_index)
            time, cursor = float(page.inner_text("#time")), page.locator("#cursor").bounding_box()
            bob_x = [measure_bob_x(page, canvas) for canvas in ("#input-frame", "#reconstruction")]
            samples.append([time, cursor["x"], *bob_x])
        time, cursor_x, input_x, reconstruction_x = np.transpose(samples)
        q = np.interp(time, get_column(rows, "time"), get_column(rows, "q1"))
        assert np.corrcoef(input_x, q)[0, 1] > 0.99
        assert np.corrcoef(time, cursor_x)[0, 1] > 0.9999
        np.testing.assert_allclose(reconstruction_x, input_x, atol=0.03)

        seek_bar.fill("0")
        plot = page.locator("#time-series .plot")
        plot.click(position={"x": cursor_x[-1] - plot.bounding_box()["x"], "y": 50})
        assert seek_bar.input_value() in ("199", "200", "201")
        page.get_by_role("button", name="Play").click()
        expect(seek_bar).not_to_have_value(seek_bar.input_value())


def test_slider_value_matches_bob_displacement_in_pixels(browser, pendulum_run):
    directory, result = pendulum_run
    with open_page(browser, directory / result["report"]) as page:
        samples = []
        for step in "4", "20":
            page.get_by_role("slider", name="q1").fill(step)
            value = float(page.inner_text(".slider output"))
            samples.append([value, measure_bob_x(page, "#pose-q1")])
        crop_width = int(page.get_by_role("row", name="Crop").inner_text().split(",")[2])
    value_change, displacement = np.diff(samples, axis=0)[0]
    assert displacement * crop_width == pytest.approx(value_change, rel=0.15)


def test_report_shows_results_and_downloads_figures(browser, pendulum_run):
    directory, result = pendulum_run
    with open_page(browser, directory / result["report"]) as page:
        assert page.title() == "statevar: =swing <b>.mp4"
        assert page.inner_text("h1") == "This system has 2 state variables."
        assert "passed every check" in page.inner_text(".verdict")
        assert f"{result['frequencies_hz'][0]:.5f} ±" in page.inner_text("#modes")
        assert page.inner_text("#equations") == result["equations"][0]
        for figure_id, file_format, expected_content in [
            ("time-series", "SVG", "time (s)"),
            ("phase-portrait-q1", "SVG", "dq1 (px/s)"),
            ("potential-q1", "SVG", "position (px)"),
            ("forecast", "SVG", "time (s)"),
            ("variances-hpi-vae", "SVG", "threshold"),
            ("beta-sweep", "SVG", "selected"),
            ("training-outer", "SVG", "validation"),
            ("time-series", "PDF", "%PDF"),
        ]:
            with page.expect_download() as download:
                page.locator(f"#{figure_id}").get_by_role("link", name=file_format).click()
            assert download.value.suggested_filename == f"{figure_id}.{file_format.lower()}"
            assert expected_content.encode() in download.value.path().read_bytes()


def test_report_lists_variants_in_paper_order(browser, variants_run):
    with open_page(browser, variants_run / "statevar-run/report.html", PHONE_WIDTH) as page:
        header, row = read_dimension_table(page)
        assert header[-4:] == ["baseline", "pi-ae", "pi-vae", "hpi-vae"]
        assert row[1:3] + row[-4:] == ["2", "2.05 ≈ 2", "2", "2", "2", "2"]
        assert page.locator("[id^=latents-]").count() == 4
    assert read_datasets(variants_run, "report.h5", "table/dimension")[0].tolist() == [2, 2, 2, 2]


def test_comparison_has_one_table_row_per_run(browser, pendulum_run, variants_run, tmp_path):
    shutil.copytree(pendulum_run[0] / "statevar-run", tmp_path / "<i>filmed")
    shutil.copytree(variants_run / "statevar-run", tmp_path / "simulated")
    result = run_cli_json(tmp_path, "report", "<i>filmed", "simulated", "--dir", "both")
    assert [len(run["models"]) for run in result["runs"].values()] == [1, 4]
    with open_page(browser, tmp_path / result["report"]) as page:
        _, video_row, simulation_row = read_dimension_table(page)
    assert [video_row[0], video_row[-1]] == ["<i>filmed", "2"]
    assert [simulation_row[0], *simulation_row[-4:]] == ["simulated", *"2222"]
    assert not video_row[-2].isdigit()
