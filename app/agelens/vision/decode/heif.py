"""HEIC and AVIF, which share one container. The container holds the orientation, and overrules EXIF's."""

import io
import re
import struct
from collections.abc import Iterator

import numpy as np
import pillow_heif
from PIL import Image
from PIL.AvifImagePlugin import AvifImageFile

from agelens.arrays import Pixels
from agelens.vision.decode.colour import profile_for, rgb
from agelens.vision.decode.orientation import orientation_in
from agelens.vision.decode.stored import Stored

_ITEM = re.compile(rb"infe(?:\x02...(..)|\x03...(....))..(....)", re.DOTALL)  # its number, and its type
_PRIMARIES = re.compile(rb"colrnclx(..)", re.DOTALL)
_AV1_LAYOUT = re.compile(rb"av1C\x81.(.)", re.DOTALL)


def read(data: bytes) -> Stored:
    start, end = next(((start, end) for kind, start, end in _boxes(data) if kind == b"meta"), (0, 0))
    meta = data[start:end]
    _check_whole(data, meta[4:])
    coded = _PRIMARIES.search(meta)
    profile = profile_for(int.from_bytes(coded[1])) if coded else None
    # An item of an unknown type is passed over, where broken EXIF would be an error.
    without_exif = _ITEM.sub(lambda item: item[0][:-4] + b"skip" if item[3] == b"Exif" else item[0], meta)
    bare = b"".join((data[:start], without_exif, memoryview(data)[end:]))
    brands = data[8 : int.from_bytes(data[:4])]
    return _avif(bare, meta, profile) if b"avif" in brands or b"avis" in brands else _heic(bare, profile)


def _avif(data: bytes, meta: bytes, profile: bytes | None) -> Stored:
    image = AvifImageFile(io.BytesIO(data))
    alpha = image.has_transparency_data
    layouts = [found[0] for found in _AV1_LAYOUT.findall(meta)] or [0x40]
    planes = max(1 if each & 0x10 else 1.5 if each & 0x04 else 2 if each & 0x08 else 3 for each in layouts) + alpha
    depth = 2 if any(each & 0x40 for each in layouts) else 1
    return Stored(
        "AVIF",
        image.size,
        lambda _: rgb(_first_frame(AvifImageFile(io.BytesIO(data)))),
        9.5 + 1.5 * alpha + planes * depth,
        orientation_in(image.info.get("exif", b""), b""),  # Pillow gives the container's as EXIF
        image.info.get("icc_profile") or profile,
    )


def _first_frame(image: AvifImageFile) -> Image.Image:
    """Left to load it, Pillow refuses a frame of over half the host's pixel limit, such as a 48 MP photo."""
    most_pixels = min(2 * image.width * image.height + 2**20, 2**28)  # room for padding, up to libavif's own limit
    levels = image._decoder.get_frame(0, most_pixels)[0]
    del image._decoder
    return Image.frombytes(image.mode, image.size, levels)


def _heic(data: bytes, profile: bytes | None) -> Stored:
    def pixels(_: int) -> Pixels:
        file = pillow_heif.open_heif(data, remove_stride=False)
        if file.mode == "RGB":  # a copy, since the rows are padded and the decoder owns them
            rows = np.frombuffer(file.data, np.uint8).reshape(-1, file.stride)
            return rows[:, : 3 * file.size[0]].reshape(len(rows), -1, 3).copy()
        return rgb(file.to_pillow())

    file = pillow_heif.open_heif(data)
    planes = {420: 1.5, 422: 2}.get(file.info.get("chroma"), 3) + file.has_alpha
    bytes_a_pixel = 6 + 3 * file.has_alpha + 2 * planes * (2 if file.info["bit_depth"] > 8 else 1)
    return Stored("HEIF", file.size, pixels, bytes_a_pixel, None, file.info.get("icc_profile") or profile)


def _boxes(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each box's type, and where its contents start and end."""
    position = 0
    while position + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        start = position + (16 if size == 1 else 8)
        size = int.from_bytes(data[position + 8 : start]) if size == 1 else size or len(data) - position
        position = max(start, position + size)
        yield kind, start, position


def _check_whole(data: bytes, meta: bytes) -> None:
    """libheif leaves a tile that it cannot read blank, and reports nothing."""
    types = {int.from_bytes(short or long): kind for short, long, kind in _ITEM.findall(meta)}
    locations = next((meta[start:end] for kind, start, end in _boxes(meta) if kind == b"iloc"), b"")
    for item, end in _extent_ends(locations) if locations else ():
        # HEVC data never holds three zeros in a row; an unfinished download does.
        if types.get(item) == b"hvc1" and (end > len(data) or data[end - 4 : end] == bytes(4)):
            raise ValueError("a part of the picture is missing")


def _extent_ends(locations: bytes) -> Iterator[tuple[int, int]]:
    """From an `iloc` box: an item's number, and where each of its pieces ends in the file."""
    stream = io.BytesIO(locations)

    def number(size: int) -> int:
        if len(field := stream.read(size)) < size:
            raise ValueError("the list of items is cut short")
        return int.from_bytes(field)

    version, sizes = number(4) >> 24, number(2)
    offset_size, length_size, base_size, index_size = (sizes >> shift & 0xF for shift in (12, 8, 4, 0))
    for _ in range(number(4 if version == 2 else 2) if length_size else 0):
        item = number(4 if version == 2 else 2)
        elsewhere = (number(2) & 0xF if version else 0) | number(2)
        base = number(base_size)
        for _ in range(number(2)):
            number(index_size if version else 0)
            offset, length = number(offset_size), number(length_size)
            if length and not elsewhere:
                yield item, base + offset + length
