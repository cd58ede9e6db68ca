"""Rejection of invalid inputs, inputs above the limits, and files that reference other files."""

import resource
import socket
import struct
import zipfile
import zlib

import h5py
import numpy as np
import pytest
import tifffile
from helpers import (
    DOT_FRAMES,
    read_run_files,
    render_dot_frames,
    run_cli,
    run_cli_json,
    write_video,
)
from PIL import Image
from scipy.io import savemat

NOISE_FRAMES = np.random.default_rng(0).integers(0, 99, (90, 48, 64, 3), dtype=np.uint8)


def truncate_file(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return path


def write_tiff_stack(path, **options):
    tifffile.imwrite(path, NOISE_FRAMES, **options)
    return path


def write_partial_ome_tiff(path, continuation):
    """Write 90 of 180 declared planes. `continuation` is the XML that locates the rest."""
    xml = (
        '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"><Image>'
        '<Pixels Type="uint8" '
        'DimensionOrder="XYCZT" SizeX="64" SizeY="48" SizeC="1" SizeZ="3" SizeT="60">'
        f'<TiffData PlaneCount="90"/>{continuation}</Pixels></Image></OME>'
    )
    tifffile.imwrite(path, NOISE_FRAMES[..., 0], description=xml, metadata=None)


def write_playlist(path):
    write_video(path.with_name("other.mp4"), DOT_FRAMES)
    path.write_text("ffconcat version 1.0\nfile other.mp4\n")


def write_images(path, write_last):
    path.mkdir()
    for index in range(6):
        Image.new("RGB", (20, 20)).save(path / f"{index}.png")
    write_last(path / "6.png")


def write_videos_of_two_sizes(path):
    path.mkdir()
    write_video(path / "1.mp4", DOT_FRAMES)
    write_video(path / "2.mp4", render_dot_frames(range(40), size=(48, 48)))


def write_linked_hdf5(path, add_link):
    with h5py.File(path.with_name("private.h5"), "w") as file:
        file["frames"] = DOT_FRAMES
    with h5py.File(path, "w") as file:
        add_link(file)


def add_virtual_dataset(file):
    layout = h5py.VirtualLayout(DOT_FRAMES.shape, "u1")
    layout[:] = h5py.VirtualSource("private.h5", "frames", DOT_FRAMES.shape)
    file.create_virtual_dataset("frames", layout)


def write_unallocated_hdf5(path, shape):
    with h5py.File(path, "w") as file:
        file.create_dataset("frames", shape, "u1", chunks=(1, 8, 8))[0, :8, :8] = 1


def write_array_with_nan(path):
    values = DOT_FRAMES / 255
    values[7, 3, 3] = np.nan
    np.save(path, values)


def write_oversized_npz(path):
    with zipfile.ZipFile(path, "w") as archive, archive.open("a.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 4000, 4000)}
        np.lib.format.write_array_header_1_0(member, header)


def write_oversized_png(path):
    Image.new("RGB", (1, 1)).save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 9000, 9000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def write_oversized_images(path):
    path.mkdir()
    for index in range(5):
        write_oversized_png(path / f"{index}.png")


FAST_START = {"movflags": "faststart"}
INVALID_INPUTS = {
    "absent.mp4": (lambda path: None, "no such file"),
    "empty.mp4": (lambda path: path.touch(), "Cannot read"),
    "text.mov": (lambda path: path.write_text("not a video"), "Cannot read"),
    "half.mp4": (lambda path: truncate_file(write_video(path, NOISE_FRAMES)), "Cannot read"),
    "half.mov": (
        lambda path: truncate_file(write_video(path, NOISE_FRAMES, container_options=FAST_START)),
        "truncated",
    ),
    "half.mkv": (lambda path: truncate_file(write_video(path, NOISE_FRAMES)), "truncated"),
    "half.avi": (
        lambda path: truncate_file(write_video(path, NOISE_FRAMES, codec="mpeg4")),
        "truncated",
    ),
    "half.tif": (lambda path: truncate_file(write_tiff_stack(path)), "Cannot read"),
    "half-packed.tif": (
        lambda p: truncate_file(write_tiff_stack(p, compression="zlib", metadata=None)),
        "truncated",
    ),
    "aborted.tif": (lambda path: write_partial_ome_tiff(path, ""), "truncated"),
    "part.tif": (
        lambda path: write_partial_ome_tiff(
            path, '<TiffData FirstT="30"><UUID FileName="other.tif">urn:uuid:1</UUID></TiffData>'
        ),
        "other files",
    ),
    "half.npy": (lambda path: np.save(path, DOT_FRAMES) or truncate_file(path), "Cannot read"),
    "half.npz": (lambda path: np.savez(path, DOT_FRAMES) or truncate_file(path), "Cannot read"),
    "half.h5": (lambda path: write_unallocated_hdf5(path, (40, 48, 64)), "truncated"),
    "playlist.mp4": (write_playlist, "Cannot read"),
    "empty.npy": (lambda path: path.touch(), "Cannot read"),
    "text.h5": (lambda path: path.write_text("not HDF5"), "Cannot read"),
    "text.mat": (lambda path: path.write_text("not MATLAB"), "Cannot read"),
    "half.mat": (
        lambda path: savemat(path, {"a": NOISE_FRAMES}) or truncate_file(path),
        "Cannot read",
    ),
    "complex.mat": (lambda path: savemat(path, {"a": np.full((9, 9, 9), 1j)}), "complex"),
    "flat.npy": (lambda path: np.save(path, np.zeros(9)), "not an array of frames"),
    "three.npy": (lambda path: np.save(path, DOT_FRAMES.transpose(3, 0, 1, 2)), "three colors or"),
    "two.npz": (lambda path: np.savez(path, a=DOT_FRAMES, b=DOT_FRAMES), "several arrays"),
    "nan.npy": (write_array_with_nan, "Frame 7 "),
    "pickle.npy": (lambda path: np.save(path, np.full((9, 9, 9), {})), "not an array of frames"),
    "pickle.npz": (lambda path: np.savez(path, np.full((9, 9, 9), {})), "not an array of frames"),
    "linked.h5": (
        lambda path: write_linked_hdf5(
            path, lambda f: f.update(a=h5py.ExternalLink("private.h5", "/"))
        ),
        "other files",
    ),
    "virtual.h5": (lambda path: write_linked_hdf5(path, add_virtual_dataset), "other files"),
    "raw.h5": (
        lambda path: write_linked_hdf5(
            path, lambda f: f.create_dataset("a", (9, 9, 9), "u1", external="private.h5")
        ),
        "other files",
    ),
    "one.png": (lambda path: Image.new("RGB", (9, 9)).save(path), "single image"),
    "nothing": (lambda path: path.mkdir(), "holds no"),
    "mixed": (lambda path: write_images(path, Image.new("RGB", (21, 20)).save), "differs in size"),
    "postscript": (
        lambda path: write_images(path, lambda file: Image.new("RGB", (20, 20)).save(file, "EPS")),
        "cannot identify",
    ),
    "sizes": (write_videos_of_two_sizes, "48 x 48"),
    "huge.h5": (lambda path: write_unallocated_hdf5(path, (10**5, 4000, 4000)), "limit"),
    "huge.npz": (write_oversized_npz, "limit"),
    "huge": (write_oversized_images, "limit"),
    "huge.y4m": (lambda path: path.write_text("YUV4MPEG2 W12000 H9000 F30:1\nFRAME\n"), "limit"),
    "long.npy": (lambda p: np.lib.format.open_memmap(p, "w+", "u1", (3 * 10**6, 8, 8)), "limit"),
}
RESOURCE_LIMITS = {resource.RLIMIT_DATA: 2**30, resource.RLIMIT_CPU: 10}


@pytest.mark.parametrize("name", INVALID_INPUTS)
def test_prepare_rejects_invalid_input_within_resource_limits(tmp_path, name):
    write_input, cause = INVALID_INPUTS[name]
    write_input(tmp_path / name)
    message = run_cli(
        tmp_path, "prepare", name, status=1, limits=RESOURCE_LIMITS
    ).stderr.splitlines()[-1]
    assert cause in message
    assert name in message or name == "long.npy"
    assert not (tmp_path / "statevar-run").exists()


def test_prepare_reads_truncated_video_up_to_end_flag(tmp_path):
    truncate_file(write_video(tmp_path / "a.mkv", NOISE_FRAMES))
    assert run_cli_json(tmp_path, "prepare", "a.mkv", "--end", 1)["frames"] == 31


@pytest.mark.parametrize(
    "flags", [["--crop", "10,0,64,48"], ["--ignore", "0,40,9,9"], ["--start", "100"]]
)
def test_prepare_leaves_run_unchanged_when_flag_is_out_of_range(tmp_path, flags):
    write_video(tmp_path / "a.mp4", DOT_FRAMES)
    run_cli(tmp_path, "prepare", "a.mp4")
    before = read_run_files(tmp_path)
    assert flags[0] in run_cli(tmp_path, "prepare", "a.mp4", *flags, status=1).stderr
    assert read_run_files(tmp_path) == before


def test_prepare_rejects_simulation_above_frame_limit(tmp_path):
    arguments = ["prepare", "--system", "swing-stick", "--clips", 10**8]
    assert "limit" in run_cli(tmp_path, *arguments, status=1, limits=RESOURCE_LIMITS).stderr


def test_prepare_opens_no_connection_for_playlist(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        lines = "#EXTM3U", "#EXT-X-TARGETDURATION:1", "#EXTINF:1,", address, "#EXT-X-ENDLIST"
        (tmp_path / "a.m3u8").write_text("\n".join(lines))
        run_cli(tmp_path, "prepare", "a.m3u8", status=1)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_prepare_never_overwrites_input(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["frames"] = DOT_FRAMES
    before = (tmp_path / "data.h5").read_bytes()
    process = run_cli(tmp_path, "prepare", "data.h5", "--dir", ".", "--overwrite", status=1)
    assert "--dir" in process.stderr
    assert (tmp_path / "data.h5").read_bytes() == before


def test_prepare_escapes_control_characters_in_file_name(tmp_path):
    error = run_cli(tmp_path, "prepare", "[red]\x1b]0;a\x07.mp4", status=1).stderr
    assert r"[red]\x1b]0;a\x07.mp4" in error
