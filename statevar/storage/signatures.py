"""The kinds of output file, and how each shows that statevar wrote it."""

import re
from enum import StrEnum
from pathlib import Path

from PIL import Image

from statevar.inputs.hdf5_checks import read_format_version
from statevar.inputs.source import SIGNATURE
from statevar.storage.filenames import DATA_FILE

_CSV_HEADER = rb"source,frame,time((,z\d+)+|(,q\d+)+((,dq\d+)+(,energy)?)?)?\r\n"
_PAGE_HEADER = rb"(?s)<!doctype html>\s*<html lang=\"en\">.*<title>statevar: "


class OutputKind(StrEnum):
    """A kind of output file. The value describes it in messages."""

    ARTIFACT = "run file"
    CSV = "table of state variables"
    PAGE = "report"
    PREVIEW = "preview"
    VIDEO = "forecast"


def has_signature(path: Path, kind: OutputKind) -> bool:
    """Return whether the file `path` is a `kind` that statevar wrote. False if it is unreadable."""
    try:
        match kind:
            case OutputKind.ARTIFACT:
                return read_format_version(path) is not None
            case OutputKind.PREVIEW:  # format 1 did not sign its previews
                with Image.open(path, formats=["PNG"]) as image:
                    is_signed = image.info.get("Software") == SIGNATURE
                return is_signed or read_format_version(path.with_name(DATA_FILE)) == 1
            case OutputKind.VIDEO:
                from statevar.inputs.video.files import read_title  # PyAV is slow to import

                return read_title(path) == SIGNATURE
        with path.open("rb") as file:
            header = _CSV_HEADER if kind is OutputKind.CSV else _PAGE_HEADER
            return bool(re.match(header, file.read(2048)))
    except OSError, ValueError, Image.DecompressionBombError:
        return False
