"""What a network is shown of a face. A bundle stores each network's view beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from agelens.arrays import Floats, Integers, Pixels
from agelens.vision.geometry import fitted_frame, to_frame
from agelens.vision.photo import FILL, Photo


@dataclass(frozen=True)
class AlignedFace:
    photo: Photo
    frame: Floats  # where the crop lies in the photo
    crop: Pixels  # (side, side, 3)


@dataclass(frozen=True)
class View:
    """An upright square, placed by a face's five landmarks."""

    template: Floats  # (5, 2): where the landmarks belong in the unit square
    side: int
    detail: float  # with fewer pixels than this across the square, a large photo is decoded again, finer
    fill: int = FILL  # the grey level beyond the photo's edge
    margins: Integers = field(default_factory=lambda: np.zeros(4, int))  # top, bottom, left, right: shown as `fill`

    @cached_property
    def framing(self) -> tuple[object, ...]:
        """Equal for views that cut the same crop."""
        return self.template.tobytes(), self.side, self.detail, self.fill

    def frame(self, landmarks: Floats) -> Floats:
        return fitted_frame(self.template, landmarks)

    def cut(self, photo: Photo, landmarks: Floats) -> AlignedFace:
        return self.cut_at(photo, self.frame(landmarks))

    def cut_at(self, photo: Photo, frame: Floats) -> AlignedFace:
        photo = photo.at(self.detail / math.hypot(*frame[:, 0]))
        return AlignedFace(photo, frame, photo.crop(frame, self.side, fill=self.fill))

    def shown(self, faces: Sequence[AlignedFace]) -> Pixels:
        """The crops as one batch, with the margins covered."""
        top, bottom, left, right = self.margins.tolist()
        inside = np.s_[top : self.side - bottom, left : self.side - right]
        crops = np.full((len(faces), self.side, self.side, 3), self.fill, np.uint8)
        for crop, face in zip(crops, faces, strict=True):
            crop[inside] = face.crop[inside]
        return crops

    def reframed(self, frame: Floats, side: int) -> View:
        """The view of `frame`, a square given in this view's own unit square."""
        return replace(
            self, template=to_frame(frame, self.template), side=side, detail=self.detail * math.hypot(*frame[:, 0])
        )


@dataclass(frozen=True)
class BoxView:
    """A square around a place that may be a face, before it has landmarks."""

    side: int
    context: float  # the square's side over the face's size
    detail: float  # with fewer pixels than this across a face, a large photo is decoded again, finer
    fill: int = FILL

    def shown(self, photo: Photo, frames: Floats) -> Pixels:
        return np.array([photo.crop(frame, self.side, fill=self.fill) for frame in frames])


# The view that training gives a new stage, unless it has reason for another.
STANDARD_VIEW = View(np.array([[75, 79], [155, 79], [115, 123], [82, 156.5], [148, 156.5]]) / 230, side=112, detail=80)
