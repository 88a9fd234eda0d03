"""The active appearance model (Cootes, Edwards and Taylor): one vector for a face's shape and grey texture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np

from agelens.aging.mesh import Raster, close_up
from agelens.aging.points import MIRRORED, PointFinder
from agelens.arrays import Floats, Integers, Pixels
from agelens.vision.descriptors import Description
from agelens.vision.geometry import fitted_frame, to_frame
from agelens.vision.photo import Photo
from agelens.vision.view import AlignedFace, View

TEXTURE_SIDE = 128  # of the unit square; the face fills about a third of it


@dataclass(frozen=True)
class ShapeFrame:
    """The mean shape, in the unit square, and warps to it."""

    mean_shape: Floats  # (68, 2)
    triangles: Integers

    @cached_property
    def raster(self) -> Raster:
        return Raster.of(self.mean_shape * TEXTURE_SIDE, self.triangles, TEXTURE_SIDE, TEXTURE_SIDE)

    def grey_close_up(self, photo: Photo, points: Floats) -> tuple[Pixels, Floats]:
        pixels, inside = close_up(photo, points, self.mean_shape, TEXTURE_SIDE)
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), inside

    def shape(self, points: Floats) -> Floats:
        """`points` without their place, size and tilt."""
        return to_frame(fitted_frame(self.mean_shape, points), points)

    def levels(self, grey: Pixels, points: Floats) -> Floats:
        levels: Floats = self.raster.sample(grey, points)[self.raster.inside].astype(np.float32)
        return levels

    def texture(self, grey: Pixels, points: Floats) -> Floats:
        levels = self.levels(grey, points)
        standard: Floats = (levels - levels.mean()) / (levels.std() + 1e-3)
        return standard

    def vector(self, grey: Pixels, points: Floats) -> Floats:
        return np.concatenate([self.shape(points).ravel(), self.texture(grey, points)], dtype=np.float32)

    def symmetric_vector(self, grey: Pixels, points: Floats) -> Floats:
        """Averaged with its mirror image, which cancels the turn of the head and light from the side."""
        mirror_image = cv2.flip(grey, 1), (points * (-1, 1) + (grey.shape[1], 0))[MIRRORED]
        mean: Floats = (self.vector(grey, points) + self.vector(*mirror_image)) / 2
        return mean


@dataclass(frozen=True)
class AppearanceModel:
    frame: ShapeFrame
    mean: Floats  # shape, then texture
    shape_weight: float  # makes shape vary as much as texture does
    modes: Floats  # (parameters, shape + texture), orthonormal; half precision

    @cached_property
    def _scale(self) -> Floats:
        return np.where(np.arange(len(self.mean)) < self.frame.mean_shape.size, self.shape_weight, 1).astype(np.float32)

    @cached_property
    def _modes(self) -> Floats:
        return self.modes.astype(np.float32)

    def parameters(self, vectors: Floats) -> Floats:
        parameters: Floats = (vectors - self.mean) * self._scale @ self._modes.T
        return parameters

    def fit(self, photo: Photo, points: Floats, symmetric: bool = True) -> Floats:
        vector = self.frame.symmetric_vector if symmetric else self.frame.vector
        return self.parameters(vector(*self.frame.grey_close_up(photo, points)))

    def change(self, parameters: Floats) -> tuple[Floats, Floats]:
        """What the leading `parameters` add to the mean shape, (68, 2), and to the mean texture."""
        vector = parameters.astype(np.float32) @ self._modes[: len(parameters)] / self._scale
        shape, texture = np.split(vector, [self.frame.mean_shape.size])
        return shape.reshape(-1, 2), texture


@dataclass(frozen=True)
class AamDescriptor:
    name: ClassVar[str] = "aam"
    finder: PointFinder
    appearance: AppearanceModel

    @property
    def view(self) -> View:
        return self.finder.view

    def describe(self, faces: Sequence[AlignedFace]) -> Description:
        shapes = zip(faces, self.finder.find(faces), strict=True)
        return Description(np.array([self.appearance.fit(face.photo, points) for face, points in shapes]))
