"""Validation of the framing of video containers.

FFmpeg reports neither an early end of file nor the bytes that it skips to resynchronize. Both
show in the chain of size fields or sync markers, which is checked without decoding.
"""

import re
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

_HEADER_BYTES = 64
_PROBE_BYTES, _BLOCK_BYTES = 2**12, 2**20
_SIGNATURE = re.compile(
    rb"....(ftyp|moov|mdat|wide\0)|\x1a\x45\xdf\xa3|RIFF....AVI |\x30\x26\xb2\x75\x8e\x66"
    rb"|FLV\x01|\x06\x0e\x2b\x34|\0\0\x01\xba|LUCAM-RECORDER|YUV4MPEG2 |CI\x2c\0",
    re.DOTALL,
)
# Audio, HEIF, AVIF and Canon raw photos share MP4's signature.
_NON_VIDEO_BRAND = re.compile(rb"....ftyp(M4[ABP] |hei[cx]|mif1|avif|crx )", re.DOTALL)
_EBML_ID = re.compile(
    rb"(?P<parent>\x18\x53\x80\x67|\x1f\x43\xb6\x75)"  # Segment, Cluster
    rb"|[\x10-\x1f]...|\x58\x54|[\xa0\xa3\xa7\xab\xaf\xbf\xe7\xec]",
    re.DOTALL,
)
_REVERSED_BITS = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))


class Defect(NamedTuple):
    """The first element of a container that is incomplete or invalid."""

    offset: int  # bytes
    is_truncation: bool  # whether the file ends inside the element; otherwise it is invalid


class _Element(NamedTuple):
    size: int  # bytes, including the header
    header_size: int = 0  # nonzero if its children are to be checked


_Reader = Callable[[int, int], bytes]  # from an offset and a byte count


def _parse_mp4_box(header: bytes) -> _Element | None:
    size = int.from_bytes(header[8:16] if header[:4] == b"\0\0\0\1" else header[:4])
    return _Element(size) if size >= 8 and header[4:8].strip().isalnum() else None


def _parse_riff_chunk(header: bytes) -> _Element | None:
    if not header[:4].strip().isalnum():
        return None
    size = int.from_bytes(header[4:8], "little")
    if header[:4] == b"RIFF" or (header[:4] == b"LIST" and header[8:12] in (b"movi", b"rec ")):
        return _Element(8 + size if size < 2**32 - 1 else 12, 12)
    return _Element(8 + size + size % 2)


def _parse_ebml_element(header: bytes) -> _Element | None:
    if not (match := _EBML_ID.match(header)) or not header[match.end()]:
        return None
    length = 9 - header[match.end()].bit_length()
    header_size, unknown_size = match.end() + length, 2 ** (7 * length) - 1
    size = int.from_bytes(header[match.end() : header_size]) & unknown_size
    size = 0 if size == unknown_size else size  # a live recording omits the sizes of parents
    return _Element(header_size + size, header_size if match["parent"] else 0)


def _parse_flv_tag(header: bytes) -> _Element | None:
    if header.startswith(b"FLV"):
        return _Element(int.from_bytes(header[5:9]) + 4)
    return _Element(15 + int.from_bytes(header[1:4])) if header[0] & 31 in (8, 9, 15, 18) else None


def _parse_mpeg_packet(header: bytes) -> _Element | None:
    if not (match := re.match(rb"\0{2,}\x01([\xb9-\xff])", header[:40])):  # Video CD pads with 0
        return None
    start = match.end()
    if match[1] == b"\xb9":  # end code
        return _Element(start)
    if match[1] == b"\xba":  # pack header of MPEG-2 or MPEG-1
        return _Element(start + (10 + (header[start + 9] & 7) if header[start] & 64 else 8))
    return _Element(start + 2 + int.from_bytes(header[start : start + 2]))


