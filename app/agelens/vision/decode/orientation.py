"""Which way up a photo is stored, and turning it upright."""

import re
import struct
from contextlib import suppress

import cv2
from PIL import ExifTags

from agelens.arrays import Pixels
from agelens.vision.decode.directory import Tiff
from agelens.vision.unread import Unread

# By EXIF orientation: whether to transpose, then OpenCV's code for the flip.
_UPRIGHT: dict[object, tuple[bool, int | None]] = {
    2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0),
}  # fmt: skip
_IN_XMP = re.compile(rb"""tiff:Orientation(?:\s*=\s*["']|>)([1-8])""")
_EXIF_PREFIX = re.compile(rb"\A(?:Exif\0\0)*")


def orientation_in(exif: bytes, xmp: bytes) -> int | None:
    """EXIF's word comes first. Metadata that cannot be read says nothing."""
    exif = _EXIF_PREFIX.sub(b"", exif)
    if exif.startswith((b"II", b"MM")):
        with suppress(struct.error, OverflowError):
            tiff = Tiff(exif)
            if code := tiff.number(tiff.directory(tiff.first), ExifTags.Base.Orientation):
                return code
    found = _IN_XMP.search(xmp)
    return int(found[1]) if found else None


def is_sideways(orientation: object) -> bool:
    return _UPRIGHT.get(orientation, (False, None))[0]


def upright_when_read(pixels: Unread, orientation: object) -> Unread:
    sideways, flip = _UPRIGHT.get(orientation, (False, None))
    height, width = pixels.shape[::-1] if sideways else pixels.shape

    def read(rows: slice, columns: slice) -> Pixels:
        rows = slice(height - rows.stop, height - rows.start) if flip in (0, -1) else rows
        columns = slice(width - columns.stop, width - columns.start) if flip in (1, -1) else columns
        return upright(pixels[columns, rows] if sideways else pixels[rows, columns], orientation)

    return Unread((height, width), read)


def upright(pixels: Pixels, orientation: object) -> Pixels:
    sideways, flip = _UPRIGHT.get(orientation, (False, None))
    if flip is None:
        return cv2.transpose(pixels) if sideways else pixels
    if not sideways:
        return cv2.flip(pixels, flip)
    turned = cv2.transpose(pixels)
    return cv2.flip(turned, flip, turned)  # in place, so that the photo is held twice at most
