"""Resolution of the user's input paths to sources."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from statevar.errors import StatevarError
from statevar.inputs import array_readers
from statevar.inputs.arrays import UnsupportedArrayError
from statevar.inputs.config import ImageNameConfig
from statevar.inputs.display_names import assign_display_names
from statevar.inputs.hdf5_checks import read_format_version
from statevar.inputs.images.reader import IMAGE_SUFFIXES, ImageSequenceSource
from statevar.inputs.images.sequences import ImageSequence, find_image_sequence
from statevar.inputs.images.tiff import TiffStackSource, is_tiff_stack
from statevar.inputs.source import (
    SIGNATURE,
    Source,
    check_pixel_count,
    format_file_names,
    format_size,
    wrap_read_errors,
)

# Other files are probed by content. These are opened regardless, so that damage is reported.
_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".gif", ".mpg", ".mpeg", ".mts", ".m2ts"),
    *(".ts", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".3gp", ".y4m", ".dv", ".vob", ".ser"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".cine"),
}
_PROXY_SUFFIXES = {".lrv", ".lrf"}  # low-resolution copies that action cameras and drones write
_THUMBNAIL_SUFFIX = ".thm"
_ARRAY_READERS: dict[str, Callable[[Path], Source]] = {
    ".npy": array_readers.NpySource,
    ".npz": array_readers.NpzSource,
    ".h5": array_readers.Hdf5Source,
    ".hdf5": array_readers.Hdf5Source,
    ".mat": array_readers.open_matlab_file,
}
_RUN_DATA_FILE = "data.h5"


def find_sources(paths: Sequence[Path], *, output_directory: Path) -> list[Source]:
    """Open the files in `paths` and search its directories. Return distinct sources of one size.

    Searches skip `output_directory` and statevar's other outputs, which may be among the inputs.
    A note of the first source lists the files that they skipped.
    """
    sources: list[Source] = []
    skipped: list[Path] = []
    for path in paths:
        if path.is_dir():
            search = _DirectorySearch(output_directory)
            if not (directory_sources := search.search_directory(path)):
                listing = f" Skipped: {format_file_names(search.skipped)}." * bool(search.skipped)
                raise StatevarError(f"{path} holds no videos, images or arrays of frames.{listing}")
            sources += directory_sources
            skipped += search.skipped
        elif path.is_file():
            sources.append(_open_file(path))
        else:
            raise StatevarError(f"Cannot read {path}: there is no such file or directory.")
    by_path = {source.path.resolve(): source for source in sources}
    sources = list(by_path.values())
    for source in sources:
        check_pixel_count(source.path, source.size)
        if source.size != sources[0].size:
            raise StatevarError(
                f"{source.path} is {format_size(source.size)}, but {sources[0].path} is "
                f"{format_size(sources[0].size)}. All inputs must show one scene from one camera."
            )
    for source, name in zip(sources, assign_display_names([s.path for s in sources]), strict=True):
        source.display_name = name
    if skipped := [path for path in dict.fromkeys(skipped) if path.resolve() not in by_path]:
        note = f"Skipped, as not frames of the recording: {format_file_names(skipped)}."
        sources[0].notes = [*sources[0].notes, note]
    return sources


def _open_file(path: Path) -> Source:
    if reader := _ARRAY_READERS.get(path.suffix.lower()):
        return reader(path)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        if not is_tiff_stack(path):
            raise StatevarError(f"{path} is a single image. Give the directory of all the frames.")
        return TiffStackSource(path)
    from statevar.inputs.video.reader import VideoSource  # PyAV is slow to import

    return VideoSource(path)


def _is_input_file(path: Path) -> bool:
    """Return whether `path` is a video or an array file, and not an output of statevar."""
    if (suffix := path.suffix.lower()) in _ARRAY_READERS:
        return not (suffix == ".h5" and read_format_version(path))
    if suffix in IMAGE_SUFFIXES or suffix == _THUMBNAIL_SUFFIX:
        return is_tiff_stack(path)
    from statevar.inputs.video.files import is_video, read_title

    return (suffix in _VIDEO_SUFFIXES or is_video(path)) and read_title(path) != SIGNATURE


def _select_images(directory: Path, images: list[Path], others: list[Source]) -> list[Source]:
    """Return the sequence among the `images` of `directory`, which also holds `others`, if any."""
    stems = {name for source in others for name in (source.path.stem, source.path.name)}
    images = [image for image in images if image.stem not in stems]  # without the thumbnails
    sequence = find_image_sequence(images)
    if sequence and others:
        raise StatevarError(
            f"{directory} holds both images ({sequence.files[0].name}, ...) and other inputs "
            f"({others[0].path.name}). Name the inputs, or move the images to a subdirectory."
        )
    if not sequence and not others and len(images) >= ImageNameConfig().min_sequence_length:
        sequence = ImageSequence(images, np.arange(len(images)))
    return [ImageSequenceSource(directory, sequence)] if sequence else []


class _DirectorySearch:
    """A recursive search that excludes `output_directory`, and records the skipped entries."""

    def __init__(self, output_directory: Path) -> None:
        self.visited = {output_directory.resolve()}  # guards against cycles of symbolic links
        self.skipped: list[Path] = []

    def search_directory(self, directory: Path) -> list[Source]:
        """Return the sources below `directory`, in natural order."""
        self.visited.add(directory.resolve())
        with wrap_read_errors(directory):
            entries = [entry for entry in directory.iterdir() if not entry.name.startswith(".")]
        sources: list[Source] = []
        files: list[Path] = []
        has_original = any(entry.suffix.lower() in _VIDEO_SUFFIXES for entry in entries)
        for entry in natsorted(entries, key=lambda entry: entry.name, alg=ns.PATH | ns.IGNORECASE):
            if entry.is_dir():
                sources += self._search_subdirectory(entry)
            elif entry.exists() and not entry.is_file():  # reading a named pipe would block
                self.skipped.append(entry)
            else:
                files.append(entry)
                is_proxy = has_original and entry.suffix.lower() in _PROXY_SUFFIXES
                if not is_proxy and _is_input_file(entry):
                    with suppress(UnsupportedArrayError):
                        sources.append(_open_file(entry))
        used = {source.path for source in sources}
        images = [f for f in files if f.suffix.lower() in IMAGE_SUFFIXES and f not in used]
        sequences = _select_images(directory, images, sources)
        used.update(file for sequence in sequences for file in sequence.list_files())
        self.skipped += [file for file in files if file not in used]
        return sources + sequences

    def _search_subdirectory(self, directory: Path) -> list[Source]:
        if directory.resolve() in self.visited:
            return []
        data_file = directory / _RUN_DATA_FILE
        if data_file.is_file() and read_format_version(data_file):
            self.skipped.append(directory)
            return []
        return self.search_directory(directory)
