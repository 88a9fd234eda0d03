"""A photo as a pyramid of resolutions, decoded no finer than its faces need."""

import copy
import math
from collections.abc import Callable

import cv2
import numpy as np

from agelens.arrays import Floats, Pixels
from agelens.vision.unread import Unread, whole

FILL = 114  # the usual grey level beyond a photo's edge
GREY = (FILL, FILL, FILL)
_SOURCE_PIXELS_PER_CROP_PIXEL = 1.5
_ENLARGED_BELOW = 0.8  # source pixels a crop pixel; so few cannot alias
_MOST_DECODINGS = 2  # one to search it, and one for the faces' detail
_Pyramid = dict[int, Pixels | Unread]  # by halvings; the finest was decoded, and the rest halved from it
_Decode = Callable[[int], Pixels | Unread]


class _Decodings:
    """Remembers what a decoder gave, each with the levels that were halved from it."""

    def __init__(self, long_side: int, decode: _Decode) -> None:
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

    def __init__(self, width: int, height: int, decode: _Decode) -> None:
        self.width, self.height = width, height
        self.profile: bytes | None = None  # the ICC profile of its RGB pixels, for pictures that are made from them
        self._decodings = _Decodings(max(width, height), decode)
        self._pyramids: tuple[_Pyramid, ...] = ()  # those that `at` chose, coarsest first

    @classmethod
    def of(cls, pixels: Pixels) -> Photo:
        return cls(pixels.shape[1], pixels.shape[0], lambda _: pixels)

    def holds(self, scale: float) -> bool:
        """Whether `at` would leave it as it is."""
        return len(self._pyramids) >= _MOST_DECODINGS or self._has(scale)

    def _has(self, scale: float) -> bool:
        return bool(self._pyramids) and min(self._pyramids[-1]) <= _halvings(scale)

    def at(self, scale: float) -> Photo:
        """The photo held at `scale` of its full resolution or more; itself, if it is already or was decoded twice."""
        return self if self.holds(scale) else self._decoded(scale)

    def _decoded(self, scale: float) -> Photo:
        finer = copy.copy(self)
        finer._pyramids = (*self._pyramids, self._decodings.get(_halvings(scale)))
        if not self._pyramids:  # the first is looked at all over; a finer one, perhaps only at the faces
            _read_whole(finer._pyramids[0])
        return finer

    def pixels(self, scale: float = 1.0) -> Pixels:
        """The smallest level of the pyramid that has `scale` of the full resolution."""
        photo = self if self._has(scale) else self._decoded(scale)
        return whole(photo._level(scale, all_of_it=True))

    def _level(self, scale: float, all_of_it: bool = False) -> Pixels | Unread:
        """As `pixels`, but no finer than the resolution that is held."""
        if not self._pyramids:
            return self.pixels(scale)
        wanted = max(_halvings(scale), min(self._pyramids[-1]))
        levels = next(pyramid for pyramid in self._pyramids if min(pyramid) <= wanted)
        if wanted in levels and not all_of_it:
            return levels[wanted]
        # Only an even size can be halved part by part with the same result.
        if all_of_it or any(side % 2 ** (wanted - min(levels)) for side in levels[min(levels)].shape[:2]):
            _read_whole(levels)
        for level in range(max(levels), wanted):
            finer = levels[level]
            levels[level + 1] = _halved_when_read(finer) if isinstance(finer, Unread) else halved(finer)
        return levels[wanted]

    def crop(self, frame: Floats, side: int, border: int = cv2.BORDER_CONSTANT, fill: int = FILL) -> Pixels:
        """An anti-aliased square; `frame` (2 x 3) maps the unit square onto the photo."""
        (ax, bx, x), (ay, by, y) = frame.tolist()
        source = self._level(_SOURCE_PIXELS_PER_CROP_PIXEL * side / math.hypot(ax, ay))
        scale_x, scale_y = source.shape[1] / self.width, source.shape[0] / self.height
        ax, bx, x = ax * scale_x, bx * scale_x, x * scale_x
        ay, by, y = ay * scale_y, by * scale_y, y * scale_y
        # OpenCV warps only sources under 32,768 pixels a side, so it gets just the region.
        (left, right), (top, bottom) = _span(x, ax, bx, source.shape[1]), _span(y, ay, by, source.shape[0])
        if top >= bottom or left >= right:
            return np.full((side, side, 3), fill, np.uint8)
        region = source[top:bottom, left:right]
        size = side if math.hypot(ax, ay) < _ENLARGED_BELOW * side else 2 * side
        matrix = np.array([
            [ax / size, bx / size, x - left + (ax + bx) / (2 * size) - 0.5],
            [ay / size, by / size, y - top + (ay + by) / (2 * size) - 0.5],
        ])  # fmt: skip
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(region, matrix, (size, size), flags=flags, borderMode=border, borderValue=(fill,) * 3)
        return warped if size == side else cv2.resize(warped, (side, side), interpolation=cv2.INTER_AREA)


def _span(origin: float, a: float, b: float, size: int) -> tuple[int, int]:
    """Along one axis, the pixels that a frame's corners enclose, and those that interpolation reads beside them."""
    corners = origin, origin + a, origin + b, origin + a + b
    return max(0, int(min(corners)) - 2), min(int(max(corners)) + 3, size)


def _read_whole(levels: _Pyramid) -> None:
    if isinstance(pixels := levels[finest := min(levels)], Unread):
        read = whole(pixels)
        levels.clear()
        levels[finest] = read


def _halved_when_read(pixels: Unread) -> Unread:
    def read(rows: slice, columns: slice) -> Pixels:
        return halved(pixels[2 * rows.start : 2 * rows.stop, 2 * columns.start : 2 * columns.stop])

    return Unread((pixels.shape[0] // 2, pixels.shape[1] // 2), read)


def _halvings(scale: float) -> int:
    return max(0, math.floor(-math.log2(scale)))


def halved(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    return cv2.resize(pixels, (max(1, width // 2), max(1, height // 2)))
