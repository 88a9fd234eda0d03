"""From a file's bytes, a path, a PIL image or an RGB array to an upright Photo."""

import importlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps

from agelens.arrays import Pixels
from agelens.errors import AgelensError, EmptyImageError, NotAnImageError, TooLargeError, UnreadableImageError
from agelens.limits import MAX_BYTES, MAX_PIXELS
from agelens.vision.photo import Photo

ImageSource = bytes | str | os.PathLike[str] | Image.Image | Pixels


@dataclass(frozen=True)
class Header:
    """What a file says of itself, before any pixel is decoded."""

    pixels: int
    format: str  # one of FORMATS
    decode_bytes: int  # about the most memory that decoding at full size takes, the RGB pixels included


Admit = Callable[[Header], None]  # it may wait, or refuse by raising an AgelensError

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
_AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
_ORIENTATION = ExifTags.Base.Orientation
# By EXIF orientation: whether to transpose, then OpenCV's code for the flip.
_UPRIGHT: dict[object, tuple[bool, int | None]] = {
    2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0),
}  # fmt: skip
_BYTES_A_PIXEL = {"JPEG": 6, "AVIF": 16, "HEIF": 12, "WEBP": 12}
_PIXELS_A_STRIP = 2**21
_SMALLEST_DRAFT = 960  # under this long side, decoding smaller saves less than a second decoding costs

# Named one by one: asking Pillow to find them would import all of its other plug-ins.
for _plugin in ("Jpeg", "Png", "WebP", "Avif", "Tiff", "Bmp", "Gif"):
    importlib.import_module(f"PIL.{_plugin}ImagePlugin")
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # a bad file is reported as an error instead
# malloc returns blocks this large to the system; it would keep smaller ones.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]
Image.MAX_IMAGE_PIXELS = None  # `decode` applies its own limit, which is a setting


def decode(
    source: ImageSource, max_bytes: int = MAX_BYTES, max_pixels: int = MAX_PIXELS, admit: Admit | None = None
) -> Photo:
    """Check the header now; the pixels are decoded when a stage first asks for them."""
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.shape[2:] != (3,) or not source.size:
            raise NotAnImageError(
                f"An array must be uint8 RGB of shape (height, width, 3), not {source.dtype} {source.shape}."
            )
        return Photo.of(np.ascontiguousarray(source))
    if isinstance(source, Image.Image):
        with _decoder_errors():
            return Photo.of(_rgb(ImageOps.exif_transpose(source)))
    if isinstance(source, bytes):
        return _from_bytes(source, max_bytes, max_pixels, admit)
    path = Path(source)
    check_size(path.stat().st_size, max_bytes)
    return _from_bytes(path.read_bytes(), max_bytes, max_pixels, admit)


def _from_bytes(data: bytes, max_bytes: int, max_pixels: int, admit: Admit | None) -> Photo:
    check_size(len(data), max_bytes)
    if not data:
        raise EmptyImageError("The file is empty.")
    if not any((accepts := Image.OPEN[name][1]) and accepts(data[:16]) for name in FORMATS):
        raise NotAnImageError("The file is not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF image.")
    with _decoder_errors():
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        format, (width, height) = image.format, image.size
        if width * height > max_pixels:
            raise TooLargeError(
                f"The image has {width} x {height} pixels; the limit is {max_pixels / 1e6:g} megapixels."
            )
        if admit:
            kind = "JPEG" if format == "MPO" else str(format)
            admit(Header(width * height, kind, width * height * _BYTES_A_PIXEL.get(kind, 8)))
        # Pillow's TIFF reader turns the picture itself.
        sideways, flip = _UPRIGHT.get(format != "TIFF" and image.getexif().get(_ORIENTATION), (False, None))

    def pixels(halvings: int) -> Pixels:
        # OpenCV decodes these two straight into an array: quicker, and in a third of the memory.
        with _decoder_errors(), closing(image):
            if format in ("JPEG", "MPO"):
                stored = _jpeg(data, min(halvings, (max(width, height) // _SMALLEST_DRAFT).bit_length() - 1))
            else:
                stored = _webp(data, image.has_transparency_data) if format == "WEBP" else _rgb(image)
        stored = cv2.transpose(stored) if sideways else stored
        return stored if flip is None else cv2.flip(stored, flip)

    return Photo(height, width, pixels) if sideways else Photo(width, height, pixels)


def _opencv(data: bytes, flags: int) -> Pixels:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("OpenCV could not decode it")
    return pixels


def _jpeg(data: bytes, halvings: int) -> Pixels:
    reduced = (0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8)
    return _opencv(data, reduced[min(max(halvings, 0), 3)] | _AS_STORED)


def _webp(data: bytes, transparent: bool) -> Pixels:
    if not transparent:
        return _opencv(data, _AS_STORED)
    return _rgb(Image.fromarray(cv2.cvtColor(_opencv(data, cv2.IMREAD_UNCHANGED), cv2.COLOR_BGRA2RGBA)))


def check_size(count: int, max_bytes: int) -> None:
    if count > max_bytes:
        raise TooLargeError(f"The file has {count:,} bytes; the limit is {max_bytes:,}.")


def _rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "F" and np.asarray(image).max() <= 1:
        image = image.point(lambda level: level * 255)
    rows = max(1, _PIXELS_A_STRIP // image.width)
    if rows >= image.height:
        return _opaque(image)
    # Strip by strip, a large photo is held twice at most, not four times.
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for top in range(0, image.height, rows):
        pixels[top : top + rows] = _opaque(image.crop((0, top, image.width, min(top + rows, image.height))))
    return pixels


def _opaque(image: Image.Image) -> Pixels:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


@contextmanager
def _decoder_errors() -> Iterator[None]:
    try:
        yield
    except AgelensError:
        raise
    except Exception as error:  # decoders raise many types, and their messages can quote the file
        raise UnreadableImageError("The image is truncated or damaged and cannot be decoded.") from error
