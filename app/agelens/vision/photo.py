"""A photo as a pyramid of resolutions, decoded no finer than its faces need."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels

GREY = (114, 114, 114)  # what every network sees beyond a photo's edge
_SOURCE_PIXELS_PER_CROP_PIXEL = 1.5
_ENLARGED_BELOW = 0.8  # source pixels a crop pixel; so few cannot alias


class Photo:
    """Coordinates are those of the full-size, upright photo; pixel i covers [i, i + 1).

    `decode(halvings)` gives the pixels, halved at most that many times.
    """

    def __init__(self, width: int, height: int, decode: Callable[[int], Pixels]) -> None:
        self.width, self.height = width, height
        self._decode = decode
        self._levels: dict[int, Pixels] = {}

    @classmethod
    def of(cls, pixels: Pixels) -> "Photo":
        return cls(pixels.shape[1], pixels.shape[0], lambda _: pixels)

    def pixels(self, scale: float = 1.0) -> Pixels:
        """The smallest level of the pyramid that has `scale` of the full resolution."""
        self.decode_to(scale)
        return self._level(scale)

    def decode_to(self, scale: float) -> bool:
        """Have at least `scale` of the full resolution at hand. True if that took a decoding."""
        if min(self._levels, default=math.inf) <= _halvings(scale):
            return False
        decoded = self._decode(_halvings(scale))
        self._levels[round(math.log2(max(self.width, self.height) / max(decoded.shape[:2])))] = decoded
        return True

    def _level(self, scale: float) -> Pixels:
        """As `pixels`, but content with the finest level that is decoded already."""
        if not self._levels:
            self.decode_to(scale)
        finest, wanted = min(self._levels), _halvings(scale)
        for level in range(finest + 1, wanted + 1):
            if level not in self._levels:
                self._levels[level] = halved(self._levels[level - 1])
        return self._levels[max(finest, wanted)]

    def crop(self, frame: Floats, side: int, border: int = cv2.BORDER_CONSTANT) -> Pixels:
        """An anti-aliased square, from the pixels at hand; `frame` (2 x 3) maps the unit square onto the photo."""
        (ax, bx, x), (ay, by, y) = frame.tolist()
        source = self._level(_SOURCE_PIXELS_PER_CROP_PIXEL * side / math.hypot(ax, ay))
        scale_x, scale_y = source.shape[1] / self.width, source.shape[0] / self.height
        ax, bx, x = ax * scale_x, bx * scale_x, x * scale_x
        ay, by, y = ay * scale_y, by * scale_y, y * scale_y
        # OpenCV warps only sources under 32,768 pixels a side, so it gets just the region.
        left, top = (max(0, int(o + min(a, 0) + min(b, 0)) - 2) for o, a, b in ((x, ax, bx), (y, ay, by)))
        right, bottom = (max(0, int(o + max(a, 0) + max(b, 0)) + 3) for o, a, b in ((x, ax, bx), (y, ay, by)))
        region = source[top:bottom, left:right]
        if not region.size:
            return np.full((side, side, 3), GREY, np.uint8)
        size = side if math.hypot(ax, ay) < _ENLARGED_BELOW * side else 2 * side
        matrix = np.array([
            [ax / size, bx / size, x - left + (ax + bx) / (2 * size) - 0.5],
            [ay / size, by / size, y - top + (ay + by) / (2 * size) - 0.5],
        ])  # fmt: skip
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(region, matrix, (size, size), flags=flags, borderMode=border, borderValue=GREY)
        return warped if size == side else cv2.resize(warped, (side, side), interpolation=cv2.INTER_AREA)


def _halvings(scale: float) -> int:
    return max(0, math.floor(-math.log2(scale)))


def halved(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    return cv2.resize(pixels, (max(1, width // 2), max(1, height // 2)))