def _parse_mxf_packet(header: bytes) -> _Element | None:
    length = header[16] - 128 if header[16] > 128 else 0
    size = int.from_bytes(header[17 : 17 + length]) if length else header[16]
    return _Element(17 + length + size) if header[:4] == b"\x06\x0e\x2b\x34" else None


def _check_elements(
    parse: Callable[[bytes], _Element | None], read: _Reader, size: int
) -> Defect | None:
    """Follow the elements that `parse` delimits through a file of `size` bytes."""
    offset = stated_size = 0
    while offset < size:
        if not (element := parse(read(offset, _HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))):
            return Defect(offset, False)
        if element.header_size < element.size and element.header_size:
            stated_size = max(stated_size, offset + element.size)
        if (next_offset := offset + (element.header_size or element.size)) > size:
            return Defect(offset, True)
        offset = next_offset
    return Defect(size, True) if stated_size > size else None


def _check_mp4(read: _Reader, size: int) -> Defect | None:
    defect = _check_elements(_parse_mp4_box, read, size)
    # Unless the file is fragmented, its index locates the frames, and a vendor's trailer is inert.
    is_trailer = defect and not defect.is_truncation and b"mvex" not in read(0, _BLOCK_BYTES)
    return None if is_trailer else defect


def _check_ogg(read: _Reader, size: int) -> Defect | None:
    offset, is_last_page = 0, False
    while offset < size:
        header = read(offset, 27 + 255).ljust(27)
        page_size = 27 + header[26] + sum(header[27 : 27 + header[26]])
        if len(page := read(offset, page_size)) < page_size:
            return Defect(offset, True)
        # Ogg's CRC is that of zlib with the opposite bit order, and without the inversions.
        content = (page[:22] + bytes(4) + page[26:]).translate(_REVERSED_BITS)
        checksum = (zlib.crc32(content, 2**32 - 1) ^ 2**32 - 1).to_bytes(4)
        if page[:4] != b"OggS" or checksum.translate(_REVERSED_BITS) != page[22:26]:
            return Defect(offset, False)
        offset, is_last_page = offset + page_size, bool(header[5] & 4)
    return None if is_last_page else Defect(size, True)


def _check_start_codes(read: _Reader, size: int) -> Defect | None:
    """Find a run of zeros that is not padding before a start code, in an elementary stream."""
    zeros = bytes(_HEADER_BYTES)
    for offset in range(0, size, _BLOCK_BYTES):
        block, end = read(offset, _BLOCK_BYTES + len(zeros)), 0
        while (start := block.find(zeros, end)) >= 0:
            end = len(block) - len(block[start:].lstrip(b"\0"))
            if (is_tail := offset + end == size) or block[end : end + 1] > b"\1":
                return Defect(offset + start, is_tail)
    return None


