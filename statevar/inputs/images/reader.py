"""Reader of image sequences, based on Pillow."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps

from statevar.errors import StatevarError
from statevar.inputs.images.sequences import ImageSequence
from statevar.inputs.images.tiff import TIFF_SUFFIXES, read_tiff_frame
from statevar.inputs.intensity import ScaledSource
from statevar.inputs.source import Size, check_pixel_count, format_size, wrap_read_errors

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm", ".pnm", ".webp", *TIFF_SUFFIXES}
# Pillow detects formats by content, and would pass PostScript with an image suffix to Ghostscript.
_FORMATS = "PNG", "JPEG", "TIFF", "BMP", "PPM", "WEBP"
_READ_ERRORS = ValueError, SyntaxError, Image.DecompressionBombError, cv2.error


def _has_deep_color(image: ImageFile.ImageFile) -> bool:
    """Return whether `image` has several channels of over 8 bits, which Pillow reduces to 8."""
    if len(image.getbands()) == 1:
        return False
    if image.format == "PPM":  # the decoder's arguments include the maximum value, unless it is 255
        return isinstance(arguments := image.tile[0].args, tuple) and arguments[-1] > 255
    return image.format == "PNG" and ";16" in str(image.tile)


def _read_image(path: Path) -> np.ndarray:
    """Return the values (height, width[, channels]) at full depth, with the EXIF orientation."""
    if path.suffix.lower() in TIFF_SUFFIXES and (tiff_values := read_tiff_frame(path)) is not None:
        return tiff_values
    with wrap_read_errors(path, *_READ_ERRORS), Image.open(path, formats=_FORMATS) as image:
        check_pixel_count(path, image.size)
        if _has_deep_color(image):
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
            if (values := cv2.imdecode(np.fromfile(path, np.uint8), flags)) is None:
                raise ValueError("it is damaged")
            return values[..., ::-1]
        ImageOps.exif_transpose(image, in_place=True)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        is_final = image.mode == mode or image.mode.startswith(("I", "F"))
        return np.asarray(image if is_final else image.convert(mode))


def _get_format(values: np.ndarray) -> tuple[Size, int | None]:
    """Return the size of the image `values`, and its channel count if it has over 8 bits."""
    channel_count = None if values.dtype == np.uint8 else np.atleast_3d(values).shape[2]
    return (values.shape[1], values.shape[0]), channel_count


class ImageSequenceSource(ScaledSource):
    """The image `sequence` in the directory at `path`."""

    def __init__(self, path: Path, sequence: ImageSequence) -> None:
        self.path, self._files, self.frame_count = path, sequence.files, len(sequence.files)
        self.ticks, self.timestamps = sequence.ticks, sequence.timestamps
        self._format = _get_format(_read_image(self._files[0]))
        self.size = self._format[0]
        if self.timestamps is not None:
            interval = np.median(np.diff(self.timestamps))
            self.notes = [f"The image names state a frame interval of {interval:.3g} s."]

    def list_files(self) -> list[Path]:
        """Return the image files, in frame order."""
        return self._files

    def _read_named_values(self) -> Iterator[tuple[str, np.ndarray]]:
        for file in self._files:
            if _get_format(values := _read_image(file)) != self._format:
                raise StatevarError(
                    f"{file} differs in size or bit depth from {self._files[0].name} "
                    f"({format_size(self.size)}). Keep only one video's frames in the directory."
                )
            yield str(file), values
