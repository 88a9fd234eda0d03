"""Which reader a file's first bytes call for, and the readers that need only a few lines."""

import io
import re
from collections.abc import Callable

import cv2
from PIL import Image
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.WebPImagePlugin import WebPImageFile

from agelens.arrays import Pixels
from agelens.errors import NotAnImageError
from agelens.vision.decode import heif, jpeg, png, tiff
from agelens.vision.decode.colour import rgb
from agelens.vision.decode.orientation import orientation_in
from agelens.vision.decode.stored import AS_STORED, Stored, opencv


def _webp(data: bytes) -> Stored:
    image = WebPImageFile(io.BytesIO(data))
    transparent, info = image.has_transparency_data, image.info

    def pixels(_: int) -> Pixels:
        if not transparent:
            return opencv(data, AS_STORED)
        return rgb(Image.fromarray(cv2.cvtColor(opencv(data, cv2.IMREAD_UNCHANGED), cv2.COLOR_BGRA2RGBA)))

    orientation = orientation_in(info.get("exif", b""), info.get("xmp", b""))
    bytes_a_pixel = 16 if image.is_animated else 12 if transparent else 8
    return Stored("WEBP", image.size, pixels, bytes_a_pixel, orientation, info.get("icc_profile"))


class _FirstFrame(GifImageFile):
    """Never prepares for a second frame, which would take a whole picture's memory before the size is checked."""

    disposal_method = property(lambda _: 0, lambda _, __: None)


def _gif(data: bytes) -> Stored:
    return Stored("GIF", _FirstFrame(io.BytesIO(data)).size, lambda _: rgb(_FirstFrame(io.BytesIO(data))), 5)


def _bmp(data: bytes) -> Stored:
    return Stored("BMP", BmpImageFile(io.BytesIO(data)).size, lambda _: rgb(BmpImageFile(io.BytesIO(data))), 7.5)


_READERS = [
    (re.compile(start, re.DOTALL), reader)
    for start, reader in (
        (rb"\xff\xd8\xff", jpeg.read),
        (rb"\x89PNG\r\n\x1a\n", png.read),
        (rb"RIFF....WEBPVP8", _webp),
        (rb"....ftyp(?:avi[fs]|he[iv][cxms]|mif1|msf1)", heif.read),
        (rb"(?:II|MM)(?:[*+]\0|\0[*+])", tiff.read),
        (rb"BM", _bmp),
        (rb"GIF8[79]a", _gif),
    )
]


def reader_for(data: bytes) -> Callable[[bytes], Stored]:
    for start, reader in _READERS:
        if start.match(data):
            return reader
    raise NotAnImageError("The file is not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF image.")
