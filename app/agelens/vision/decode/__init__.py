"""From a file's bytes, a path, a file object, a PIL image or an RGB array to an upright Photo.

Each format's reader takes the orientation and the colour profile from the metadata and keeps the rest from the
decoder, so that broken or bulky metadata cannot cost a sound picture. Pillow's plug-ins are called directly:
`Image.open` would apply the host program's pixel limit and openers, which are not ours to change.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from agelens.arrays import Pixels
from agelens.errors import AgelensError, EmptyImageError, NotAnImageError, TooLargeError, UnreadableImageError
from agelens.limits import MAX_BYTES, MAX_PIXELS
from agelens.vision.decode.colour import rgb, rgb_profile
from agelens.vision.decode.formats import reader_for
from agelens.vision.decode.orientation import is_sideways, upright, upright_when_read
from agelens.vision.photo import Photo
from agelens.vision.unread import Unread

ImageSource = bytes | str | os.PathLike[str] | IO[bytes] | Image.Image | Pixels
_BYTES_A_READ = 2**20
_DECODER_BYTES = 2**25  # what a decoder takes whatever the photo's size
_TURNING_BYTES_A_PIXEL = 6


@dataclass(frozen=True)
class Header:
    """What a file says of itself, before any pixel is decoded."""

    pixels: int
    format: str  # JPEG, PNG, WEBP, AVIF, HEIF, TIFF, BMP or GIF
    decode_bytes: int  # about the most memory that decoding at full size takes, the RGB pixels included


Admit = Callable[[Header], None]  # it may wait, or refuse by raising an AgelensError


def decode(
    source: ImageSource, max_bytes: int = MAX_BYTES, max_pixels: int = MAX_PIXELS, admit: Admit | None = None
) -> Photo:
    """Check the header now; a file's pixels are decoded when a stage first asks for them."""
    if isinstance(source, np.ndarray):
        return _from_array(source, max_pixels)
    if isinstance(source, Image.Image):
        return _from_pillow(source, max_pixels)
    if isinstance(source, str | os.PathLike):
        with open(source, "rb", opener=_without_waiting) as file:
            check_size(os.fstat(file.fileno()).st_size, max_bytes)
            data = _contents(file, max_bytes)
    elif isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
    elif hasattr(source, "read"):
        data = _contents(source, max_bytes)
    else:
        raise NotAnImageError(
            f"A photo is a path, bytes, a binary file, a PIL image or an RGB array, not {type(source).__name__}."
        )
    return _from_bytes(data, max_bytes, max_pixels, admit)


def check_size(count: int, max_bytes: int) -> None:
    if count > max_bytes:
        raise TooLargeError(f"The file has {count:,} bytes; the limit is {max_bytes:,}.")


def _check_pixels(width: int, height: int, max_pixels: int) -> None:
    if width <= 0 or height <= 0:
        raise UnreadableImageError("The image has no pixels.")
    if width * height > max_pixels:
        raise TooLargeError(f"The image has {width} x {height} pixels; the limit is {max_pixels / 1e6:g} megapixels.")


def _without_waiting(path: str, flags: int) -> int:
    """A named pipe that nobody writes to reads as empty, where a plain `open` would wait for ever."""
    if os.name != "posix":
        return os.open(path, flags)
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def _contents(file: IO[bytes], max_bytes: int) -> bytes:
    """Reads at most one byte past the limit. A stream may give less than it is asked for."""
    if isinstance(file.read(0), str):
        raise NotAnImageError("The file is open as text. Open it in binary mode, with 'rb'.")
    parts, allowed = [], max_bytes + 1
    while allowed and (part := file.read(min(allowed, _BYTES_A_READ))):
        parts.append(part)
        allowed -= len(part)
    if not allowed:
        raise TooLargeError(f"The file has more than the limit of {max_bytes:,} bytes.")
    return b"".join(parts)


def _from_array(pixels: Pixels, max_pixels: int) -> Photo:
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise NotAnImageError(
            f"An array must be uint8 RGB of shape (height, width, 3), not {pixels.dtype} {pixels.shape}."
        )
    _check_pixels(pixels.shape[1], pixels.shape[0], max_pixels)
    return Photo.of(np.ascontiguousarray(pixels))


def _from_pillow(image: Image.Image, max_pixels: int) -> Photo:
    _check_pixels(*image.size, max_pixels)
    with _decoder_errors():
        image.load()  # first, since loading a TIFF turns it and clears its orientation
        pixels = rgb(image, image.info.get("icc_profile"))
    orientation = None
    with suppress(Exception):  # broken EXIF raises many types
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    photo = Photo.of(upright(pixels, orientation))
    photo.profile = rgb_profile(image.info.get("icc_profile"))
    return photo


def _from_bytes(data: bytes, max_bytes: int, max_pixels: int, admit: Admit | None) -> Photo:
    check_size(len(data), max_bytes)
    if not data:
        raise EmptyImageError("The file is empty.")
    with _decoder_errors():
        stored = reader_for(data)(data)
    width, height = stored.size
    _check_pixels(width, height, max_pixels)
    if admit:
        peak = width * height * max(stored.bytes_a_pixel, _TURNING_BYTES_A_PIXEL)
        admit(Header(width * height, stored.format, round(peak) + 2 * len(data) + min(_DECODER_BYTES, round(peak))))

    @_decoder_errors()
    def pixels(halvings: int) -> Pixels | Unread:
        decoded = stored.pixels(halvings)
        if isinstance(decoded, Unread):
            return upright_when_read(replace(decoded, read=_decoder_errors()(decoded.read)), stored.orientation)
        return upright(decoded, stored.orientation)

    photo = Photo(height, width, pixels) if is_sideways(stored.orientation) else Photo(width, height, pixels)
    photo.profile = rgb_profile(stored.profile)
    return photo


@contextmanager
def _decoder_errors() -> Iterator[None]:
    try:
        yield
    except AgelensError:
        raise
    except Image.DecompressionBombError as error:
        raise TooLargeError("The image has more pixels than this program's limit for Pillow allows.") from error
    except Exception as error:  # decoders raise many types, and their messages can quote the file
        raise UnreadableImageError("The image is truncated or damaged and cannot be decoded.") from error