def _check_records(read: _Reader, start: int, end: int, stride: int, marker: int) -> Defect | None:
    """Require whole records of `stride` bytes from `start` to `end` that begin with `marker`."""
    block_size = stride * max(1, _BLOCK_BYTES // stride)
    for offset in range(start, end, block_size):
        markers = read(offset, min(block_size, end - offset))[::stride]
        if rest := markers.lstrip(bytes([marker])):
            return Defect(offset + stride * (len(markers) - len(rest)), False)
    return Defect(end - excess, True) if (excess := (end - start) % stride) else None


def _check_transport_stream(read: _Reader, size: int) -> Defect | None:
    head = read(0, _PROBE_BYTES)
    for stride, prefix_size in (188, 0), (192, 4), (204, 0):  # AVCHD prefixes an arrival time
        for start in prefix_size, *range(stride):  # a capture may begin inside a packet
            if set(head[start::stride]) == {0x47}:
                defect = _check_records(read, start, size, stride, 0x47)
                return None if defect == (size - stride + prefix_size, True) else defect
    return None


def _check_asf(read: _Reader, size: int) -> Defect | None:
    header_size = min(int.from_bytes(read(16, 8), "little"), size)
    if (position := read(0, min(header_size, _BLOCK_BYTES)).find(b"\xa1\xdc\xab\x8c")) < 0:
        return None
    stride = int.from_bytes(read(position + 92, 4), "little")  # in the File Properties object
    start, end = header_size + 50, header_size + int.from_bytes(read(header_size + 16, 8), "little")
    defect = None
    if stride and read(start, 1) == b"\x82":  # error correction flags, the same in every packet
        defect = _check_records(read, start, min(end, size), stride, 0x82)
    return defect or (Defect(size, True) if end > size else None)


def _check_gif(read: _Reader, size: int) -> Defect | None:
    def get_palette_size(flags: bytes) -> int:
        return 6 << (flags[0] & 7) if flags >= b"\x80" else 0

    offset = 13 + get_palette_size(read(10, 1))
    while (introducer := read(start := offset, 1)) in (b"!", b","):  # extension, image
        offset += 2 if introducer == b"!" else 11 + get_palette_size(read(offset + 9, 1))
        while (length := read(offset, 1)) > b"\0":
            offset += 1 + length[0]
        if (offset := offset + 1) > size:
            return Defect(start, True)
    return None if introducer == b";" else Defect(offset, not introducer)


def _check_y4m(read: _Reader, size: int) -> Defect | None:
    start = read(0, _PROBE_BYTES).find(b"\nFRAME\n") + 1
    for offset in range(start + 1, size, _BLOCK_BYTES) if start else ():
        if (position := read(offset, _BLOCK_BYTES + 5).find(b"FRAME\n")) >= 0:
            return Defect(size, True) if (size - start) % (offset + position - start) else None
    return None


def _check_dv(read: _Reader, size: int) -> Defect | None:
    excess = size % (144_000 if read(3, 1) >= b"\x80" else 120_000)  # frame sizes at 50 and 60 Hz
    return Defect(size - excess, True) if excess else None


def _check_mjpeg(read: _Reader, size: int) -> Defect | None:
    tail = read(max(0, size - _PROBE_BYTES), _PROBE_BYTES)
    is_complete = tail.rfind(b"\xff\xd9") > tail.rfind(b"\xff\xd8")  # end and start of image
    return None if is_complete else Defect(size - 1, True)


_CHECKS: dict[str, Callable[[_Reader, int], Defect | None]] = {
    "mov": _check_mp4,
    "avi": partial(_check_elements, _parse_riff_chunk),
    "matroska": partial(_check_elements, _parse_ebml_element),
    "flv": partial(_check_elements, _parse_flv_tag),
    "mpeg": partial(_check_elements, _parse_mpeg_packet),
    "ogg": _check_ogg,
    "mxf": partial(_check_elements, _parse_mxf_packet),
    "mpegts": _check_transport_stream,
    "asf": _check_asf,
    "gif": _check_gif,
    "yuv4mpegpipe": _check_y4m,
    "dv": _check_dv,
    "mjpeg": _check_mjpeg,
    "jpeg_pipe": _check_mjpeg,
    **dict.fromkeys(["h264", "hevc", "m4v", "mpegvideo"], _check_start_codes),
}


def find_defect(path: Path, format_name: str) -> Defect | None:
    """Return the first defect in the framing of `path`, whose FFmpeg demuxer is `format_name`."""
    if not (check := _CHECKS.get(format_name)):
        return None
    with path.open("rb") as file:

        def read(offset: int, count: int) -> bytes:
            file.seek(offset)
            return file.read(count)

        defect = check(read, path.stat().st_size)
    return defect if defect and defect.offset else None  # at 0, a wrapper precedes the container


def match_video_signature(path: Path) -> bool | None:
    """Return whether the signature of `path` is that of a video container, or None if unknown."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    return not _NON_VIDEO_BRAND.match(header) if _SIGNATURE.match(header) else None
