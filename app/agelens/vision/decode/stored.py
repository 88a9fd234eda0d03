"""What every format's reader gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from PIL import Image

from agelens.arrays import Pixels
from agelens.vision.unread import Unread

AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION


@dataclass(frozen=True)
class Stored:
    """A picture as its file holds it: not yet decoded, and not yet turned upright."""

    format: str
    size: tuple[int, int]
    pixels: Callable[[int], Pixels | Unread]  # RGB, halved at most that many times
    bytes_a_pixel: float  # the decoder's peak memory, as `python -m bench.decoding` measures it
    orientation: int | None = None  # EXIF's code
    profile: bytes | None = None  # ICC


def opencv(data: bytes, flags: int) -> Pixels:
    """Decodes straight into an array: quicker than Pillow, and in less memory."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError("OpenCV could not decode it")
    return pixels


def pillow_target(pixels: Pixels) -> Any:
    """Lets Pillow decode into (height, width, 4) bytes. NumPy's memory comes in large pages, so it fills sooner."""
    return Image.frombuffer("RGBA", pixels.shape[1::-1], pixels, "raw", "RGBA", 0, 1).im
