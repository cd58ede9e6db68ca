"""Reader of TIFF stacks and frames, with the axes and times that ImageJ and OME metadata state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from statevar.inputs.arrays import (
    AXIS_ORDERS,
    CHANNEL_COLORS,
    ArraySource,
    BlockReader,
    arrange_frame,
)
from statevar.inputs.source import check_pixel_count, wrap_read_errors
from statevar.inputs.time_units import SECONDS_PER_UNIT

TIFF_SUFFIXES = {".tif", ".tiff"}
_AXIS_CODES = str.maketrans("TZCYXS", "tzkyxc")  # from tifffile's to those of `arrays`
# For each value of the Orientation tag: whether to transpose, and then which axes to flip.
_ORIENTATIONS = {2: (0, (1,)), 3: (0, (0, 1)), 4: (0, (0,))}
_ORIENTATIONS |= {5: (1, ()), 6: (1, (1,)), 7: (1, (0, 1)), 8: (1, (0,))}


def _find_ome_pixels(file: tifffile.TiffFile) -> ElementTree.Element | None:
    """Return the OME element that describes the first image, if any."""
    return ElementTree.fromstring(xml).find(".//{*}Pixels") if (xml := file.ome_metadata) else None


def _check_ome_planes(file: tifffile.TiffFile, series: tifffile.TiffPageSeries) -> None:
    """Raise ValueError if planes that `file` lacks would read as zeros, or obscure its axes."""
    if series.kind == "ome":
        if missing_count := sum(page is None for page in series):
            raise ValueError(f"it is truncated: {missing_count} of its planes are missing")
    elif len(file.pages) > 1 and (pixels := _find_ome_pixels(file)) is not None:
        plane_count = int(pixels.get("SizeZ", 1)) * len(pixels.findall("{*}Channel") or [None])
        if plane_count > 1 and len(file.pages) != int(pixels.get("SizeT", 1)):
            raise ValueError(
                f"each frame has {plane_count} planes, and the OME-TIFF continues in other files, "
                "which are not read. Save it as one file."
            )


@contextmanager
def _open_series(path: Path) -> Iterator[tuple[tifffile.TiffFile, tifffile.TiffPageSeries]]:
    """Open the first series. A microscopy TIFF may reference other files, which are not read."""
    single_file: dict[str, Any] = {"_multifile": False, "is_ndtiff": False, "is_mmstack": False}
    with wrap_read_errors(path, Exception), tifffile.TiffFile(path, **single_file) as file:
        series = file.series[0]
        if len(file.series) > 1 and len(series) == 1:  # each page was written as its own series
            pages = [other[0] for other in file.series if other.shape == series.shape]
            shape = (len(pages), *series.shape)
            series = tifffile.TiffPageSeries(pages, shape, series.dtype, f"I{series.axes}")
        # Truncation raises no error, but the last page's next-page offset is then not zero.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError("it is truncated")
        yield file, series


def _get_axis_sizes(series: tifffile.TiffPageSeries) -> list[tuple[str, int]]:
    """Return the code and size of each axis of `series`, except singleton axes."""
    sizes = zip(series.axes, series.shape, strict=True)
    return [(axis, size) for axis, size in sizes if size > 1 or axis in "YX"]


def _get_stated_axes(series: tifffile.TiffPageSeries) -> str | None:
    """Return the order of the axes of `_get_axis_sizes`, or None if the file does not state it.

    Without a time axis, the frames of a stack have the writer's default label: slices in ImageJ,
    and channels in tifffile.
    """
    axes = "".join(axis for axis, _ in _get_axis_sizes(series))
    if set(axes) - set("TZCYXS"):
        return None
    if "T" not in axes and dict(_get_axis_sizes(series)).get("C", 1) > len(CHANNEL_COLORS):
        return None
    return (axes if "T" in axes else axes.replace("Z", "T")).translate(_AXIS_CODES)


def _convert_to_seconds(value: str | float, unit: str) -> float:
    """Convert `value` in `unit` to seconds. Return NaN if `unit` is not a unit of time."""
    unit = unit.lower().replace("\\u00b5", "u")  # ImageJ escapes the micro sign
    return float(value) * SECONDS_PER_UNIT.get(unit, np.nan)


def _read_timestamps(file: tifffile.TiffFile, frame_count: int) -> np.ndarray | None:
    """Return the times (frame_count,) in seconds from the plane times or frame interval, if any.

    ImageJ's `fps` is ignored, since it is the playback rate.
    """
    candidates, indices = [], np.arange(frame_count)
    if (pixels := _find_ome_pixels(file)) is not None:
        plane_times = np.full(frame_count, np.nan)
        has_all_frames = int(pixels.get("SizeT", 1)) == frame_count
        for plane in pixels.iterfind("{*}Plane") if has_all_frames else ():
            index = int(plane.get("TheT", 0))
            time = _convert_to_seconds(plane.get("DeltaT", "nan"), plane.get("DeltaTUnit", "s"))
            plane_times[index] = np.fmin(plane_times[index], time)
        increment, unit = pixels.get("TimeIncrement", 0), pixels.get("TimeIncrementUnit", "s")
        candidates += [plane_times, indices * _convert_to_seconds(increment, unit)]
    if imagej := file.imagej_metadata:
        interval = _convert_to_seconds(imagej.get("finterval", 0), str(imagej.get("tunit", "s")))
        candidates.append(indices * interval)
    return next((t for t in candidates if np.isfinite(t).all() and (np.diff(t) > 0).all()), None)


def is_tiff_stack(path: Path) -> bool:
    """Return whether `path` is a TIFF file with more than one frame."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return False
    with _open_series(path) as (_, series):
        return "t" in (_get_stated_axes(series) or "t")


