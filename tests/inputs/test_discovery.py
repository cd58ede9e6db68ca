"""Search of directories for sources, through `prepare`."""

import json
import os
import shutil

import h5py
import numpy as np
from helpers import (
    DOT_FRAMES,
    DOT_X,
    FULL_FRAME_CROP,
    assert_dot_positions,
    read_datasets,
    run_cli,
    run_cli_json,
    write_video,
)
from PIL import Image

from statevar.inputs.discovery import find_sources
from statevar.storage import video_writer


def test_directory_yields_one_clip_per_video_and_splits_by_clip(tmp_path):
    for index in range(10):
        write_video(tmp_path / f"{index + 5}.mp4", DOT_FRAMES[4 * index : 4 * index + 4])
    for _ in range(2):  # the second time, the run directory is among the inputs
        assert run_cli_json(tmp_path, "prepare", ".", *FULL_FRAME_CROP)["clips"] == 10
    assert_dot_positions(tmp_path, DOT_X)
    (split,) = read_datasets(tmp_path, "data.h5", "split")
    assert np.bincount(split).tolist() == [32, 4, 4]
    assert not np.ptp(split.reshape(10, 4), axis=1).any()


def test_directory_search_skips_cycles_pipes_and_run_directories(tmp_path):
    write_video(tmp_path / "a.mp4", DOT_FRAMES)
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.mp4")
    for directory in "first", "second":
        assert run_cli_json(tmp_path, "prepare", ".", "a.mp4", "--dir", directory)["frames"] == 40


def test_directory_yields_every_video_and_notes_skipped_files(tmp_path):
    (clips := tmp_path / "clips").mkdir()
    codecs = {"a.mp4": "libx264", "b.ts": "libx264", "c.h264": "libx264", "d.asf": "wmv2"}
    for name, codec in codecs.items():
        write_video(clips / name, DOT_FRAMES, codec=codec)
        Image.new("RGB", (16, 12)).save((clips / name).with_suffix(".jpg"))
    for name in "e.recording", "GL010001.LRV":
        shutil.copy(clips / "a.mp4", clips / name)
    shutil.copy(clips / "a.jpg", clips / "GX010001.THM")
    video_writer.write_video(clips / "forecast.mp4", iter(DOT_FRAMES), 30)
    for index in range(50):
        (clips / f"notes {index} {'x' * 200}.txt").write_text("not a video")
    result = run_cli_json(tmp_path, "prepare", clips, "--fps", 30, *FULL_FRAME_CROP)
    assert (result["clips"], result["frames"]) == (5, 200)
    (note,) = (note for note in result["notes"] if note.startswith("Skipped"))
    assert "forecast.mp4, GL010001.LRV, GX010001.THM, notes 0" in note
    assert note.endswith("and 49 more.")
    assert len(note) < 500
    assert "/" not in note


def test_directory_with_damaged_video_is_refused(tmp_path):
    write_video(tmp_path / "a.mp4", DOT_FRAMES)
    (tmp_path / "b.asf").write_bytes(bytes(1000))
    assert "b.asf" in run_cli(tmp_path, "prepare", ".", status=1).stderr


def test_directory_search_identifies_run_files_by_content(tmp_path):
    (tmp_path / "take").mkdir()
    with h5py.File(tmp_path / "take/data.h5", "w") as file:
        file["frames"] = DOT_FRAMES
    Image.new("RGB", (16, 12)).save(tmp_path / "take/preview.png")
    for _ in range(2):  # the second time, the run's files are in the searched directory
        assert run_cli_json(tmp_path, "prepare", ".", "--dir", ".")["frames"] == 40


def test_inputs_that_share_name_get_relative_paths(tmp_path):
    names = ["day1/take.npy", "day2/other.npy", "day2/take.npy"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, DOT_FRAMES)
    expected = ["day1/take.npy", "other.npy", "day2/take.npy"]
    sources = find_sources([tmp_path / name for name in names], output_directory=tmp_path / "run")
    assert [source.name for source in sources] == expected
    run_cli(tmp_path, "prepare", ".")
    with h5py.File(tmp_path / "statevar-run/data.h5") as file:
        assert json.loads(file.attrs["sources"]) == expected
