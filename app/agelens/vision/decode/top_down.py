"""Decodes a large JPEG from its top, no further than the lowest row that is asked for. Faces are seldom low."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from agelens.arrays import Pixels
from agelens.vision.decode.stored import pillow_target

MOST_PIXELS = 2**25  # it takes a byte a pixel more than OpenCV, which the memory estimate's margin covers up to here
_BYTES_A_STEP = 2**16


class TopDown:
    """`at_once` gives the same pixels. It is quicker for all of them, and has the last word on a refused file."""

    def __init__(
        self, opened: Callable[[], JpegImageFile], shape: tuple[int, int], at_once: Callable[[], Pixels]
    ) -> None:
        self._opened, self._shape, self._at_once = opened, shape, at_once
        self._steps: Iterator[None] | None = None
        self._pixels: Pixels | None = None  # RGBX while there are steps

    def __call__(self, rows: slice, columns: slice) -> Pixels:
        if self._pixels is None:
            if (rows.stop - rows.start, columns.stop - columns.start) == self._shape:
                return self._at_once()
            self._pixels = np.zeros((*self._shape, 4), np.uint8)
            self._steps = _steps(self._opened, self._pixels)
        try:
            while self._steps and not self._pixels[rows.stop - 1, -1, 3]:  # the decoder sets each fourth byte
                next(self._steps)
        except Exception:  # Pillow raises many types
            self._steps = self._pixels = None
            self._pixels = self._at_once()
        if self._steps is None:
            return self._pixels[rows, columns]
        region = cv2.cvtColor(self._pixels[rows, columns], cv2.COLOR_RGBA2RGB)
        if region.shape[:2] == self._shape:
            self._steps = self._pixels = None  # the caller keeps it, and may need the memory to turn it
        return region


def _steps(opened: Callable[[], JpegImageFile], pixels: Pixels) -> Iterator[None]:
    """The loop of Pillow's `load`, which cannot pause."""
    image = opened()
    if image.size != pixels.shape[1::-1] or image.mode != "RGB":
        raise ValueError("Pillow reads another picture")
    decoder = Image._getdecoder(image.mode, "jpeg", image.tile[0].args, image.decoderconfig)
    decoder.setimage(pillow_target(pixels), (0, 0, *image.size))
    assert image.fp
    image.fp.seek(0)
    used, left = 0, b""
    while used >= 0 and (more := image.fp.read(_BYTES_A_STEP)):
        used, _ = decoder.decode(left := left + more)
        left = left[used:]
        yield
