"""From any mode and depth to 8-bit RGB, and the colour profile that then describes those pixels."""

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from agelens.arrays import Pixels

MAX_PROFILE_BYTES = 2**22
_PIXELS_A_STRIP = 2**21
# By the code for colour primaries in ITU-T H.273: a name, then red, green and blue in XYZ adapted to D50.
_WIDE_GAMUTS = {
    9: ("BT.2020", (0.6735, 0.2790, -0.0019), (0.1657, 0.6753, 0.0300), (0.1250, 0.0456, 0.7968)),
    12: ("Display P3", (0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)),
}


def rgb(image: Image.Image, profile: bytes | None = None) -> Pixels:
    """Transparency lies on white. Only CMYK is converted through `profile`: its levels mean little without one."""
    if image.mode.startswith(("I", "F")):  # deep grey, which `convert` would clip at 255
        return eight_bit(np.asarray(image))
    convert = _from_inks(profile) if image.mode == "CMYK" and profile else _opaque
    width, height = image.size
    if width * height <= _PIXELS_A_STRIP:
        return convert(image)
    return _by_strips(width, height, lambda top, bottom: convert(image.crop((0, top, width, bottom))))


def eight_bit(levels: NDArray[Any]) -> Pixels:
    """Deep grey or RGB. Cameras and scanners put 10, 12 or 14 bits into 16, so the levels themselves give the range."""
    black, white = _range(levels)

    def strip(top: int, bottom: int) -> Pixels:
        scaled = (np.nan_to_num(levels[top:bottom].astype(np.float32)).clip(black, white) - black) / (white - black)
        return np.atleast_3d(np.minimum(scaled * 256, 255).astype(np.uint8))

    return _by_strips(levels.shape[1], levels.shape[0], strip)


def _range(levels: NDArray[Any]) -> tuple[float, float]:
    if levels.dtype.kind == "f":
        sample = levels[:: 1 + len(levels) // 512, :: 1 + levels.shape[1] // 512]
        low, high = np.percentile(np.append(sample[np.isfinite(sample)], np.zeros(1)), (1, 99)).tolist()
        if high < 16:  # 0 to 1, perhaps with highlights beyond
            return min(low, 0), max(high, 1)
    else:
        low, high = int(levels.min()), int(levels.max())
    black = min(low, 0)
    bits = max(8, int(high - black).bit_length())
    return black, black + 2 ** (bits + bits % 2)


def _by_strips(width: int, height: int, strip: Callable[[int, int], Pixels]) -> Pixels:
    """Strip by strip, a large photo is held twice at most, not four times."""
    pixels, rows = np.empty((height, width, 3), np.uint8), max(1, _PIXELS_A_STRIP // width)
    for top in range(0, height, rows):
        pixels[top : top + rows] = strip(top, min(top + rows, height))
    return pixels


def _opaque(image: Image.Image) -> Pixels:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_inks(profile: bytes) -> Callable[[Image.Image], Pixels]:
    from PIL import ImageCms

    with suppress(ImageCms.PyCMSError):  # a broken profile is as none
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), "CMYK", "RGB")
        return lambda image: np.asarray(transform.apply(image))
    return _opaque


def rgb_profile(profile: object) -> bytes | None:
    """The profile, if it is whole and is one for RGB pixels."""
    if not isinstance(profile, bytes) or profile[16:20] != b"RGB " or profile[36:40] != b"acsp":
        return None
    size = int.from_bytes(profile[:4])
    return profile[:size] if 128 < size <= min(len(profile), MAX_PROFILE_BYTES) else None


@cache
def profile_for(primaries: int) -> bytes | None:
    """An ICC profile for a file that names its wide gamut by a code: sRGB's curve with other primaries."""
    if primaries not in _WIDE_GAMUTS:
        return None
    from PIL import ImageCms

    name, *colours = _WIDE_GAMUTS[primaries]
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = bytearray(srgb.replace("sRGB built-in".encode("utf-16-be"), name.ljust(13).encode("utf-16-be")))
    struct.pack_into(">6H", profile, 24, 2000, 1, 1, 0, 0, 0)  # a fixed date, so that an output is the same each time
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colours, strict=True):
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(each * 2**16) for each in xyz))
    return bytes(profile)
