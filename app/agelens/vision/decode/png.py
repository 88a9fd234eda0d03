"""PNG. An animation gives its still image."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from agelens.arrays import Pixels
from agelens.vision.decode.colour import MAX_PROFILE_BYTES, eight_bit, profile_for, rgb
from agelens.vision.decode.orientation import orientation_in
from agelens.vision.decode.stored import AS_STORED, Stored, opencv, pillow_target

_PICTURE = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"}
_XMP, _EXIF_AS_TEXT = b"XML:com.adobe.xmp", b"Raw profile type exif"
_SEARCHED_BYTES = 2**22  # of a text, for the orientation
_DEEP_RGB = b"\x10\x02"  # the header's depth and colour type


def read(data: bytes) -> Stored:
    picture: list[bytes | memoryview] = [data[:8]]
    metadata: dict[bytes, memoryview] = {}  # the first chunk of each kind, or text of each keyword
    for kind, chunk in _chunks(data):
        if kind in _PICTURE:
            picture.append(chunk)
        else:
            metadata.setdefault(bytes(chunk[8:88]).partition(b"\0")[0] if kind.endswith(b"Xt") else kind, chunk)
    bare = b"".join(picture) if metadata else data
    image = PngImageFile(io.BytesIO(bare))
    deep_rgb = bare[24:26] == _DEEP_RGB and not image.has_transparency_data

    def pixels(_: int) -> Pixels:
        if deep_rgb:  # Pillow would keep only the upper byte
            return eight_bit(opencv(bare, AS_STORED | cv2.IMREAD_ANYDEPTH))
        return _decoded(PngImageFile(io.BytesIO(bare)))

    exif, hexadecimal, xmp, profile, coded = (
        _contents(metadata[name]) if name in metadata else b""
        for name in (b"eXIf", _EXIF_AS_TEXT, _XMP, b"iCCP", b"cICP")
    )
    with suppress(ValueError):
        exif = exif or bytes.fromhex("".join(hexadecimal.decode().split("\n")[3:]))
    described = profile or profile_for(int.from_bytes(coded[:1]))
    return Stored("PNG", image.size, pixels, 12 if deep_rgb else 7.5, orientation_in(exif, xmp), described)


def _decoded(image: PngImageFile) -> Pixels:
    if image.mode not in ("RGB", "RGBA") or "transparency" in image.info:
        return rgb(image)
    pixels = np.zeros((image.height, image.width, 4), np.uint8)
    image.im = pillow_target(pixels)
    image.load()
    opaque = image.mode == "RGB" or pixels[..., 3].min() == 255  # as a screenshot's alpha is
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if opaque else rgb(image)


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    start, kind = 8, b""
    while start + 8 <= len(data) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, memoryview(data)[start : start + length + 12]
        start += length + 12


def _contents(chunk: memoryview) -> bytes:
    """Without its keyword, and decompressed. Empty if it is broken."""
    kind, body = bytes(chunk[4:8]), bytes(chunk[8:-4])
    if kind in (b"eXIf", b"cICP"):
        return body
    body = body.partition(b"\0")[2]
    if kind == b"tEXt":
        return body
    compressed = kind != b"iTXt" or body.startswith(b"\1")
    body = body[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else body[1:]
    with suppress(zlib.error):
        most = MAX_PROFILE_BYTES if kind == b"iCCP" else _SEARCHED_BYTES
        return zlib.decompressobj().decompress(body, most) if compressed else body
    return b""
