"""The flat, shape-free sheet on which skin ages: the appearance model's mesh plus a forehead and a rim."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from agelens.aging import points as scheme
from agelens.aging.mesh import Raster, close_up
from agelens.arrays import Floats, Integers, Pixels
from agelens.vision.photo import Photo

SIDE = 256
FINE = 3.5  # pixels of the sheet: a blur this wide parts wrinkles from shading
FOREHEAD = slice(scheme.COUNT, scheme.COUNT + 7)
RIM = slice(FOREHEAD.stop, None)  # stays in place, so that a new shape fades into the photo
_LOG = np.log(np.arange(256, dtype=np.float32) + 12)  # the offset keeps noise in the shadows small
LUMA = np.array([0.3, 0.59, 0.11], np.float32)


def log_levels(pixels: Pixels) -> Floats:
    """In logs, aging is a sum, and the same for light and dark skin and any exposure."""
    return cv2.LUT(pixels, _LOG)


def blurred(image: Floats, width: float) -> Floats:
    return cv2.GaussianBlur(image, (0, 0), width)


@dataclass(frozen=True)
class Sheet:
    mean_shape: Floats  # (68, 2), in the unit square
    extension: Floats  # (all points, 68): each point as a mix of the found ones
    triangles: Integers

    @cached_property
    def points(self) -> Floats:
        points: Floats = self.extension @ self.mean_shape * SIDE
        return points

    @cached_property
    def raster(self) -> Raster:
        return Raster.of(self.points, self.triangles, SIDE, SIDE)

    def flattened(self, photo: Photo, points: Floats) -> Pixels:
        pixels, inside = close_up(photo, points, self.mean_shape, SIDE)
        return self.raster.sample(pixels, self.extension @ inside)

    def region(self, indices: list[int], grow: int = 0, soften: float = 0.0) -> Floats:
        """1 on the hull of some points, grown or shrunk by `grow` pixels."""
        mask: Floats = np.zeros((SIDE, SIDE), np.float32)
        cv2.fillConvexPoly(mask, cv2.convexHull(self.points[indices].round().astype(np.int32)), [1.0])
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * abs(grow) + 1,) * 2)
        mask = (cv2.dilate if grow > 0 else cv2.erode)(mask, disc)
        return blurred(mask, soften) if soften else mask

    @cached_property
    def face(self) -> Floats:
        """Fades out across the outline. The eyes and the open mouth are left as they are."""
        mask = self.region(list(range(FOREHEAD.stop)), 0, 3)
        for opening in (*scheme.EYES, [*scheme.MOUTH_CORNERS, *scheme.INNER_LIPS[0], *scheme.INNER_LIPS[1]]):
            mask *= 1 - self.region(opening, 2, 1.2)
        return mask

    @cached_property
    def inner_face(self) -> Floats:
        """Well clear of hair and background."""
        return self.face * self.region(list(range(FOREHEAD.stop)), -6, 3.5)

    @cached_property
    def skin(self) -> Floats:
        """The face without its features."""
        mask = self.inner_face.copy()
        for feature in (*scheme.BROWS, *scheme.EYES, scheme.NOSTRILS, scheme.LIPS):
            mask *= 1 - self.region(feature, 3, 1.5)
        return mask

    def evened(self, change: Floats) -> Floats:
        """Without what would shift the skin's tone or the photo's light; `change` is (SIDE, SIDE, channels)."""
        mean = np.tensordot(self.skin, change, 2) / self.skin.sum()
        evened: Floats = change - np.tile(mean, (SIDE, 1))  # a whole row broadcasts much faster than one colour
        return evened
