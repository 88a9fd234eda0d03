"""Piecewise-affine warps over a triangle mesh, and the way between a photo and a smaller working copy."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from agelens.arrays import Floats, Integers, Pixels
from agelens.vision.geometry import fitted_frame, to_frame
from agelens.vision.photo import Photo, halved

_PIXELS_A_STRIP = 2**17  # full-size work goes strip by strip, so memory does not grow with the face


@dataclass(frozen=True)
class Raster:
    """For each pixel of a grid that a mesh covers, the corners of its triangle and their weights."""

    inside: Floats  # bool, (height, width)
    corners: Integers  # (3, pixels inside)
    weights: Floats

    @classmethod
    def of(cls, points: Floats, triangles: Integers, width: int, height: int) -> Raster:
        corners = np.concatenate([points[triangles], np.ones((len(triangles), 3, 1))], axis=2)
        solid = np.abs(np.linalg.det(corners)) > 1e-3
        triangles, corners = triangles[solid], corners[solid]
        owner = np.full((height, width), -1, np.int16)
        for number, outline in enumerate(np.round((corners[..., :2] - 0.5) * 16).astype(np.int32)):
            cv2.fillConvexPoly(owner, outline, [number], shift=4)
        rows, columns = np.nonzero(owner >= 0)
        index = owner[rows, columns]
        inverse = np.linalg.inv(corners).astype(np.float32).transpose(1, 2, 0).take(index, axis=2)
        weights = (
            inverse[0] * (columns + 0.5).astype(np.float32) + inverse[1] * (rows + 0.5).astype(np.float32) + inverse[2]
        )
        # A pixel on the edge of a sliver can lie well outside it.
        weights = weights.clip(-0.5, 1.5)
        return cls(owner >= 0, triangles.T.take(index, axis=1), weights / weights.sum(axis=0))

    def spread(self, values: Floats, outside: float = 0.0) -> Floats:
        """From (points, channels) to (height, width, channels)."""
        planes = np.full((values.shape[1], *self.inside.shape), outside, np.float32)
        for plane, column in zip(planes, values.T.astype(np.float32), strict=True):
            plane[self.inside] = (column.take(self.corners) * self.weights).sum(axis=0)
        spread: Floats = cv2.merge([*planes])
        return spread

    def sample(self, pixels: Pixels, points: Floats) -> Pixels:
        """`pixels`, warped so that `points` fall on this raster's own."""
        return cv2.remap(pixels, self.spread(points - 0.5), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def close_up(photo: Photo, points: Floats, reference: Floats, side: int) -> tuple[Pixels, Floats]:
    """An upright, anti-aliased crop in which `points` lie about where `reference` does in the unit square."""
    frame = fitted_frame(reference, points)
    return photo.crop(frame, side, border=cv2.BORDER_REPLICATE), to_frame(frame, points) * side


def reduced(region: Pixels, scale: float) -> tuple[Pixels, Floats]:
    """`region` at `scale` if that is smaller, and the exact scale across and down."""
    width, height = (max(1, round(side * min(scale, 1))) for side in region.shape[1::-1])
    small = region
    while small.shape[1] >= 4 * width:  # averaging areas is slow on many pixels
        small = halved(small)
    small = cv2.resize(small, (width, height), interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)
    return small, np.array([width, height]) / region.shape[1::-1]


def strips(region: Pixels, *fields: Floats) -> Iterator[tuple[slice, list[Floats]]]:
    """Some rows of `region` at a time, with the `fields` of its reduced copy enlarged to fit them."""
    height, width = region.shape[:2]
    across, down = fields[0].shape[1] / width, fields[0].shape[0] / height
    step, flags = max(1, _PIXELS_A_STRIP // width), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for start in range(0, height, step):
        size = width, min(step, height - start)
        place = np.array([[across, 0, (across - 1) / 2], [0, down, (start + 0.5) * down - 0.5]])
        enlarged = [cv2.warpAffine(field, place, size, None, flags, cv2.BORDER_REPLICATE) for field in fields]
        yield slice(start, start + step), enlarged
