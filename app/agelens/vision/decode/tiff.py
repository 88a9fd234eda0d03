"""TIFF: its first page, but never a preview in place of the picture."""

import io
import math
import struct
from contextlib import nullcontext
from warnings import catch_warnings

import cv2
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from agelens.arrays import Pixels
from agelens.errors import NotAnImageError
from agelens.vision.decode.colour import eight_bit, rgb
from agelens.vision.decode.directory import Directory, Tiff
from agelens.vision.decode.orientation import orientation_in
from agelens.vision.decode.stored import AS_STORED, Stored, opencv

# The tags that say how the pixels are stored.
_LAYOUT = {
    256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 292, 293, 317, 320, 322, 323, 324, 325, 332, 338, 339, 347,
    *range(512, 522), 529, 530, 531, 532,
}  # fmt: skip
_RGB, _SENSOR_DATA = 2, {32803, 34892}  # photometric interpretations
_MOST_DIRECTORIES = 64


def read(data: bytes) -> Stored:
    tiff = Tiff(data)
    page = _picture(tiff)
    size = tiff.number(page, Tag.ImageWidth), tiff.number(page, Tag.ImageLength)
    profile = tiff.raw(page, Tag.InterColorProfile)
    bits, samples = tiff.number(page, Tag.BitsPerSample), tiff.number(page, Tag.SamplesPerPixel) or 1
    interleaved = tiff.number(page, Tag.PlanarConfiguration) != 2
    deep_rgb = bits > 8 and samples == 3 and interleaved and tiff.number(page, Tag.PhotometricInterpretation) == _RGB

    def pixels(_: int) -> Pixels:
        bare = tiff.with_only([entry for tag, entry in page.entries.items() if tag in _LAYOUT])
        if deep_rgb:  # Pillow would keep only the upper byte, and reads no floating-point colour
            return eight_bit(opencv(bare, AS_STORED | cv2.IMREAD_ANYDEPTH))
        # Pillow warns of a size that our own limit has allowed. The filter is the host's, so it is seldom touched.
        warned_of = size[0] * size[1] > (Image.MAX_IMAGE_PIXELS or math.inf)
        with catch_warnings(action="ignore", category=Image.DecompressionBombWarning) if warned_of else nullcontext():
            image = TiffImageFile(io.BytesIO(bare))
        if image.size != size:
            raise ValueError("its size is unclear")
        image.im = Image.new(image.mode, size, None).im  # left to allocate this, Pillow applies the host's limit
        return rgb(image, profile)

    # One compressed strip or tile is decoded whole, beside the picture.
    tile = tiff.number(page, Tag.TileWidth) * tiff.number(page, Tag.TileLength)
    piece = tile or size[0] * min(tiff.number(page, Tag.RowsPerStrip) or size[1], size[1])
    stored_bytes = max(1, bits / 8) * samples
    held = 2 * stored_bytes if deep_rgb else max(7.5, 3 * stored_bytes if samples == 1 else 0)
    bytes_a_pixel = held + max(4, stored_bytes) * piece / max(1, size[0] * size[1])
    orientation = tiff.number(page, Tag.Orientation) or orientation_in(data, tiff.raw(page, Tag.XMLPacket))
    return Stored("TIFF", size, pixels, bytes_a_pixel, orientation, profile)


def _picture(tiff: Tiff) -> Directory:
    first = tiff.directory(tiff.first)
    is_preview = tiff.number(first, Tag.NewSubfileType) & 1
    directories, seen = [first], {0, tiff.first}
    for directory in directories:
        for offset in (*tiff.numbers(directory, Tag.SubIFDs, _MOST_DIRECTORIES), directory.next):
            if offset not in seen and len(seen) <= _MOST_DIRECTORIES:
                seen.add(offset)
                try:
                    directories.append(tiff.directory(offset))
                except struct.error, OverflowError:
                    if is_preview:  # the picture itself may be what is missing
                        raise
    kinds = {tiff.number(each, Tag.PhotometricInterpretation) for each in directories}
    if kinds & _SENSOR_DATA or Tag.DNGVersion in first.entries or tiff.data[8:11] == b"CR\2":
        raise NotAnImageError("The file is a camera's RAW file, which is not read. Export it as JPEG or TIFF.")
    if not is_preview:
        return first
    return max(directories, key=lambda each: tiff.number(each, Tag.ImageWidth) * tiff.number(each, Tag.ImageLength))