def read_tiff_frame(path: Path) -> np.ndarray | None:
    """Return the oriented values (height, width[, channels]) of a TIFF file with one frame.

    Return None for one page of up to 8 bits, which may need Pillow's color space conversion.
    """
    with _open_series(path) as (_, series):
        page, axes = series.keyframe, _get_stated_axes(series) or ""
        if series.dtype in (np.uint8, np.bool_) and "k" not in axes:
            return None
        if series.dtype.kind not in "biuf" or page.samplesperpixel > 4:
            raise ValueError(f"pixels of {page.samplesperpixel} x {series.dtype} are not supported")
        check_pixel_count(path, (page.imagewidth, page.imagelength))
        values = series.asarray().reshape([size for _, size in _get_axis_sizes(series)])
        is_transposed, flip_axes = _ORIENTATIONS.get(page.tags.valueof("Orientation"), (0, ()))
    values = arrange_frame(values, axes)
    return np.flip(values.swapaxes(0, 1) if is_transposed else values, flip_axes)


class TiffStackSource(ArraySource):
    """A multi-page TIFF file."""

    def __init__(self, path: Path) -> None:
        with _open_series(path) as (file, series):
            _check_ome_planes(file, series)
            axes = _get_stated_axes(series)
            self.shape = tuple(s for _, s in _get_axis_sizes(series)) if axes else series.shape
            super().__init__(path, self.shape, series.dtype, [axes] if axes else AXIS_ORDERS)
            self.timestamps = _read_timestamps(file, self.clip_count * self.clip_length)
            stack_count = sum(len(other) > 1 for other in file.series)
        sizes, notes = dict(zip(self.axes, self.shape, strict=True)), []
        if stack_count > 1:
            notes.append(f"Only the first of the {stack_count} series in {path.name} was read.")
        if self.timestamps is not None and len(self.timestamps) > 1:
            interval = np.median(np.diff(self.timestamps))
            notes.append(f"The TIFF metadata states a frame interval of {interval:.3g} s.")
        if "z" in sizes:
            notes.append(f"The {sizes['z']} Z planes of each TIFF frame were averaged.")
        if sizes.get("k", 1) > 3:
            notes.append(f"The {sizes['k']} channels of each TIFF frame were blended into RGB.")
        self.notes = notes

    def _create_block_reader(self) -> BlockReader:
        with _open_series(self.path) as (file, series):
            if (offset := series.dataoffset) is None:  # decoded into a temporary file
                return np.asarray(series.asarray(out="memmap")).reshape(self.shape).__getitem__
            dtype = series.dtype.newbyteorder(file.byteorder)

        @wrap_read_errors(self.path, ValueError)
        def read_block(index: tuple[int | slice, ...]) -> np.ndarray:
            return np.array(np.memmap(self.path, dtype, "r", offset, self.shape)[index])

        return read_block
