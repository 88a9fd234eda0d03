"""A photo as a pyramid of resolutions, decoded no finer than its faces need."""

import copy
import math
from collections.abc import Callable

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels

FILL = 114  # the usual grey level beyond a photo's edge
GREY = (FILL, FILL, FILL)
_SOURCE_PIXELS_PER_CROP_PIXEL = 1.5
_ENLARGED_BELOW = 0.8  # source pixels a crop pixel; so few cannot alias
_Pyramid = dict[int, Pixels]  # by halvings; the finest was decoded, and the rest halved from it


class _Decodings:
    """Remembers what a decoder gave, each with the levels that were halved from it."""

    def __init__(self, long_side: int, decode: Callable[[int], Pixels]) -> None:
        self._long_side, self._decode = long_side, decode
        self._by_request: dict[int, _Pyramid] = {}

    def get(self, halvings: int) -> _Pyramid:
        for asked, pyramid in self._by_request.items():
            # A decoder that halved less often than it was allowed to can go no further.
            if halvings == asked or min(pyramid) < min(asked, halvings + 1):
                return pyramid
        pixels = self._decode(halvings)
        self._by_request[halvings] = {round(math.log2(self._long_side / max(pixels.shape[:2]))): pixels}
        return self._by_request[halvings]


class Photo:
    """Coordinates are those of the full-size, upright photo; pixel i covers [i, i + 1).

    `decode(halvings)` gives the pixels, halved at most that many times; it may be called more than once.
    No result depends on an earlier call: a photo is decoded as finely as each crop needs, and the one that `at`
    returns keeps to its own resolution.
    """

    def __init__(self, width: int, height: int, decode: Callable[[int], Pixels]) -> None:
        self.width, self.height = width, height
        self.profile: bytes | None = None  # the ICC profile of its RGB pixels, for pictures that are made from them
        self._decodings = _Decodings(max(width, height), decode)
        self._pyramids: tuple[_Pyramid, ...] = ()  # those that `at` chose, coarsest first

    @classmethod
    def of(cls, pixels: Pixels) -> "Photo":
        return cls(pixels.shape[1], pixels.shape[0], lambda _: pixels)

    def at(self, scale: float) -> "Photo":
        """The photo held at `scale` of its full resolution or more; itself, if it is already."""
        if self._pyramids and min(self._pyramids[-1]) <= _halvings(scale):
            return self
        finer = copy.copy(self)
        finer._pyramids = (*self._pyramids, self._decodings.get(_halvings(scale)))
        return finer

    def pixels(self, scale: float = 1.0) -> Pixels:
        """The smallest level of the pyramid that has `scale` of the full resolution."""
        return self.at(scale)._level(scale)

    def _level(self, scale: float) -> Pixels:
        """As `pixels`, but no finer than the resolution that is held."""
        if not self._pyramids:
            return self.pixels(scale)
        wanted = max(_halvings(scale), min(self._pyramids[-1]))
        levels = next(pyramid for pyramid in self._pyramids if min(pyramid) <= wanted)
        for level in range(max(levels), wanted):
            levels[level + 1] = halved(levels[level])
        return levels[wanted]

    def crop(self, frame: Floats, side: int, border: int = cv2.BORDER_CONSTANT, fill: int = FILL) -> Pixels:
        """An anti-aliased square; `frame` (2 x 3) maps the unit square onto the photo."""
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
            return np.full((side, side, 3), fill, np.uint8)
        size = side if math.hypot(ax, ay) < _ENLARGED_BELOW * side else 2 * side
        matrix = np.array([
            [ax / size, bx / size, x - left + (ax + bx) / (2 * size) - 0.5],
            [ay / size, by / size, y - top + (ay + by) / (2 * size) - 0.5],
        ])  # fmt: skip
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(region, matrix, (size, size), flags=flags, borderMode=border, borderValue=(fill,) * 3)
        return warped if size == side else cv2.resize(warped, (side, side), interpolation=cv2.INTER_AREA)


def _halvings(scale: float) -> int:
    return max(0, math.floor(-math.log2(scale)))


def halved(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    return cv2.resize(pixels, (max(1, width // 2), max(1, height // 2)))
