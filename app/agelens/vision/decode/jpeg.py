"""JPEG, decoded no finer than is asked for."""

import io
import re
import struct
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import cv2
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from agelens.arrays import Pixels
from agelens.vision.decode.colour import rgb
from agelens.vision.decode.orientation import orientation_in
from agelens.vision.decode.stored import AS_STORED, Stored, opencv
from agelens.vision.decode.top_down import MOST_PIXELS, TopDown
from agelens.vision.unread import Unread

_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")  # those that a length follows
_FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_BASELINE, _PROGRESSIVE = 0xC0, {0xC2, 0xCA}
_SCAN, _APP1, _APP2, _ADOBE = 0xDA, 0xE1, 0xE2, 0xEE
_END = b"\xff\xd9"
_REDUCED = (0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8)
_SMALLEST_DRAFT = 960  # under this long side, decoding smaller saves less than a second decoding costs
# Arbitrary data for the decoder to go on with, whichever restart marker it expects next.
_FILLER = b"".join(bytes(range(255)) + bytes((0xFF, 0xD0 + restart % 8)) for restart in range(9))
_LAST_ROWS = 18  # one row of blocks, and what smoothing carries over from it


class _Segment(NamedTuple):
    marker: int
    start: int
    body: bytes


def read(data: bytes) -> Stored:
    header = list(takewhile(lambda segment: segment.marker != _SCAN, _segments(data)))
    frame = next(segment for segment in header if segment.marker in _FRAMES)
    height, width, components = struct.unpack_from(">xHHB", frame.body)

    def metadata(marker: int, name: bytes) -> list[bytes]:
        return [each.body[len(name) :] for each in header if each.marker == marker and each.body.startswith(name)]

    exif, xmp = (b"".join(metadata(_APP1, name)) for name in (b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"))
    profile = b"".join(part[2:] for part in sorted(metadata(_APP2, b"ICC_PROFILE\0")))
    scans_start = header[-1].start + 4 + len(header[-1].body)
    has_end = data.rfind(_END, scans_start) >= 0
    by_opencv = has_end and not (components == 4 and profile)

    def bare() -> bytes:
        needed = b"".join(data[each.start : each.start + 4 + len(each.body)] for each in header if _is_needed(each))
        return data[:2] + needed + data[scans_start:].rstrip(b"\0")  # an unfinished download ends in zeros

    def pixels(halvings: int) -> Pixels | Unread:
        halvings = max(0, min(halvings, 3, (max(width, height) // _SMALLEST_DRAFT).bit_length() - 1))
        if by_opencv:
            at_once = partial(opencv, data, _REDUCED[halvings] | AS_STORED)
            plain = frame.marker == _BASELINE and components == 3 and not metadata(_ADOBE, b"")
            if plain and max(width, height) >= 2 * _SMALLEST_DRAFT and width * height <= MOST_PIXELS:
                shape = -(-height >> halvings), -(-width >> halvings)
                return Unread(shape, TopDown(lambda: _drafted(bare(), frame, halvings), shape, at_once))
            return at_once()
        # Pillow applies a profile, and unlike OpenCV prints nothing about a missing end.
        if not has_end and not _lacks_only_its_end(bare(), frame):
            raise ValueError("too much of it is missing")
        return rgb(_drafted(bare() + _END, frame, halvings), profile)

    # A progressive file's coefficients are all held until its last scan.
    bytes_a_pixel = (6 if by_opencv else 7.5) + (2 * components - 2 if frame.marker in _PROGRESSIVE else 0)
    return Stored("JPEG", (width, height), pixels, bytes_a_pixel, orientation_in(exif, xmp), profile)


def _segments(data: bytes) -> Iterator[_Segment]:
    position = 2
    while found := _MARKER.search(data, position):
        start = found.start()
        position = start + 2 + max(2, int.from_bytes(data[start + 2 : start + 4]))
        yield _Segment(data[start + 1], start, data[start + 4 : position])


def _is_needed(segment: _Segment) -> bool:
    return segment.marker < 0xE0 or segment.marker == _ADOBE  # Adobe's segment names the colour transform


def _drafted(data: bytes, frame: _Segment, halvings: int) -> JpegImageFile:
    image = JpegImageFile(io.BytesIO(data))
    if (image.height, image.width) != struct.unpack_from(">xHH", frame.body):
        raise ValueError("it has a second size, which no limit has seen")
    image.draft(None, (max(1, image.width >> halvings), max(1, image.height >> halvings)))
    return image


def _lacks_only_its_end(data: bytes, frame: _Segment) -> bool:
    """Every scan has begun, and whatever might have followed could change only the last rows."""
    unfinished = {(component, index) for component in frame.body[6::3] for index in range(64)}
    for scan in (segment.body for segment in _segments(data) if segment.marker == _SCAN):
        first, last, precision = scan[-3:] if frame.marker in _PROGRESSIVE else (0, 63, 0)
        if not precision & 0xF:
            unfinished -= {(component, index) for component in scan[1:-3:2] for index in range(first, last + 1)}
    if unfinished:
        return False
    ended, continued = (rgb(_drafted(data + tail, frame, 1)) for tail in (_END, _FILLER + _END))
    sure = len(ended) - max(_LAST_ROWS // 2, len(ended) // 100)
    return sure > 0 and np.array_equal(ended[:sure], continued[:sure])
