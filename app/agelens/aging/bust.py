"""A working copy of the head and neck, at a bounded resolution, whose changes go back into the full-size photo."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from agelens.aging import points as scheme
from agelens.aging.matte import mean_around, ramp
from agelens.aging.mesh import reduced, strips
from agelens.aging.parts import BEARD, HAIR, PARTS, SKIN, Parts, placed
from agelens.aging.skin import LUMA, blurred
from agelens.arrays import Floats, Pixels
from agelens.vision.geometry import fitted_frame, square_frame, to_photo, within

_USUAL_UNIT, _LARGEST_UNIT = 160, 360  # pixels across the aging model's unit square
_NOISE_SIDE = 256
_MEASURED_SIDE, _SHARP_EDGE = 100, 1.0  # pixels across the features, and across an edge of a sharp photo


def luma(colours: Floats) -> Floats:
    return cv2.transform(colours, LUMA[None])


@cache
def _noise() -> Floats:
    return np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE), np.float32)


@dataclass(frozen=True)
class Bust:
    box: tuple[slice, slice]  # in the photo
    colours: Floats  # (height, width, 3)
    chances: list[Floats]  # of each part
    points: Floats  # (68, 2), on `colours`
    frame: Floats  # of the aging model's unit square, likewise

    @classmethod
    def of(cls, pixels: Pixels, points: Floats, mean_shape: Floats, parts: Parts) -> Bust:
        cells = np.argwhere(parts.chances.max(axis=2) > 0.1)[:, ::-1] + 0.5
        covered = np.vstack([to_photo(parts.frame, cells / len(parts.chances)), points])
        unit = math.hypot(*fitted_frame(mean_shape, points)[:, 0])
        corner = np.maximum(covered.min(axis=0) - 0.07 * unit, 0).astype(int)
        end = np.minimum(covered.max(axis=0) + 0.07 * unit, pixels.shape[1::-1]).astype(int)
        box = np.s_[corner[1] : end[1], corner[0] : end[0]]
        small, stretch = reduced(pixels[box], np.clip(unit / 3, _USUAL_UNIT, _LARGEST_UNIT) / unit)
        chances = [parts.on(part, corner, stretch, small.shape[1::-1]) for part in PARTS]
        inside = (points - corner) * stretch
        return cls(box, small.astype(np.float32), chances, inside, fitted_frame(mean_shape, inside))

    @cached_property
    def unit(self) -> float:
        return math.hypot(*self.frame[:, 0])

    @cached_property
    def size(self) -> tuple[int, int]:
        return self.colours.shape[1], self.colours.shape[0]

    @cached_property
    def luma(self) -> Floats:
        return luma(self.colours)

    @cached_property
    def places(self) -> tuple[Floats, Floats]:
        """How far across and down the unit square each pixel is."""
        columns, rows = (np.arange(each, dtype=np.float32) + 0.5 for each in self.size)
        across, down = (
            a * columns + (b * rows + c)[:, None] for a, b, c in cv2.invertAffineTransform(self.frame).tolist()
        )
        return across, down

    @cached_property
    def bare(self) -> Floats:
        """Skin that is surely not under hair."""
        sure = ramp(self.chances[SKIN] - self.chances[HAIR] - 2 * self.chances[BEARD], 0.3, 0.8)
        bare: Floats = sure * (1 - self.region(self.points[scheme.LIPS], 0.02))
        return bare

    @cached_property
    def skin(self) -> Floats:
        """The colour that bare skin has at each pixel, or would have."""
        return mean_around(self.colours, self.bare, 0.04 * self.unit)

    @cached_property
    def softness(self) -> float:
        """The width of the blur that the face's own edges have, in units, whether from focus or from few pixels."""
        features = within(self.frame, square_frame((0.5, 0.6), 0.5))
        matrix = features / (_MEASURED_SIDE, _MEASURED_SIDE, 1)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        face = cv2.warpAffine(self.luma, matrix, (_MEASURED_SIDE,) * 2, None, flags, cv2.BORDER_REPLICATE)
        near, far = (
            np.quantile(cv2.magnitude(cv2.Sobel(each, -1, 1, 0), cv2.Sobel(each, -1, 0, 1)), 0.98) + 1e-3
            for each in (face, blurred(face, 2))
        )
        # An edge of width w is as steep as 1 / w, and the widths of two blurs add as squares.
        width = 2 / math.sqrt(max((near / far) ** 2 - 1, 0.1))
        return math.sqrt(max(width**2 - _SHARP_EDGE**2, 0)) * 0.5 / _MEASURED_SIDE

    def region(self, points: Floats, soften: float) -> Floats:
        """1 on the hull of `points`, and fading to 0 within `soften` units outside it."""
        outside = np.ones(self.colours.shape[:2], np.uint8)
        cv2.fillConvexPoly(outside, cv2.convexHull(np.round((points - 0.5) * 4).astype(np.int32)), [0], shift=2)
        width = 2 * math.ceil(soften * self.unit / 2) + 1
        inside = 1 - cv2.erode(outside, np.ones((width, width), np.uint8))
        return cv2.blur(inside.astype(np.float32), (width, width))

    def noise(self, grain: float) -> Floats:
        """Of about unit strength and `grain` units in size. It is fixed to the face, so every age has the same."""
        tile = within(self.frame, square_frame((0, 0), max(grain, 1 / self.unit) * _NOISE_SIDE))
        return 1.5 * placed(_noise(), tile, self.size, cv2.BORDER_WRAP)

    def paint(self, pixels: Pixels, change: Floats, gain: Floats) -> None:
        """Adds `change` to the photo's `pixels`. The detail that this copy is too small for grows by `gain`."""
        region = pixels[self.box]
        if region.shape == change.shape:
            region[:] = cv2.add(region, change, dtype=cv2.CV_8U)
            return
        gains = cv2.merge([gain] * 3)
        for rows, (offset, factor) in strips(region, change - gains * self.colours, 1 + gains):
            region[rows] = cv2.add(region[rows] * factor, offset, dtype=cv2.CV_8U)
